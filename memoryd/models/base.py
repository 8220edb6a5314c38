"""What the ONNX and torch runtimes share: where a model is, and the prompts that it declares."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from memoryd.schemas.errors import ModelUnavailableError

Vector = NDArray[np.float32]

# The models that always run on ONNX, and where their exports are published.
EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
# Where exports keep their weights, the smaller and faster first.
ONNX_WEIGHTS = (
    "onnx/model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "onnx/model.onnx",
    "model_quantized.onnx",
    "model.onnx",
)


def folder_of(model: str) -> Path | None:
    """The folder that `model` names, or None if it is a name on the hub."""
    folder = Path(os.path.expanduser(model))  # noqa: PTH111 - Path's raises for an unknown user.
    if model and folder.is_dir():
        return folder
    if not model or model.startswith(("/", ".", "~")):
        raise ModelUnavailableError(f"there is no folder {model!r}")
    return None


def has_extra() -> bool:
    return find_spec("sentence_transformers") is not None


def prompt_for(prompts: Mapping[str, str], default: str | None, *, query: bool) -> str:
    """Return the prefix that a model declares for queries, or for passages."""
    names = ("query", default) if query else ("document", "passage", "corpus", default)
    return next((prompts[name] for name in names if name and prompts.get(name)), "")
