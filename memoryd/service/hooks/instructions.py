"""The rules that an agent already has, from memoryd's block in its instruction file."""

from pathlib import Path

from memoryd.text.rules_block import items_in

_SHARED = "AGENTS.md"
_OWN = {"claude-code": "CLAUDE.md", "gemini": "GEMINI.md"}
_READ_BYTES = 256 * 1024


def written_rules(agent: str, folder: str) -> set[str]:
    """The block's lines in each file that the agent loads, from `folder` up to its repository."""
    places = [Path(folder), *Path(folder).parents]
    top = next((n for n, place in enumerate(places) if _exists(place / ".git")), 0)
    found = set[str]()
    for place in places[: top + 1]:
        text = _read(place / _OWN[agent]) if agent in _OWN else ""
        # Claude Code reads the shared file where it has none of its own, and Gemini never does.
        if f"@{_SHARED}" in text or (not text and agent != "gemini"):
            found |= items_in(_read(place / _SHARED))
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
