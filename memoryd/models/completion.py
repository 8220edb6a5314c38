"""What comes back from a chat model, however it was reached."""

from dataclasses import dataclass
from typing import Any

from memoryd.text.redaction import redact


@dataclass(frozen=True)
class Completion:
    text: str
    cut_short: bool
    tokens: int | None  # In and out, if the server says.

    @property
    def only_thought(self) -> bool:
        """Whether the reply reached its limit before the model had finished thinking."""
        answer = self.text.rpartition("</think>")[2].strip()
        return self.cut_short and (not answer or answer.startswith("<think>"))


class ChatError(Exception):
    """A failed request. Its message never quotes the server, which might echo a prompt or key."""

    def __init__(
        self, message: str, *, retryable: bool = False, billed: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.retryable = retryable  # Whether another try may do better.
        self.billed = billed  # Whether the model may have run.
        self.retry_after = retry_after  # The seconds that the server asked for.


def clean(text: str) -> str:
    """Redact a reply and replace lone surrogates, which JSON allows and the stores do not."""
    return redact(text.encode(errors="replace").decode())


def count_usage(reply: Any, *names: str) -> int | None:
    counts: list[Any] = [(reply.get("usage") or {}).get(name) for name in names]
    if all(isinstance(count, int) and 0 <= count < 2**24 for count in counts):
        return sum(counts) or None
    return None
