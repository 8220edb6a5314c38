"""A sentence-transformers model with mean pooling, on ONNX Runtime, with no torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from memoryd.models.embedder import Vector
from memoryd.models.hub import fetch
from memoryd.schemas.errors import ModelUnavailableError

# Models whose ONNX export is published under another name.
EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
WEIGHTS = "onnx/model_quantized.onnx"
FOLDER_WEIGHTS = (WEIGHTS, "onnx/model.onnx", "model.onnx")
MOST_TOKENS = 256


class OnnxEmbedder:
    def __init__(self, model: str) -> None:
        tokenizer, weights = _files(model)
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # One thread: a short text gains little from more, and the agent needs the other cores.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            str(weights), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [node.name for node in self._session.get_inputs()]

    def embed(self, texts: Sequence[str]) -> Vector:
        # One at a time: a quantised model's result would otherwise depend on the rest of its batch.
        return np.stack([self._embed(text) for text in texts])

    def _embed(self, text: str) -> Vector:
        ids = np.array([self._tokenizer.encode(text[: 16 * MOST_TOKENS]).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        vector: Vector = tokens[0].mean(axis=0)
        return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _files(model: str) -> tuple[Path, Path]:
    folder = Path(model).expanduser()
    if not folder.is_dir():
        repository = EXPORTS.get(model, model)
        return fetch(repository, "tokenizer.json"), fetch(repository, WEIGHTS)
    for name in FOLDER_WEIGHTS:
        if (folder / name).is_file():
            return folder / "tokenizer.json", folder / name
    raise ModelUnavailableError(f"{folder} holds none of {', '.join(FOLDER_WEIGHTS)}")
