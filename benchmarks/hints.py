"""Replays a project's sessions through the hooks, and prints a sheet for a judge to read.

The sheet has each session's briefing, and then each prompt, first edit of a file and failure
with the hints that it got, without notes (Q) and with them (N). It also has the agent's closing
messages, which show what was known.
"""

import argparse
import asyncio
import json
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from memoryd.agents import AGENTS, CLAUDE_CODE
from memoryd.capture.projects import identify_elsewhere
from memoryd.capture.transcripts import read_transcript
from memoryd.config.home import Home
from memoryd.config.log import configure_command_logging
from memoryd.config.settings import load_settings
from memoryd.daemon.assembly import open_service
from memoryd.notes.questions import read_proposals
from memoryd.reading.exchanges import Action, Reading, read_session
from memoryd.reading.sentences import without_middle
from memoryd.schemas import operations
from memoryd.schemas.records import Turn, WorkerName, default_author
from memoryd.schemas.requests import AddTurns, ChooseWorker, Hook, NewTurn, Propose, Wait
from memoryd.schemas.settings import Limits
from memoryd.service.grants import OWNER
from memoryd.service.table import Caller
from memoryd.text.harness import strip_harness

ROOT = "/replayed"
PROJECT = identify_elsewhere(ROOT, None)
BATCH = 200
# Those whose results a briefing or a hint reads.
WORKERS: tuple[WorkerName, ...] = ("encoding", "handoff", "learning")
MOMENTS = ("PROMPT", "EDIT", "FAILURE")
# How many characters of each kind of row are shown, until the sheet must be made to fit.
WIDTHS = {"PROMPT": 1200, "agent": 2000, "EDIT": 400, "FAILURE": 600, "then ran": 200, "told": 600}
SHEET_BYTES = 130_000
REPEATED_CHARS = 60


class Row(NamedTuple):
    kind: str
    text: str
    given: Sequence[str] = ()


class Replay:
    """Sends a project's turns and events to the service, and is its clock."""

    caller: Caller

    def __init__(self, now: float, *, briefed: bool) -> None:
        self.now, self._briefed = now, briefed
        self.rows: list[Row] = []
        self.notes = Counter[str]()
        self._session: Sequence[NewTurn] = ()
        self._sent, self._folder = 0, ""

    async def play(self, session: Sequence[NewTurn]) -> None:
        for worker in (*WORKERS, "distillation", "consolidation"):
            await self.caller.call(operations.PAUSE, ChooseWorker(worker=worker))
        self._session, self._sent = session, 0
        reading, edited = reading_of(session), set[str]()
        self._folder = reading.root or ROOT
        closings = [exchange.closing for exchange in reading.exchanges]
        await self._start("SESSION", "startup")
        for event in reading.events:
            if isinstance(event, Action):
                await self._act(event, reading, edited)
            elif event.turn.form == "summary":
                await self._store(event.turn.id + 1)
                await self._start("COMPACTION", "compact")
            elif event.turn.role == "user" and not event.turn.tool:
                await self._store(event.turn.id)
                prompt = event.turn.text
                await self._send("PROMPT", prompt, "UserPromptSubmit", prompt=prompt)
            elif event in closings:
                self.rows.append(Row("agent", event.turn.text))

    async def finish(self, reply: str) -> None:
        """Have the session noted, and let the workers read it. They rest until then, for speed."""
        await self._store(len(self._session))
        # The ids that a reply cites are those of the store in which it was written.
        added = (each for each in read_proposals(reply, cut_short=False) if each.action == "add")
        if proposals := [each.model_copy(update={"turns": []}) for each in added]:
            request = Propose(project=PROJECT, proposals=proposals)
            checked = await self.caller.call(operations.PROPOSE, request)
            self.notes.update(outcome.result for outcome in checked.outcomes)
        for worker in WORKERS:
            await self.caller.call(operations.RESUME, ChooseWorker(worker=worker))
        waited = await self.caller.call(operations.WAIT, Wait(timeout=3600))
        if not waited.done or waited.status.model.state == "unavailable":
            sys.exit(f"the workers did not finish: {waited.status}")

    async def _start(self, kind: str, source: str) -> None:
        await self._store(self._sent)
        if self._briefed:
            await self._send(kind, str(self._session[0].at), "SessionStart", source=source)
        else:
            self.rows.append(Row(kind, str(self._session[0].at)))

    async def _act(self, action: Action, reading: Reading, edited: set[str]) -> None:
        call = action.call
        for path in call.paths:
            if path not in edited and reading.relative(path) in reading.files(action):
                edited.add(path)
                await self._store(call.turn.id)
                edit = {"file_path": path, "new_string": "\n".join(call.added)}
                shown = f"{reading.relative(path)}\0{edit['new_string']}"
                await self._send("EDIT", shown, "PreToolUse", tool_name="Edit", tool_input=edit)
        if action.is_run and action.turn.failed:
            await self._store(action.turn.id)
            shown = f"{_brief(call.subject, 150)}\0{action.error}"
            run = {"tool_name": "Bash", "tool_input": {"command": call.subject}}
            await self._send("FAILURE", shown, "PostToolUseFailure", error=action.turn.text, **run)
            for each in reading.runs[reading.runs.index(action) + 1 :][:2]:
                result = "passed" if each.passed else "failed"
                self.rows.append(Row("then ran", f"{result}\0{each.call.subject}"))

    async def _send(self, kind: str, shown: str, name: str, **fields: object) -> None:
        """Record what an event adds to the agent's context."""
        first = self._session[0]
        event = {"hook_event_name": name, "session_id": first.session, "cwd": self._folder}
        # As from another machine, so that the transcript's folder is not looked for on this one.
        hook = {"agent": first.agent, "id": uuid.uuid4().hex, "root": ROOT}
        reply = await self.caller.call(
            operations.HOOK, Hook.model_validate(hook | {"event": event | fields})
        )
        output = json.loads(reply.output or "{}").get("hookSpecificOutput", {})
        recalled = output.get("additionalContext", "").partition("</memoryd>")[0]
        lines = recalled.partition("<session-history>")[0].splitlines()
        self.rows.append(Row(kind, shown, [line[2:] for line in lines if line.startswith("- ")]))

    async def _store(self, until: int) -> None:
        """Store the session's turns before this place, and set the clock to it."""
        self.now = _time(self._session[min(until, len(self._session) - 1)]) or self.now
        while turns := self._session[self._sent : min(until, self._sent + BATCH)]:
            await self.caller.call(operations.ADD_TURNS, AddTurns(turns=list(turns)))
            self._sent += len(turns)


def read_sessions(paths: Sequence[Path]) -> list[list[NewTurn]]:
    """The top-level sessions, by their start. What a resumed one repeats is left out."""
    sessions: dict[str, list[NewTurn]] = defaultdict(list)
    first_in: dict[object, str] = {}
    for turn in _turns_in(paths):
        if first_in.setdefault((turn.at, turn.role, turn.text), turn.session) == turn.session:
            # An export from an editor names no agent that has hooks.
            agent = turn.agent if turn.agent in AGENTS else CLAUDE_CODE.name
            sessions[turn.session].append(
                turn.model_copy(update={"agent": agent, "project": PROJECT})
            )
    return sorted(sessions.values(), key=lambda turns: _time(turns[0]))


def _turns_in(paths: Sequence[Path]) -> Iterator[NewTurn]:
    for path in paths:
        for file in sorted(path.glob("*.*")) if path.is_dir() else [path]:
            read = read_transcript(file, limits=Limits(), project=PROJECT.name)
            yield from (turn for turn in read if isinstance(turn, NewTurn) and not turn.parent)


def reading_of(session: Sequence[NewTurn]) -> Reading:
    """A session's reading, in which a turn's id is its place."""
    turns = [
        Turn(
            id=place,
            session_id=0,
            source_id=turn.source_id,
            role=turn.role,
            form=turn.form or ("result" if turn.role == "tool" else "message"),
            text=strip_harness(turn.text, turn.role, turn.agent),
            at=_time(turn),
            speaker=turn.speaker,
            tool=turn.tool,
            call_id=turn.call_id,
            failed=turn.failed,
            author=turn.author or default_author(turn.role),
            declined=turn.declined,
        )
        for place, turn in enumerate(session)
    ]
    folder = next((turn.folder for turn in session if turn.folder), None)
    return read_session([turn for turn in turns if turn.text.strip()], folder)


def _time(turn: NewTurn) -> float:
    return turn.at.timestamp() if turn.at else 0


def _brief(text: str, most: int) -> str:
    return without_middle(" ".join(text.split()), most)


async def replay(
    sessions: Sequence[Sequence[NewTurn]], replies: Mapping[int, str], *, briefed: bool
) -> Replay:
    """`replies` are a writer's, by the number of the session that each notes."""
    played = Replay(_time(sessions[0][0]), briefed=briefed)
    with TemporaryDirectory(prefix="memoryd-benchmark-") as folder:
        home = Home.locate({"MEMORYD_HOME": folder})
        home.create()
        settings = load_settings(home, {})
        async with open_service(home, settings, mode="daemon", clock=lambda: played.now) as runtime:
            played.caller = Caller(runtime, OWNER)
            await runtime.embedder.get(timeout=None)
            for number, session in enumerate(sessions, 1):
                await played.play(session)
                if session is not sessions[-1]:
                    await played.finish(replies.get(number, ""))
    return played


def sheet(quoted: Sequence[Row], noted: Sequence[Row]) -> str:
    """Both replays side by side. Everything but the hints is shortened until it fits."""
    for step in range(20):
        text = "\n".join(_sheet(quoted, noted, scale=0.9**step))
        if len(text.encode(errors="replace")) <= SHEET_BYTES:
            break
    return text


def _sheet(quoted: Sequence[Row], noted: Sequence[Row], scale: float) -> Iterator[str]:
    sessions, moments, told = 0, 0, set[str]()
    for row, other in zip(quoted, noted, strict=True):
        given = {"Q": row.given, "N": other.given}
        if row.kind in WIDTHS:
            subject, _, text = row.text.rpartition("\0")
            width = int(WIDTHS[row.kind] * scale)
            shown = " => ".join(filter(None, [subject, _brief(text, width)]))
        if row.kind in MOMENTS and sessions > 1:  # Nothing comes before the first session.
            moments += 1
            yield f"#{moments} {row.kind}: {shown}"
            for number, (variants, line) in enumerate(_merged(given), 1):
                yield f"    HINT {moments}.{number} [{variants}] {line}"
        elif row.kind in WIDTHS:
            yield f"  {row.kind.lower()}: {shown}"
        else:
            sessions += row.kind == "SESSION"
            yield f"\n===== {row.kind}: session {sessions}, begun {row.text}"
            for variants, line in _merged(given):
                width = REPEATED_CHARS if line in told else max(int(WIDTHS["told"] * scale), 200)
                yield f"  BRIEFING [{variants}] {line[:width]}{'…' * (len(line) > width)}"
                told.add(line)


def _merged(given: dict[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Each line, without its id, and the replays that gave it."""
    found = defaultdict[str, str](str)
    for variant, lines in given.items():
        for line in dict.fromkeys(line.rpartition(" (")[0] or line for line in lines):
            found[line] += variant
    return [(variants, line) for line, variants in found.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="a project's transcripts, or folder")
    parser.add_argument("--notes", type=Path, help="a writer's reply to each session: 1.txt, ...")
    parser.add_argument("--unbriefed", action="store_true", help="as if no briefing had room")
    args = parser.parse_args()
    configure_command_logging()
    if not (sessions := read_sessions(args.paths)):
        parser.error("there is no session in those files")
    files = args.notes.glob("[0-9]*.txt") if args.notes else ()
    replies = {int(file.stem): file.read_text("utf-8") for file in files}
    quoted, noted = (
        asyncio.run(replay(sessions, each, briefed=not args.unbriefed)) for each in ({}, replies)
    )
    print(sheet(quoted.rows, noted.rows))
    print(f"The checker's verdicts on the notes: {dict(noted.notes)}", file=sys.stderr)


if __name__ == "__main__":
    main()
