"""Any embedding model or cross-encoder, on torch. Needs the `sentence-transformers` extra."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from memoryd.models import hub
from memoryd.models.base import Vector, folder_of, has_extra, prompt_for
from memoryd.schemas.errors import ModelUnavailableError

# More than a token stands for, so that cutting a text first costs nothing but saves time.
CHARACTERS_PER_TOKEN = 16
MOST_TOKENS = 512


class TransformersEmbedder:
    batch = 1

    def __init__(self, name: str) -> None:
        # Another program may have cached the weights without the file that names the pooling.
        known = any(hub.knows(r, "modules.json") for r in hub.repositories(name))
        self._model = _load("SentenceTransformer", name, try_cache=known)
        self._lock = threading.Lock()  # A call changes the tokenizer's settings.

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vector:
        encode = self._model.encode_query if query else self._model.encode_document
        prompt = prompt_for(self._model.prompts, self._model.default_prompt_name, query=query)
        with self._lock:
            vectors = encode(
                [_cut(text) for text in texts],
                prompt=prompt,
                normalize_embeddings=True,
                show_progress_bar=False,
            )
        return np.asarray(vectors, np.float32)


class TransformersReranker:
    def __init__(self, name: str) -> None:
        self._model = _load("CrossEncoder", name, try_cache=True)
        self._lock = threading.Lock()
        # Any other model loads too, under a head of random weights.
        network = self._model.model
        built = type(network).__name__
        if self._model.num_labels != 1 or built not in (network.config.architectures or [built]):
            raise ModelUnavailableError(f"{name} is not a cross-encoder that gives one score")

    def score(self, query: str, texts: Sequence[str]) -> Vector:
        pairs = [(_cut(query), _cut(text)) for text in texts]
        with self._lock:
            # Logits, as a sigmoid would press all the good texts together.
            scores = self._model.predict(
                pairs, activation_fn=lambda logits: logits, show_progress_bar=False
            )
        return np.asarray(scores, np.float32)


def _load(kind: str, name: str, *, try_cache: bool) -> Any:
    folder = folder_of(name)
    if not has_extra():
        raise ModelUnavailableError(
            f"{name} needs torch: install the extra, memoryd[sentence-transformers], and restart"
        )
    import sentence_transformers
    from transformers.utils import logging

    logging.disable_progress_bar()
    build = getattr(sentence_transformers, kind)
    if folder:
        return build(str(folder), trust_remote_code=False, local_files_only=True)
    if try_cache:
        with suppress(Exception):  # Each missing file has an error of its own.
            return build(name, trust_remote_code=False, local_files_only=True)
    return build(name, trust_remote_code=False)


def _cut(text: str) -> str:
    return text[: CHARACTERS_PER_TOKEN * MOST_TOKENS]
