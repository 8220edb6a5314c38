"""What the hooks add to the prompts and edits of a project's real sessions, replayed in order.

It prints every addition beside what caused it, for a reader to judge.
"""

import argparse
import asyncio
import json
import sys
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent, shorten
from typing import Any

from memoryd.recall.briefing.page import cited

from memoryd.capture.transcripts import read_transcript
from memoryd.config.home import Home
from memoryd.config.log import configure_command_logging
from memoryd.daemon.assembly import open_service
from memoryd.reading.calls import edited_paths
from memoryd.schemas import operations
from memoryd.schemas.records import default_author
from memoryd.schemas.requests import AddTurns, Hook, NewTurn, Wait
from memoryd.schemas.settings import Limits, Settings
from memoryd.service.grants import OWNER
from memoryd.service.table import Caller
from memoryd.text.harness import strip_harness

PROMPT_CHARS = 700
EDIT_CHARS = 300
_BATCH = 200
READER = replace(OWNER, read_only=True)


class Replay:
    """Sends a project's turns and events to the service, and is its clock."""

    caller: Caller

    def __init__(self, project: str, now: float) -> None:
        self.project, self.now = project, now
        self.counts: Counter[str] = Counter()
        self._unsent: list[NewTurn] = []

    async def play(self, turns: Sequence[NewTurn]) -> None:
        started, edited, last = set[str](), set[tuple[str, str]](), None
        for turn in turns:
            session = turn.parent or turn.session
            if last and (last.parent or last.session) != session:
                await self._settle()
            self.now, last = _time(turn), turn
            if session not in started:
                started.add(session)
                print(f"\n===== session {session}, {turn.at:%Y-%m-%d}")
                await self.send(turn, "SessionStart", source="startup")
            if prompt := _typed(turn):
                added = await self.send(turn, "UserPromptSubmit", prompt=prompt)
                self._report("prompt", shorten(prompt, PROMPT_CHARS), added, len(started) > 1)
            for path in edited_paths(turn.tool or "", turn.text) if turn.form == "call" else ():
                edit = {"file_path": path}
                added = await self.send(turn, "PreToolUse", tool_name="Edit", tool_input=edit)
                if added or (turn.session, path) not in edited:
                    shown = shorten(turn.text, EDIT_CHARS) if added else ""
                    self._report(
                        "file", f"{path} {shown.replace(path, '')}", added, len(started) > 1
                    )
                edited.add((turn.session, path))
            self._unsent.append(turn)
            if turn.form == "summary" and not turn.parent:
                await self._settle()
                await self.send(turn, "SessionStart", source="compact")
        await self._settle()

    async def ask(self, questions: Sequence[dict[str, Any]], like: NewTurn) -> None:
        """Ask each question in a session of its own, which is not stored."""
        print("\n===== questions about these sessions")
        reader = Caller(self.caller.runtime, READER)
        for n, case in enumerate(questions):
            turn = like.model_copy(update={"session": f"question-{n}", "parent": None})
            added = await self.send(turn, "UserPromptSubmit", reader, prompt=case["question"])
            held = any(answer.lower() in added.lower() for answer in case["answers"])
            self._report("question", f"[{case['kind']}] {case['question']}", added, counted=True)
            self.counts["answered"] += held
            if added and not held:
                print(f"    It lacks: {case['answers'][0]}")

    async def send(
        self, turn: NewTurn, name: str, caller: Caller | None = None, **fields: object
    ) -> str:
        """Store the turns so far, and return what the event adds to the agent's context."""
        await self._flush()
        event = {"hook_event_name": name, "session_id": turn.parent or turn.session, **fields}
        event |= {"cwd": f"/replayed/{self.project}", "agent_id": turn.parent and turn.session}
        hook = {"agent": turn.agent, "id": uuid.uuid4().hex, "event": event}
        reply = await (caller or self.caller).call(operations.HOOK, Hook.model_validate(hook))
        output = json.loads(reply.output or "{}").get("hookSpecificOutput", {})
        return str(output.get("additionalContext", ""))

    async def _flush(self) -> None:
        turns, self._unsent = self._unsent, []
        for start in range(0, len(turns), _BATCH):
            batch = AddTurns(turns=turns[start : start + _BATCH])
            await self.caller.call(operations.ADD_TURNS, batch)

    async def _settle(self) -> None:
        await self._flush()
        waited = await self.caller.call(operations.WAIT, Wait(timeout=3600))
        if not waited.done or waited.status.model.state == "unavailable":
            sys.exit(f"the workers did not finish: {waited.status}")

    def _report(self, kind: str, cause: str, added: str, counted: bool) -> None:
        """The first session has no past, so it counts only where something was added."""
        lines = [f"+ {text} ({ref})" for ref, text in cited(added)]
        if counted or lines:
            self.counts.update({kind: 1, f"{kind} given": bool(lines), f"{kind} lines": len(lines)})
            print(f"{kind.upper()}: {cause}", flush=True)
            print(indent("\n".join(lines), "    "), end="\n" if lines else "")


def _time(turn: NewTurn) -> float:
    return turn.at.timestamp() if turn.at else 0


def _typed(turn: NewTurn) -> str:
    author = turn.author or default_author(turn.role, subagent=bool(turn.parent))
    typed = turn.role == "user" and author == "person" and not turn.tool and turn.form != "summary"
    return turn.text if typed and strip_harness(turn.text, "user").strip() else ""


def _cut(turns: Sequence[NewTurn], prompts: int) -> Iterator[NewTurn]:
    """Start a new session after so many prompts, as a person does who often clears the context."""
    typed: Counter[str] = Counter()
    for turn in turns:
        session = turn.parent or turn.session
        typed[session] += bool(_typed(turn))
        part = f"{session}-part-{max(typed[session] - 1, 0) // prompts + 1}"
        yield turn.model_copy(update={"parent" if turn.parent else "session": part})


async def measure(
    project: str, files: Sequence[Path], questions: Sequence[dict[str, Any]], cut: int
) -> Counter[str]:
    read = (t for file in files for t in read_transcript(file, limits=Limits(), project=project))
    once: dict[object, NewTurn] = {}  # A resumed session's file repeats the one before it.
    for turn in read:
        if isinstance(turn, NewTurn) and turn.at:
            once.setdefault((turn.at, turn.role, turn.text), turn)
    turns = sorted(once.values(), key=_time)
    turns = list(_cut(turns, cut)) if cut > 0 else turns
    replay = Replay(project, _time(turns[0]))
    with TemporaryDirectory(prefix="memoryd-benchmark-") as folder:
        home = Home.locate({"MEMORYD_HOME": folder})
        home.create()
        async with open_service(home, Settings(), mode="daemon", clock=lambda: replay.now) as run:
            replay.caller = Caller(run, OWNER)
            await run.embedder.get(timeout=None)
            await replay.play(turns)
            await replay.ask(questions, turns[-1])
    return replay.counts


def _rows(file: Path) -> list[dict[str, Any]]:
    return [json.loads(row) for row in file.read_text().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with briefings.jsonl")
    parser.add_argument("project", help="one of the projects that briefings.jsonl lists")
    parser.add_argument("--cut", type=int, default=0, help="start a session after so many prompts")
    args = parser.parse_args()
    configure_command_logging()
    if not (listing := args.data / "briefings.jsonl").is_file():
        parser.error(f"there is no {listing}")
    projects = {row["project"]: row["transcripts"] for row in _rows(listing)}
    if not (names := projects.get(args.project)):
        parser.error(f"the projects are {', '.join(projects)}")
    questions = [q for q in _rows(args.data / "coding-questions.jsonl") if q["transcript"] in names]
    counts = asyncio.run(
        measure(args.project, [args.data / name for name in names], questions, args.cut)
    )
    print()
    for kind in ("prompt", "file", "question"):
        given, lines = counts[f"{kind} given"], counts[f"{kind} lines"]
        print(f"{given} of {counts[kind]} {kind}s were given something, {lines} lines in all")
    print(f"{counts['answered']} of {counts['question']} questions were given their answer")


if __name__ == "__main__":
    main()
