"""What an embedder is, and which one a model's name calls for."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> Vector:
        """A row of length 1 for each text."""


def load_embedder(model: str) -> Embedder:
    from memoryd.models.onnx import OnnxEmbedder  # Slow to import, and not always needed.

    return OnnxEmbedder(model)
