"""How much of a turn is read."""

from memoryd.schemas.records import Role
from memoryd.text.tokens import CHARS_PER_TOKEN, count_tokens

OUTPUT_CHARS = 4000


def reading_tokens(role: Role, text: str) -> int:
    """What a turn counts towards a segment. A long tool output is only read in part."""
    tokens = count_tokens(text)
    return min(tokens, OUTPUT_CHARS // CHARS_PER_TOKEN) if role == "tool" else tokens


def shorten(text: str, limit: int) -> str:
    """The text on one line, cut between words if it is over the limit."""
    text = " ".join(text[: limit * 8].split())
    if len(text) <= limit:
        return text
    space = text.rfind(" ", limit * 3 // 4, limit)
    return text[: space if space > 0 else limit - 1] + "…"
