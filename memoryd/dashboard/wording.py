"""The words in which the dashboard tells of memories, changes, workers and scores."""

import math
from collections import defaultdict
from collections.abc import Mapping

from memoryd.schemas.records import GLOBAL_PROJECT, ChangeAction, WorkerName, Writer
from memoryd.schemas.replies import ChangeEntry, MemoryView, TurnView
from memoryd.text.marks import user_word

# The briefing's blocks, in the order of the project page.
STATE_OF_THE_WORK = {
    "derived-focus": "Open work",
    "repository": "The repository now",
    "recent-sessions": "Recent work",
}
STANDING_NOTES = {
    "inherited-rules": "Rules",
    "traps": "Traps",
    "decisions": "Decisions",
    "key-memories": "Worth knowing",
    "user-remarks": "Things you said",
    "commands": "Commands",
    "central-files": "Central files",
}
WRITERS: dict[Writer, str] = {
    "person": "a person",
    "agent": "the agent",
    "chat model": "the chat model",
    "memoryd": "memoryd",
}
WORKERS: dict[WorkerName, str] = {
    "encoding": "Indexing for search",
    "distillation": "Writing work logs",
    "consolidation": "Shortening old work logs",
    "decay": "Ageing memories",
    "handoff": "Reading sessions for the briefing",
    "learning": "Looking for rules",
    "judging": "Asking the chat model",
}
_DEEDS: dict[ChangeAction, str] = {
    "add": "added this {}",
    "replace": "reworded this {}",
    "supersede": "replaced this {}",
    "resolve": "settled a conflict",
    "keep_both": "kept both of two that may conflict",
    "unmerge": "parted two that were merged",
    "close": "closed this {}",
    "reopen": "restored this {}",
    "hide": "hid this {}",
    "unhide": "brought back this {}",
    "accept": "made this a rule",
    "dismiss": "dismissed this suggestion",
    "demote": "turned this rule into a suggestion",
    "pin": "pinned this {}",
    "unpin": "unpinned this {}",
    "doubt": "marked this {} wrong",
    "trust": "marked this {} right",
}
# What it means that a signal counts for a hit.
_REASONS = {
    "similarity": "close in meaning",
    "bm25": "has your words",
    "coverage": "has your words",
    "identifier": "has the exact name",
    "recency": "recent",
    "cognitive": "often used",
    "tier": "kept as a memory or summary",
    "neighbours": "among other matches",
    "window": "among other matches",
    "episode": "among other matches",
    "speaker": "said by whom you named",
    "date": "from the time you named",
    "opening": "opens its session",
    "answer": "has the kind of answer asked for",
    "reranker": "favoured by the reranker",
}
# These weigh on every hit alike, or override the others, so they are no reason by themselves.
_OTHER_SIGNALS = {
    "role": "its kind of text",
    "length": "its length",
    "asked": "answers this kind of question",
}
_MOST_REASONS = 3
# A signal with less than this share of the strongest is not worth a mention.
_LEAST_SHARE = 0.25


def kind(item: MemoryView | TurnView) -> str:
    if isinstance(item, TurnView):
        return "turn"
    return "suggestion" if item.suggestion else user_word(item.note or item.type)


def standing(memory: MemoryView) -> str:
    """What decides which controls a memory has. Its age does not."""
    if memory.state == "duplicate":
        return "merged"
    if memory.superseded_by:
        return "replaced"
    if memory.state == "superseded":
        return "retired" if memory.note == "rule" else "closed"
    if memory.state == "hidden":
        return "dismissed" if memory.suggestion else "hidden"
    return "suggested" if memory.suggestion else "current"


def condition(memory: MemoryView) -> str:
    """All that a control relies on. Its form carries this, so that an old page is noticed."""
    marks = {"pinned": memory.pinned, "marked wrong": memory.doubted}
    return " and ".join([standing(memory), *(mark for mark in marks if marks[mark])])


def reach(memory: MemoryView) -> str:
    """What follows a control's verb."""
    return " everywhere" if memory.project == GLOBAL_PROJECT else ""


def deed(change: ChangeEntry) -> str:
    if change.action == "close" and kind(change.item) == "rule":
        return "retired this rule"
    return _DEEDS[change.action].format(kind(change.item))


def why(signals: Mapping[str, float]) -> str:
    """The chief reasons for a hit's rank, the strongest first."""
    if "asked" in signals:  # It leads whatever its words, so the other signals explain nothing.
        return "Put first, as the answer to this kind of question"
    told = explained({name: part for name, part in signals.items() if name in _REASONS})
    least = _LEAST_SHARE * max(told.values(), default=0)
    reasons = sorted((r for r in told if told[r] > max(least, 0)), key=lambda r: -told[r])
    return ", ".join(reasons[:_MOST_REASONS]).capitalize() or "No close match of its own"


def explained(signals: Mapping[str, float]) -> dict[str, float]:
    """The parts of a score, by what they mean."""
    parts: dict[str, float] = defaultdict(float)
    for name, part in signals.items():
        parts[(_REASONS | _OTHER_SIGNALS).get(name, name)] += part
    return parts


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    unit, size = next(
        (unit, size)
        for unit, size in (("hour", 3600), ("minute", 60), ("second", 1))
        if seconds >= size or size == 1
    )
    return counted(math.ceil(seconds / size), unit)
