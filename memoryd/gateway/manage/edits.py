"""Edits to a conversation, and replaying them.

The client never sees an edit, and resends its own history. So each edit is stored with an anchor,
a checksum of the history that it was made on, and is replayed on every request that begins with
that history. Retries, rewinds and restarts then need no handling of their own.
"""

from dataclasses import dataclass, field
from zlib import crc32

import orjson

from memoryd.gateway.manage.dialects import THINKING, Dialect, Messages, lasts_one_turn, text_of
from memoryd.gateway.routes import Json
from memoryd.gateway.wire.requests import is_instruction
from memoryd.text.failures import clip

LEAST_REPLACED_CHARS = 400


@dataclass(frozen=True)
class Cut:
    """Made when the history had `end` messages. Those after are sent as they come."""

    layer: int
    start: int
    """The first message that is kept, besides the opening."""
    end: int
    history: str
    keeps_opening: bool
    longest: int
    """The most characters kept of one result, or of a quoted prompt."""
    notes: dict[str, str] = field(default_factory=dict)
    """What stands for old tool outputs, by their call's id."""
    instructions_from: int = 0
    """Instructions between the opening and this message are left out, for want of room."""


@dataclass(frozen=True)
class Edits:
    injections: dict[int, str]
    """By the length of the history that ended in the prompt. Empty if nothing was added."""
    cut: Cut | None


def anchors(messages: list[Json], seed: str) -> list[int]:
    """The checksum of each prefix, from the empty one on."""
    found = [crc32(seed.encode())]
    for message in messages:
        found.append(crc32(_canonical(message), found[-1]))
    return found


def _canonical(message: Json) -> bytes:
    """Clients move their cache breakpoints, turn a string into a block to carry one, and drop old
    thinking. None of that makes it another history.
    """
    content = message.get("content")
    if isinstance(content, list) and content:
        content = [block for block in content if block.get("type") not in THINKING]
        if any("cache_control" in block for block in content):
            content = [{k: v for k, v in b.items() if k != "cache_control"} for b in content]
        if len(content) == 1 and len(content[0]) == 2 and "text" in content[0]:
            content = content[0]["text"]
        message = message | {"content": content}
    if "cache_control" in message:
        message = {key: value for key, value in message.items() if key != "cache_control"}
    return orjson.dumps(message, option=orjson.OPT_SORT_KEYS)


def replay(dialect: Dialect, messages: list[Json], edits: Edits) -> list[Json]:
    edited = list(messages)
    for length, text in edits.injections.items():
        if text:
            edited[length - 1] = dialect.with_text(edited[length - 1], text)
    return _cut(dialect, edited, edits.cut) if edits.cut else edited


def opening_of(dialect: Dialect, messages: list[Json]) -> list[Json]:
    """All that comes before the first reply: instructions, rules files and the first prompt."""
    return messages[: next((n for n, m in enumerate(messages) if dialect.is_output(m)), None)]


def last_prompt(dialect: Dialect, messages: list[Json], end: int) -> int | None:
    return next((n for n in reversed(range(end)) if dialect.is_prompt(messages[n])), None)


def instructions(dialect: Dialect, messages: list[Json]) -> dict[int, Json]:
    """The system and developer messages that are in force, by position.

    All of the opening's count. Of later ones that are alike, only the last does.
    """
    opening = len(opening_of(dialect, messages))
    turn = max((n for n, m in enumerate(messages) if m.get("role") == "user"), default=0)
    places = {
        n if n < opening else _canonical(message): n
        for n, message in enumerate(messages)
        # An opening item with no role, such as a compacted history, has nothing to stand for it.
        if is_instruction(message) or (n < opening and "role" not in message)
        if n > turn or not lasts_one_turn(message)
    }
    return {n: messages[n] for n in sorted(places.values())}


def _cut(dialect: Dialect, messages: list[Json], cut: Cut) -> list[Json]:
    def shorten(call_id: str, text: str) -> str | None:
        if call_id in cut.notes and len(text) > LEAST_REPLACED_CHARS:
            return cut.notes[call_id]
        return clip(text, cut.longest) if len(text) > cut.longest else None

    first_reply = len(opening_of(dialect, messages))
    dropped_from = first_reply if cut.keeps_opening else 0
    standing = instructions(dialect, messages[: cut.end])
    opening = [
        message
        for n, message in enumerate(messages[:first_reply])
        if n in standing or (cut.keeps_opening and not is_instruction(message))
    ]
    texts = [cut.history]
    prompt = last_prompt(dialect, messages, cut.end)
    if prompt is not None and dropped_from <= prompt < cut.start:
        quoted = clip(text_of(messages[prompt].get("content")), cut.longest)
        texts.append(f"The request in hand:\n{quoted}")

    # Thinking is bound to all that came before it, so none of it outlives a cut.
    recent = messages[cut.start : cut.end]
    kept = [dialect.with_results(dialect.without_thinking(m), shorten) for m in recent]
    kept_from = cut.start
    if isinstance(dialect, Messages) and _thinks_in_a_loop(dialect, messages[: cut.end]):
        # But a running tool loop may not lack its thinking. Told as text, it is no longer one.
        steps = (dialect.narrate(m) for m in kept if not is_instruction(m))
        texts += ["The work so far, to be continued:", *steps]
        kept, kept_from = [], cut.end
    text = "\n\n".join(filter(None, texts)) or "(Earlier turns were left out.)"
    moved_from = max(first_reply, cut.instructions_from)
    moved = [message for n, message in standing.items() if moved_from <= n < kept_from]
    sent = [
        *_ending_in(dialect, opening, text),
        *moved,
        *dialect.detached(kept),
        *messages[cut.end :],
    ]
    head = opening_of(dialect, sent)
    return [*dialect.arranged(head), *sent[len(head) :]]


def _thinks_in_a_loop(dialect: Messages, messages: list[Json]) -> bool:
    """A model may think only at a loop's first step, which the cut need not keep."""
    replies = [message for message in messages if dialect.is_output(message)]
    in_loop = bool(replies and dialect.calls(replies[-1]))
    return in_loop and any(map(dialect.has_bound_thinking, replies))


def _ending_in(dialect: Dialect, opening: list[Json], text: str) -> list[Json]:
    for n in reversed(range(len(opening))):
        if opening[n].get("role") == "user":
            return [*opening[:n], dialect.with_text(opening[n], text), *opening[n + 1 :]]
    return [*opening, dialect.user(text)]
