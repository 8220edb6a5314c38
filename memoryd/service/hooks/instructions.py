"""What an agent loads by itself, and so need not be told."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from memoryd.agents import Agent
from memoryd.schemas.requests import HookEvent
from memoryd.service.documents import read_document
from memoryd.text.documents import Lines, lines_of

_MOST_FILES = 50
_MEMORY_LINES = 200  # Claude Code loads no more of MEMORY.md.
_IMPORT = re.compile(r"(?<!\S)@(\S+\.md)\b")


def loaded_lines(agent: Agent, event: HookEvent) -> Lines:
    """The lines of the user's own instruction file, the project's, and the agent's memory file."""
    files, texts = list(_instruction_files(agent, Path(event.cwd or "/"))), []
    for file in files:  # It grows as it is read.
        texts.append(read_document(file) or "")
        named = _IMPORT.findall(texts[-1]) if agent.imports_files else ()
        paths = {file.parent / os.path.expanduser(name) for name in named}  # noqa: PTH111
        files += sorted(paths.difference(files))[: max(_MOST_FILES - len(files), 0)]
    if agent.memory_file and event.transcript_path and event.hook_event_name != "SubagentStart":
        memory = read_document(Path(event.transcript_path).parent / agent.memory_file) or ""
        texts += memory.splitlines()[:_MEMORY_LINES]
    return lines_of("\n".join(texts))


def _instruction_files(agent: Agent, folder: Path) -> Iterator[Path]:
    own = agent.user_instructions
    if path := own and own.locate(os.environ, os.environ.get("HOME")):
        yield Path(path)
    places = [folder, *folder.parents]
    top = next((n for n, place in enumerate(places) if os.path.lexists(place / ".git")), 0)
    for place in places[: top + 1]:
        yield from [file for name in agent.instructions if read_document(file := place / name)][:1]
        yield from (place / name for name in agent.more_instructions)
