"""The embedder and the reranker: what each does, and which runtime loads it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from memoryd.models.base import EXPORTS, Vector, folder_of, has_extra
from memoryd.schemas.errors import ModelUnavailableError

TORCH_WEIGHTS = {".safetensors", ".bin"}
MODEL_FILES = TORCH_WEIGHTS | {".onnx", ".onnx_data", ".json", ".txt", ".model"}
SAMPLE_BYTES = 16_384


class Embedder(Protocol):
    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vector:
        """Return a unit vector for each text. Some models embed queries differently."""


def load_embedder(model: str) -> Embedder:
    # Both are slow to import, and at most one is needed.
    if _runs_on_onnx(model):
        from memoryd.models.onnx import OnnxEmbedder

        return OnnxEmbedder(model)
    from memoryd.models.transformers import TransformersEmbedder

    return TransformersEmbedder(model)


def model_tag(model: str) -> str:
    """Return the tag stored with a model's vectors. It changes when the model's files do."""
    if model in EXPORTS:
        return model
    with suppress(OSError, ModelUnavailableError):  # Loading will say what is wrong.
        if folder := folder_of(model):
            return f"{'onnx' if _runs_on_onnx(model) else 'torch'}:{_fingerprint(folder)}"
        from memoryd.models.hub import revision

        return f"{model}@{revision(model)}"
    return model


def _runs_on_onnx(model: str) -> bool:
    if model in EXPORTS:
        return True
    if (folder := folder_of(model)) is None:
        return False
    suffixes = {file.suffix for file in _model_files(folder)}
    return not suffixes & TORCH_WEIGHTS or (".onnx" in suffixes and not has_extra())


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


class Reranker(Protocol):
    """A cross-encoder, which reads a query and a text together."""

    def score(self, query: str, texts: Sequence[str]) -> Vector:
        """How well each text answers the query: higher is better, on the model's own scale."""


def load_reranker(name: str) -> Reranker:
    from memoryd.models.transformers import TransformersReranker

    return TransformersReranker(name)
