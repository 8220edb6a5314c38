"""Replace secrets by a mark, before anything is written.

A secret is known by its own shape (`shapes`), by where it stands (`places`, `calls`), or by its
name. The last takes three steps:

1. `names` finds the words that may name a secret.
2. Each is paired with its values, by the structure around it: what follows it (`assignments`), the
   other fields of its record (`records`), or its column (`tables`).
3. `judging` tells a secret from the code, labels and prose that are paired with the same names.

Every imported byte passes through here, and so does the hook, which must start quickly. So the
whole text is only searched for a few literal cues, and structure is read only around them.
"""

from memoryd.text.colours import without_colours
from memoryd.text.redaction import assignments, calls, places, records, shapes, tables
from memoryd.text.redaction.judging import is_secret
from memoryd.text.redaction.layout import escaped_lines
from memoryd.text.redaction.names import names_in
from memoryd.text.redaction.values import REDACTED, Span

__all__ = ["REDACTED", "redact", "secrets_in"]

_MAX_PASSES = 4
_MAX_ESCAPES = 3  # JSON in a string of JSON, in a string of JSON.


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
    return [plain[start:end] for start, end in dict.fromkeys(_find(plain))]


def _find(text: str) -> list[Span]:
    narrow = _narrow(text)
    lowered = narrow.lower().decode()
    return [
        *shapes.find(text, narrow, _find),
        *places.find(text, lowered),
        *calls.find(text, lowered),
        *_named(text, lowered, _MAX_ESCAPES),
    ]


def _narrow(text: str) -> bytes:
    """The text as ASCII, in which lower-casing keeps every character at its offset."""
    # Chinese and Japanese keyboards type a wide colon.
    return text.replace("\N{FULLWIDTH COLON}", ":").encode("ascii", "replace")


def _named(text: str, lowered: str, escapes: int) -> list[Span]:
    if not (names := names_in(text, lowered)):
        return []
    pairs = (
        *assignments.pairs(text, lowered, names),
        *records.pairs(text, lowered, names),
        *tables.pairs(text, names),
    )
    spans = [pair.value.span for pair in pairs if is_secret(pair)]
    if escapes and "\\" in text:
        for line in escaped_lines(text, [name.start for name in names]):
            inner = _named(line.text, _narrow(line.text).lower().decode(), escapes - 1)
            spans += map(line.as_written, inner)
    return spans


def _replace(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
