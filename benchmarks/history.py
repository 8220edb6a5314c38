"""A year of Claude Code history, of any size, made of copies of a few real sessions.

Each copy has its own ids, project and dates. Its words are the original's, so the vocabulary is
smaller than that of a real year.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path

MEGABYTE = 1_000_000
PROJECTS = 12
# The first word is in the newest project's last session, and the second in its first.
LAST_WORD, FIRST_WORD = "zanzibar", "timbuktu"
_SMALLEST_BYTES = 20_000
_FOLDER = re.compile(r'"cwd": ?"[^"]*"')
_SESSION = re.compile(r'"sessionId": ?"[^"]*"')
_ID = re.compile(r'"(?:uuid|parentUuid)": ?"')
_TIME = re.compile(r'"timestamp": ?"(\d{4}-[^"]+Z)"')


@dataclass(frozen=True)
class History:
    folder: Path
    newest_project: str
    """Its working folder."""

    def files(self) -> list[Path]:
        return sorted(self.folder.rglob("*.jsonl"))

    def megabytes(self) -> float:
        return sum(file.stat().st_size for file in self.files()) / MEGABYTE


def load_history(transcripts: Path, folder: Path, megabytes: float) -> History:
    """Write it, unless `folder` has it."""
    if not (finished := folder.with_suffix(".finished")).exists():
        shutil.rmtree(folder, ignore_errors=True)
        _write_history(transcripts, folder, megabytes)
        finished.touch()
    return History(folder, f"/projects/{folder.name}-0")


def _write_history(transcripts: Path, folder: Path, megabytes: float) -> None:
    """The projects take turns, session by session, and are named after `folder`."""
    sources = _sources(transcripts, megabytes)
    last_of_newest = (len(sources) - 1) // PROJECTS * PROJECTS
    for n, source in enumerate(sources):
        project = f"{folder.name}-{n % PROJECTS}"
        ended = datetime.now(UTC) - timedelta(hours=1, days=365 * n / len(sources))
        session = Session(folder / project, f"/projects/{project}")
        session.copy(source, ended)
        for word, place in ((LAST_WORD, 0), (FIRST_WORD, last_of_newest)):
            if n == place:
                session.say("user", f"Make the {word} exporter write its report as CSV.", ended)
                session.say("assistant", f"The {word} exporter now writes `report.csv`.", ended)
        os.utime(session.file, (ended.timestamp(),) * 2)


def _sources(transcripts: Path, megabytes: float) -> Sequence[Path]:
    real = [
        file
        for file in sorted((transcripts / "claude-code").glob("*/*.jsonl"))
        if file.stat().st_size >= _SMALLEST_BYTES and not file.name.startswith("agent-")
    ]
    chosen, size = [], 0
    for file in cycle(real):
        chosen.append(file)
        if (size := size + file.stat().st_size) >= megabytes * MEGABYTE:
            break
    return chosen


class Session:
    """A transcript that is being written, in `folder`, of work in `cwd`."""

    def __init__(self, folder: Path, cwd: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.id, self.cwd = str(uuid.uuid4()), cwd
        self.file = folder / f"{self.id}.jsonl"
        self._last: str | None = None

    def copy(self, source: Path, ended: datetime) -> None:
        text = _FOLDER.sub(f'"cwd":"{self.cwd}"', source.read_text(encoding="utf-8"))
        text = _ID.sub(rf"\g<0>{self.id[:8]}", _SESSION.sub(f'"sessionId":"{self.id}"', text))
        shift = ended - datetime.fromisoformat(max(_TIME.findall(text)))

        def moved(found: re.Match[str]) -> str:
            return f'"timestamp":"{(datetime.fromisoformat(found[1]) + shift).isoformat()}"'

        self.file.write_text(_TIME.sub(moved, text).rstrip() + "\n", encoding="utf-8")
        self._last = re.findall(r'"uuid": ?"([^"]*)"', text)[-1]

    def say(self, role: str, content: object, at: datetime) -> None:
        parent, self._last = self._last, str(uuid.uuid4())
        record = {"type": role, "uuid": self._last, "parentUuid": parent, "sessionId": self.id}
        record |= {"cwd": self.cwd, "timestamp": at.isoformat()}
        with self.file.open("a", encoding="utf-8") as lines:
            print(json.dumps(record | {"message": {"role": role, "content": content}}), file=lines)
