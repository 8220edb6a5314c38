"""Aider: one Markdown file in the repository for all its sessions, and one of what was typed."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from memoryd.capture.formats.contributors import lines_by_others
from memoryd.capture.formats.prose_files import ProseReader, local_time, read_lines, short_hash
from memoryd.capture.formats.reader import Turns
from memoryd.capture.formats.values import Json, string
from memoryd.capture.records import Record
from memoryd.schemas.settings import Limits

CHAT, INPUT = ".aider.chat.history.md", ".aider.input.history"

_STARTED = "# aider chat started at "
_CONFIRMATION = "? (Y)es/(N)o"
_ASKING = re.compile(r"/(?:ask|code|architect|context)\s+")
_RUNNING = re.compile(r"/(?:run|test)\s+|!\s*|/(?=git\s)")
_EDITED = "Applied edit to "
_COST = "Tokens: "
_NOISE = (_COST, "^C", "You can use /undo", _EDITED)
_ANSWER = re.compile(r"(?i)[ynasd]|yes|no|all|skip")


def is_history(path: Path) -> bool:
    return path.name in (CHAT, INPUT)


def read_history(path: Path, limits: Limits, since: float = 0) -> Iterator[Record]:
    """A record for each prompt, answer and run of Aider's own output.

    Sessions that were over by `since` are left out.
    """
    if path.name == INPUT:
        # The chat has all of it, with the answers.
        return iter(()) if path.with_name(CHAT).exists() else _read_input(path, limits, since)
    return _read_chat(path, limits, since)


def _read_chat(path: Path, limits: Limits, since: float) -> Iterator[Record]:
    times = defaultdict(list)
    if (typed := path.with_name(INPUT)).is_file():
        for written, text in _entries(typed, limits):
            times[text].append(written)
    by_others = lines_by_others(path)
    for started, lines in _sessions(read_lines(path, limits), since):
        theirs = _STARTED + started in by_others
        session, at = "", local_time(started)
        for kind, text in _runs(lines):
            if kind == "user":
                session = session or f"{started.replace(' ', '_')}-{short_hash(text, 6)}"
                later = times[text][bisect_left(times[text], started) :][:1]
                if later:
                    started, at = later[0], local_time(later[0][:19])
                    times[text].remove(started)
            if session:  # What comes before the first prompt is Aider's greeting.
                yield _record(path, kind, text, session, at, theirs)


def _read_input(path: Path, limits: Limits, since: float) -> Iterator[Record]:
    by_others = lines_by_others(path)
    for written, text in _entries(path, limits):
        at, theirs = local_time(written[:19]), f"# {written}" in by_others
        if at and not _is_before(at, since) and not _ANSWER.fullmatch(text):
            yield _record(path, "user", text, f"{written[:10]}-{path.parent.name}", at, theirs)


def _record(path: Path, kind: str, text: str, session: str, at: str | None, theirs: bool) -> Record:
    place = {"folder": str(path.parent), "session": session, "at": at}
    return Record(None, {"aider": kind, "text": text, "by_contributor": theirs, **place})


def _is_before(at: str | None, since: float) -> bool:
    return at is not None and datetime.fromisoformat(at).timestamp() < since


def _entries(path: Path, limits: Limits) -> Iterator[tuple[str, str]]:
    """What was typed, each with its local time."""
    written = ""
    for is_typed, run in groupby(read_lines(path, limits), lambda line: line.startswith("+")):
        if is_typed:
            yield written, "\n".join(line[1:].rstrip() for line in run).strip()
        else:
            written = next((line[2:] for line in run if line.startswith("# ")), written)


def _sessions(lines: Iterator[str], since: float) -> Iterator[tuple[str, list[str]]]:
    started, held = "", list[str]()
    for line in lines:
        if line.startswith(_STARTED) and (at := local_time(line[len(_STARTED) :].strip())):
            if not _is_before(at, since):
                yield started, held
            started, held = line[len(_STARTED) :].strip(), []
        else:
            held.append(line)
    yield started, held


def _runs(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each run of lines by one writer."""
    for kind, run in groupby(_writers(lines), itemgetter(0)):
        if text := "\n".join(line.rstrip() for _, line in run).strip():
            yield kind, text


def _writers(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Who wrote each line, and the line without its mark."""
    ending = _ending(lines)
    # Where Aider says what each reply cost, no prompt can come before it has said so.
    closes_replies = any(line.startswith(f"> {_COST}") for line in lines)
    kind, unfinished, replying = "model", False, False
    for line in lines:
        ended = line.endswith(ending)
        if line.startswith("#### ") and not ending and replying and closes_replies:
            kind = "heading"
        elif line.startswith("#### ") and ended:
            kind, line = "aider" if _CONFIRMATION in line else "user", line.removeprefix("#### ")
        elif f"{line} ".startswith("> ") and (ended or kind != "model"):
            kind, line = "aider", line[2:]
        elif not unfinished:  # Of an entry with several lines, only the first has the mark.
            kind = "model"
        unfinished = kind == "aider" and not ended
        replying = kind in ("model", "heading") if line.strip() else replying
        yield kind, line


def _ending(lines: list[str]) -> str:
    """The two spaces that tell a session's entries from the model's headings and quotations.

    Older versions left them off, and an editor may have trimmed them. The first prompt shows
    which, since the model cannot have spoken before it.
    """
    runs = groupby(lines, lambda line: line.startswith("#### "))
    first_prompt = next((list(run) for is_marked, run in runs if is_marked), [""])
    on_output = any(line.startswith("> ") and line.endswith("  ") for line in lines)
    return "  " if on_output and first_prompt[-1].endswith("  ") else ""


class AiderReader(ProseReader):
    agent = "aider"

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._asked = self._running = ""
        self._in_command = False

    @staticmethod
    def claims(record: Json) -> bool:
        return record.get("aider") in ("user", "model", "heading", "aider")

    def feed(self, record: Json, position: int) -> Turns:
        self.begin(record)
        self.set_session(string(record.get("session")))
        text = string(record.get("text"))
        if record["aider"] == "user":
            yield from self._typed(text)
        elif self._in_command:
            return  # The output of /add, /help and the like.
        elif self._running:
            yield from self.result(self.entry_id("output", text), self._running, text, failed=False)
            self._running = ""
        elif record["aider"] == "model":
            self._asked = ""
            yield from self.reply(self.entry_id("model", text), text)
        elif record["aider"] == "heading":
            # Earlier releases took it for a prompt. With that id, and an author, it is corrected.
            source_id = self.entry_id("user", re.sub("(?m)^#### ", "", text))
            yield from self._turn(source_id, text, role="assistant", author="agent")
        else:
            yield from self._output(text.split("\n"))

    def _typed(self, text: str) -> Turns:
        asked, self._asked, self._running, self._in_command = self._asked, "", "", False
        if running := _RUNNING.match(text):
            self._running = self.entry_id("run", text)
            yield from self.call(self._running, self._running, "Bash", text[running.end() :])
        elif asking := _ASKING.match(text):
            self._asked = text[asking.end() :]  # Aider writes it again, without the command.
            yield from self.prompt(self.entry_id("user", text), self._asked, self.sender)
        elif text.startswith("/") or text == "<blank>":
            self._in_command = True
        elif text != asked:
            yield from self.prompt(self.entry_id("user", text), text, self.sender)

    def _output(self, lines: list[str]) -> Turns:
        for line in lines:
            if line.startswith(_EDITED):
                path = line.removeprefix(_EDITED)
                source_id = self.entry_id("", "Edit", path)
                yield from self.call(source_id, source_id, "Edit", path)
        if text := "\n".join(line for line in lines if not line.startswith(_NOISE)).strip():
            yield from self.result(
                self.entry_id("aider", text), "", text, failed=False, tool="aider"
            )
