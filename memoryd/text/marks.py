"""The words that say where a hit came from and what became of it, in every door."""

from collections.abc import Sequence

_WRITERS = {"agent": "by the agent", "chat model": "by the chat model", "memoryd": "by memoryd"}


def origin(writer: str | None, sources: Sequence[str]) -> str:
    """Such as "by the agent, from t12 t14". A person's own memory needs no such words."""
    parts = _WRITERS.get(writer or ""), f"from {' '.join(sources)}" if sources else ""
    return ", ".join(filter(None, parts))


def ending(how: str, by: str | None) -> str:
    if how == "abandoned":
        return f"the problem outlasted this, see {by}"
    return f"{how} by {by}" if by else how
