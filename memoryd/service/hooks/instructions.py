"""The rules that an agent already has, from memoryd's block in its instruction file."""

from pathlib import Path

from memoryd.agents import SHARED_INSTRUCTIONS, Agent
from memoryd.text.rules_block import items_in

_READ_BYTES = 256 * 1024


def written_rules(agent: Agent, folder: str) -> set[str]:
    """The block's lines in each file that the agent loads, from `folder` up to its repository."""
    places = [Path(folder), *Path(folder).parents]
    top = next((n for n, place in enumerate(places) if _exists(place / ".git")), 0)
    found = set[str]()
    for place in places[: top + 1]:
        texts = (_read(place / name) for name in agent.instructions)
        text = next(filter(None, texts), "")
        if f"@{SHARED_INSTRUCTIONS}" in text:
            found |= items_in(_read(place / SHARED_INSTRUCTIONS))
        found |= items_in(text)
    return found


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):
        return False


def _read(path: Path) -> str:
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            return ""
        with path.open("rb") as file:
            return file.read(_READ_BYTES).decode(errors="replace")
    except (OSError, ValueError):
        return ""
