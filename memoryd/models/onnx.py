"""A sentence-transformers model's export, on ONNX Runtime, with no torch."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from memoryd.models.base import EXPORTS, Vector, folder_of, prompt_for
from memoryd.models.hub import fetch
from memoryd.schemas.errors import ModelUnavailableError

WEIGHTS = "onnx/model_quantized.onnx"
FOLDER_WEIGHTS = (WEIGHTS, "onnx/model.onnx", "model.onnx")
MOST_TOKENS = 256
# A pooling's name, and the flag by which older files name it.
POOLINGS = {"mean": "pooling_mode_mean_tokens", "cls": "pooling_mode_cls_token"}


class OnnxEmbedder:
    def __init__(self, model: str) -> None:
        folder = None if model in EXPORTS else folder_of(model)
        tokenizer, weights = _files(folder) if folder else _download(EXPORTS[model])
        self._pooling = _pooling(folder) if folder else "mean"
        self._config = _read(folder / "config_sentence_transformers.json") if folder else {}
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

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vector:
        prompts, default = self._config.get("prompts", {}), self._config.get("default_prompt_name")
        prompt = prompt_for(prompts, default, query=query)
        # One at a time: a quantised model's result would otherwise depend on the rest of its batch.
        return np.stack([self._embed(prompt + text) for text in texts])

    def _embed(self, text: str) -> Vector:
        ids = np.array([self._tokenizer.encode(text[: 16 * MOST_TOKENS]).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        vector: Vector = tokens[0][0] if self._pooling == "cls" else tokens[0].mean(axis=0)
        return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _download(repository: str) -> tuple[Path, Path]:
    return fetch(repository, "tokenizer.json"), fetch(repository, WEIGHTS)


def _files(folder: Path) -> tuple[Path, Path]:
    weights = next((folder / name for name in FOLDER_WEIGHTS if (folder / name).is_file()), None)
    if weights is None:
        raise ModelUnavailableError(
            f"{folder} holds neither torch weights nor any of {', '.join(FOLDER_WEIGHTS)}"
        )
    if not (tokenizer := folder / "tokenizer.json").is_file():
        raise ModelUnavailableError(f"{folder} holds no tokenizer.json")
    return tokenizer, weights


def _pooling(folder: Path) -> str:
    """Return the model's pooling mode, or raise if it needs a step that this runtime lacks."""
    config = _read(folder / "1_Pooling/config.json") or {"pooling_mode": "mean"}
    modes = [config.get("pooling_mode")]
    modes += [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    steps = {module["type"].rpartition(".")[2] for module in _read(folder / "modules.json")}
    if steps <= {"Transformer", "Pooling", "Normalize"} and config.get("include_prompt", True):
        for pooling, flag in POOLINGS.items():
            if all(mode in (None, pooling, flag) for mode in modes):
                return pooling
    raise ModelUnavailableError(
        f"{folder} does more than mean or CLS pooling: it needs its torch weights, "
        "and the extra, memoryd[sentence-transformers]"
    )


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise ModelUnavailableError(f"{file} is not JSON: {error}") from error
