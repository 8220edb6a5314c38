"""How much of a turn is read."""

from memoryd.schemas.records import Role
from memoryd.text.tokens import CHARS_PER_TOKEN, count_tokens

OUTPUT_CHARS = 4000


def reading_tokens(role: Role, text: str) -> int:
    """What a turn counts towards a segment. A long tool output is only read in part."""
    tokens = count_tokens(text)
    return min(tokens, OUTPUT_CHARS // CHARS_PER_TOKEN) if role == "tool" else tokens
