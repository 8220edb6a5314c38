"""What a reranker is: a cross-encoder, which reads a query and a text together."""

from collections.abc import Sequence
from typing import Protocol

from memoryd.models.base import Vector


class Reranker(Protocol):
    def score(self, query: str, texts: Sequence[str]) -> Vector:
        """How well each text answers the query: higher is better, on the model's own scale."""


def load_reranker(name: str) -> Reranker:
    from memoryd.models.transformers import TransformersReranker

    return TransformersReranker(name)
