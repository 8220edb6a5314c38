"""Replace secrets by a mark, before anything is written.

A secret is known by its own shape (`shapes`), by where it stands (`places`), or by the name that it
is given (`named`). Every imported byte passes through here, and so does the hook, which must start
quickly. So a pattern is compiled and run only on text that holds its cue word, and none reads
further than a fixed distance without moving on.
"""

from memoryd.text.colours import without_colours
from memoryd.text.redaction import named, places, shapes
from memoryd.text.redaction.values import REDACTED, Span

__all__ = ["REDACTED", "redact", "secrets_in"]

_MAX_PASSES = 4


def redact(text: str) -> str:
    """Return the text with each key, token and password replaced by `[REDACTED]`."""
    # Colour codes can stand between a name and its value, or inside either.
    plain = without_colours(text)
    # A mark can uncover the start of a secret that was joined to the one before it.
    for _ in range(_MAX_PASSES):
        if not (spans := _find(plain)):
            break
        text = plain = _replace(plain, spans)
    return text


def secrets_in(text: str) -> list[str]:
    """What `redact` would replace."""
    plain = without_colours(text)
    return [plain[start:end] for start, end in _find(plain)]


def _find(text: str) -> list[Span]:
    # As ASCII, lower-casing keeps every character at its offset. Chinese and Japanese keyboards
    # type a wide colon.
    narrow = text.replace("\N{FULLWIDTH COLON}", ":").encode("ascii", "replace")
    lowered = narrow.lower().decode()
    return [
        *shapes.find(text, narrow, _find),
        *places.find(text, lowered),
        *named.find(text, lowered),
    ]


def _replace(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
