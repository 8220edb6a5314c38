"""An embedding model behind an OpenAI-compatible URL, such as Ollama's."""

from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import urlsplit

import httpx2
import numpy as np

from memoryd.models.base import Vector
from memoryd.schemas.errors import InvalidInputError, ModelUnavailableError
from memoryd.schemas.settings import EmbeddingSettings
from memoryd.text.redaction import redact

# A passage is shorter, so this cuts only long queries and memories, which a server may refuse.
MOST_CHARACTERS = 1000
QUERY_SECONDS = 5.0
BATCH_SECONDS = 120.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_FAULTS_OF_THE_TEXT = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class ServerEmbedder:
    """No error quotes the server, which might echo a text or the key."""

    batch = 32

    def __init__(self, settings: EmbeddingSettings) -> None:
        url = urlsplit(settings.url or "")
        path = url.path.rstrip("/").removesuffix("/embeddings") or "/v1"
        self._url = url._replace(path=f"{path}/embeddings").geturl()
        self._local = url.hostname in _LOOPBACK
        key = settings.api_key and settings.api_key.get_secret_value().strip()
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._model = settings.model
        self._width = 0

    def load(self, _name: str) -> "ServerEmbedder":
        """Check that the server answers, and learn the width of its vectors."""
        self._width = self._request(["memoryd"], BATCH_SECONDS).shape[1]
        return self

    def tag(self, name: str) -> str:
        """The width is part of it, since a server may put another model under the same name."""
        return f"server:{name}:{self._width}"

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vector:
        if query:  # It may be a prompt, which unlike stored text has not been redacted.
            texts = [redact(text) for text in texts]
        vectors = self._request(texts, QUERY_SECONDS if query else BATCH_SECONDS)
        if vectors.shape[1] != self._width:
            raise ModelUnavailableError("the model at embedding.url has changed")
        lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return np.asarray(vectors / lengths, np.float32)

    def _request(self, texts: Sequence[str], seconds: float) -> Vector:
        body = {"model": self._model, "input": [text[:MOST_CHARACTERS] or " " for text in texts]}
        try:
            response = httpx2.post(
                self._url,
                json=body,
                headers=self._headers,
                timeout=seconds,
                trust_env=not self._local,
                # Loading the certificates takes longer than a local request.
                verify=self._url.startswith("https"),
            )
        except httpx2.TimeoutException:
            raise ModelUnavailableError(f"no reply from embedding.url in {seconds:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, OSError) as error:
            cause = type(error).__name__
            raise ModelUnavailableError(f"cannot reach embedding.url ({cause})") from None
        if (status := response.status_code) != HTTPStatus.OK:
            kind = InvalidInputError if status in _FAULTS_OF_THE_TEXT else ModelUnavailableError
            raise kind(f"embedding.url answered HTTP {status} for the model {self._model!r}")
        return _vectors_in(response, len(texts))


def _vectors_in(response: httpx2.Response, count: int) -> Vector:
    try:
        rows = sorted(response.json()["data"], key=lambda row: row.get("index", 0))
        vectors = np.array([row["embedding"] for row in rows], np.float32)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        vectors = np.empty(0, np.float32)
    if vectors.ndim == 2 and len(vectors) == count and vectors.size and np.isfinite(vectors).all():
        return vectors
    raise ModelUnavailableError("the reply from embedding.url is not a vector for each text")
