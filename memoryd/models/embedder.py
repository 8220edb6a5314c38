"""The embedder and the reranker: what each does, and which runtime loads it."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Protocol, TypeVar

from memoryd.models.base import EXPORTS, ONNX_WEIGHTS, Vector, folder_of, has_extra
from memoryd.models.loading import LazyModel
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.events import Publish
from memoryd.schemas.settings import EmbeddingSettings

Model = TypeVar("Model")

TORCH_WEIGHTS = {".safetensors", ".bin"}
MODEL_FILES = TORCH_WEIGHTS | {".onnx", ".onnx_data", ".json", ".txt", ".model"}
HUB_TORCH_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
SAMPLE_BYTES = 16_384


class Embedder(Protocol):
    batch: int
    """How many texts are worth giving it at once."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vector:
        """Return a unit vector for each text. Some models embed queries differently."""


class Reranker(Protocol):
    """A cross-encoder, which reads a query and a text together."""

    def score(self, query: str, texts: Sequence[str]) -> Vector:
        """How well each text answers the query: higher is better, on the model's own scale."""


def lazy_embedder(settings: EmbeddingSettings, publish: Publish) -> LazyModel[Embedder]:
    """Return the embedder that the settings name.

    A process loads it only once, however often it opens the service.
    """
    load: Callable[[str], Embedder] = _kept_embedder
    tag: Callable[[str], str] = model_tag
    if settings.url:
        from memoryd.models.server import ServerEmbedder

        server = ServerEmbedder(settings)
        load, tag = server.load, server.tag
    return LazyModel(settings.model, load, settings.retry_seconds, publish, tag)


def _kept_embedder(name: str) -> Embedder:
    return _embedder_of(name, model_tag(name))


@lru_cache(maxsize=1)
def _embedder_of(name: str, _tag: str) -> Embedder:
    return load_embedder(name)


def load_embedder(model: str) -> Embedder:
    from memoryd.models.onnx import OnnxEmbedder
    from memoryd.models.transformers import TransformersEmbedder

    on_onnx: Callable[[str], Embedder] = OnnxEmbedder
    return _load(model, on_onnx, TransformersEmbedder)


def load_reranker(model: str) -> Reranker:
    from memoryd.models.onnx import OnnxReranker
    from memoryd.models.transformers import TransformersReranker

    on_onnx: Callable[[str], Reranker] = OnnxReranker
    return _load(model, on_onnx, TransformersReranker)


def _load(model: str, on_onnx: Callable[[str], Model], on_torch: Callable[[str], Model]) -> Model:
    if _runs_on_onnx(model):
        return on_onnx(model)
    try:
        return on_torch(model)
    except OSError as error:  # The repository may hold nothing but an export.
        with suppress(OSError, ModelUnavailableError):
            if not folder_of(model):
                return on_onnx(model)
        raise error


def model_tag(model: str) -> str:
    """Return the tag stored with a model's vectors. It changes when the model's files do."""
    if model in EXPORTS:
        return model
    with suppress(OSError, ModelUnavailableError):  # Loading will say what is wrong.
        on_onnx = _runs_on_onnx(model)
        if folder := folder_of(model):
            return f"{'onnx' if on_onnx else 'torch'}:{_fingerprint(folder)}"
        from memoryd.models.hub import revision

        return f"{'onnx:' if on_onnx else ''}{model}@{revision(model)}"
    return model


def _runs_on_onnx(model: str) -> bool:
    """Whether torch cannot run the model: it is not installed, or has no weights to load."""
    if model in EXPORTS:
        return True
    if folder := folder_of(model):
        suffixes = {file.suffix for file in _model_files(folder)}
        return not suffixes & TORCH_WEIGHTS or (".onnx" in suffixes and not has_extra())
    from memoryd.models.hub import holds_any

    only_an_export = holds_any(model, ONNX_WEIGHTS) and not holds_any(model, HUB_TORCH_WEIGHTS)
    return only_an_export or not has_extra()


def _model_files(folder: Path) -> list[Path]:
    files = [*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")]
    return sorted(file for file in files if file.suffix in MODEL_FILES and file.is_file())


def _fingerprint(folder: Path) -> str:
    """Hash each file's name, size, time and a sample: whole weights are too slow to read."""
    digest = hashlib.sha256()
    for file in _model_files(folder):
        stat = file.stat()
        digest.update(repr((str(file.relative_to(folder)), stat.st_size, stat.st_mtime)).encode())
        with file.open("rb") as stream:
            stream.seek(max(0, (stat.st_size - SAMPLE_BYTES) // 2))
            digest.update(stream.read(SAMPLE_BYTES))
    return digest.hexdigest()[:16]
