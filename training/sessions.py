"""Recorded sessions, read as memoryd reads them, and the labels of their statements."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from memoryd.capture.transcripts import Unreadable, read_transcript
from memoryd.reading.exchanges import Reading, clipped, read_session
from memoryd.schemas.records import Session, Turn, default_author
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import Limits
from memoryd.text.harness import strip_harness


@dataclass
class Recorded:
    session: Session
    reading: Reading


def transcripts(data: Path) -> dict[str, list[Path]]:
    """Each project's files: a folder of `projects/`, or those that `briefings.jsonl` lists."""
    found = {}
    if (listed := data / "briefings.jsonl").exists():
        cases = map(json.loads, listed.read_text("utf-8").splitlines())
        found = {case["project"]: [data / name for name in case["transcripts"]] for case in cases}
    for folder in filter(Path.is_dir, sorted((data / "projects").iterdir())):
        found[folder.name] = sorted(file for file in folder.iterdir() if file.suffix)
    return found


def read_project(name: str, files: list[Path]) -> list[Recorded]:
    """The project's top-level sessions, oldest first."""
    sessions = defaultdict(list)
    for file in files:
        for new in read_transcript(file, limits=Limits(), project=name):
            if not isinstance(new, Unreadable) and new.text and not new.parent:
                sessions[new.session].append(new)
    recorded, first_id = [], 1
    for number, news in enumerate(sessions.values(), 1):
        turns = list(_turns(news, number, first_id))
        first_id += len(news)
        if turns:
            times, last = [turn.at for turn in turns], news[-1]
            place = (number, 0, last.agent or "", last.session, None, min(times), max(times))
            session = Session(*place, len(turns), 0, 0, 0, last.branch, last.folder)
            recorded.append(Recorded(session, read_session(turns, last.folder)))
    return sorted(recorded, key=lambda each: each.session.last_at)


def statement_key(text: str) -> str:
    """What a label knows a statement by: a digest of its first letters."""
    return f"{zlib.crc32(''.join(filter(str.isalnum, text))[:48].encode()):08x}"


def _turns(news: list[NewTurn], session_id: int, first_id: int) -> Iterator[Turn]:
    for number, new in enumerate(news, first_id):
        if text := strip_harness(new.text, new.role):
            form = new.form or ("result" if new.role == "tool" else "message")
            at = new.at.timestamp() if new.at else 0
            tool = (new.speaker, new.tool, new.call_id, new.failed)
            author = new.author or default_author(new.role)
            turn = (number, session_id, new.source_id, new.role, form, text, at, *tool, author)
            yield clipped(Turn(*turn, declined=new.declined))
