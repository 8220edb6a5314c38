"""Embedders and cross-encoders on ONNX Runtime, with no torch, from a folder or the hub."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from memoryd.models import hub
from memoryd.models.base import EXPORTS, ONNX_WEIGHTS, Vector, folder_of, prompt_for
from memoryd.schemas.errors import ModelUnavailableError

MOST_TOKENS = 256
# More than a token stands for, so that cutting a text first costs nothing but saves time.
MOST_CHARACTERS = 16 * MOST_TOKENS
# A pooling's name, and the flag by which older files name it.
POOLINGS = {"mean": "pooling_mode_mean_tokens", "cls": "pooling_mode_cls_token"}


class Export:
    """A model's tokenizer, its network, and the JSON files beside them."""

    def __init__(self, model: str) -> None:
        self.name = model
        self._folder = (model not in EXPORTS and folder_of(model)) or hub.fetch_export(model)
        weights = _weights_in(self._folder)
        if not (tokenizer := self._folder / hub.TOKENIZER).is_file():
            raise ModelUnavailableError(f"{model} holds no tokenizer.json")
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        # One thread: a short text gains little from more, and the agent needs the other cores.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            str(weights), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [node.name for node in self._session.get_inputs()]

    def run(self, text: str, second: str | None = None) -> Vector:
        """Return the network's first output for one text, or for a pair.

        There are no batches: a quantised model's result would depend on the rest of its batch.
        """
        encoded = self._tokenizer.encode(
            text[:MOST_CHARACTERS], second and second[:MOST_CHARACTERS]
        )
        ids = np.array([encoded.ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.array([encoded.type_ids], np.int64),
        }
        if unknown := set(self._inputs) - set(inputs):
            raise ModelUnavailableError(f"{self.name} needs inputs besides text: {sorted(unknown)}")
        output: Vector = self._session.run(None, {n: inputs[n] for n in self._inputs})[0][0]
        return output

    def read(self, name: str) -> Any:
        """Return a JSON file's content, which is empty if there is no such file."""
        if not (file := self._folder / name).is_file():
            return {}
        try:
            return json.loads(file.read_bytes())
        except ValueError as error:
            raise ModelUnavailableError(f"{file} is not JSON: {error}") from error


class OnnxEmbedder:
    batch = 1

    def __init__(self, model: str) -> None:
        self._export = Export(model)
        self._pooling = _pooling(self._export)
        self._config = self._export.read("config_sentence_transformers.json")
        if self._export.run("a").size == 1:
            raise ModelUnavailableError(f"{model} gives one score, not a vector: is it a reranker?")

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vector:
        prompts, default = self._config.get("prompts", {}), self._config.get("default_prompt_name")
        prompt = prompt_for(prompts, default, query=query)
        return np.stack([self._embed(prompt + text) for text in texts])

    def _embed(self, text: str) -> Vector:
        vector = self._export.run(text)
        if vector.ndim > 1:  # Some exports do their own pooling.
            vector = vector[0] if self._pooling == "cls" else vector.mean(axis=0)
        return vector / max(float(np.linalg.norm(vector)), 1e-12)


class OnnxReranker:
    def __init__(self, model: str) -> None:
        self._export = Export(model)
        if self._export.run("a", "b").size != 1:
            raise ModelUnavailableError(f"{model} is not a cross-encoder that gives one score")

    def score(self, query: str, texts: Sequence[str]) -> Vector:
        return np.array([self._export.run(query, text).item() for text in texts], np.float32)


def _weights_in(folder: Path) -> Path:
    for name in ONNX_WEIGHTS:
        if (folder / name).is_file():
            return folder / name
    raise ModelUnavailableError(
        f"{folder} holds neither torch weights nor any of {', '.join(ONNX_WEIGHTS)}"
    )


def _pooling(export: Export) -> str:
    """Return the model's pooling mode, or raise if it needs a step that this runtime lacks."""
    config = export.read("1_Pooling/config.json") or {"pooling_mode": "mean"}
    modes = [config.get("pooling_mode")]
    modes += [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    steps = {module["type"].rpartition(".")[2] for module in export.read("modules.json")}
    if steps <= {"Transformer", "Pooling", "Normalize"} and config.get("include_prompt", True):
        for pooling, flag in POOLINGS.items():
            if all(mode in (None, pooling, flag) for mode in modes):
                return pooling
    raise ModelUnavailableError(
        f"{export.name} does more than mean or CLS pooling: it needs its torch weights, "
        "and the extra, memoryd[sentence-transformers]"
    )
