"""The words that say what a hit is, where it came from and what became of it, in every door."""

from collections.abc import Sequence

_WRITERS = {"agent": "by the agent", "chat model": "by the chat model", "memoryd": "by memoryd"}
_USER_WORDS = {
    "reflection:Inherit": "rule",
    "reflection:Derive": "open work",
    "open": "open work",
    "done": "finished work",
    "file": "central file",
    "error": "trap",
    "assistant": "agent",
    "segment": "work log",
    "meta": "work log",
    "distillations": "parts of the work log",
}


def user_word(label: str) -> str:
    """What a person calls that which JSON labels so."""
    return _USER_WORDS.get(label, label)


def origin(writer: str | None, sources: Sequence[str]) -> str:
    """Such as "by the agent, from t12 t14". A person's own memory needs no such words."""
    parts = _WRITERS.get(writer or ""), f"from {' '.join(sources)}" if sources else ""
    return ", ".join(filter(None, parts))


def ending(how: str, by: str | None) -> str:
    if how == "abandoned":
        return f"the problem outlasted this, see {by}"
    return f"{how} by {by}" if by else how
