"""Keeping out what memoryd's own commands print in an agent's shell.

Stored, that output would be a second copy of each memory, which hiding or forgetting the first
does not reach.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from memoryd.reading.calls import read_call
from memoryd.reading.shell import Step
from memoryd.schemas.records import Session, Turn
from memoryd.store.tables import Tables
from memoryd.store.tables.deliveries import Arrival
from memoryd.text.passages import cut_passages
from memoryd.text.tokens import count_tokens

NOTE = "[What memoryd printed is not stored again.]"
# The commands that print stored text, and those that are given a memory's text.
_PRINTING = {"recall", "context", "show", "memories", "review", "rules", "sessions", "history"}
_PRINTING |= {"export", "forget", "pin", "hide", "feedback", "unmerge", "resolve", "notes"}
_TELLING = {"remember", "edit", "rules", "note"}
_RUNS_ANOTHER = re.compile(
    r"uvx?|pipx|poetry|run|env|time|timeout|sudo|python[\d.]*|-.*|\d+|\w+=.*"
)


async def without_echoes(
    tables: Tables, sessions: Sequence[Session], arrivals: list[Arrival]
) -> list[Arrival]:
    """A result may arrive after its call was stored. One that failed holds an error, and stays."""
    calls = [each.turn for each in arrivals if each.turn.form == "call"]
    arriving = {call.call_id for call in calls}
    if any(a.turn.form == "result" and a.turn.call_id not in arriving for a in arrivals):
        calls += await tables.turns.last_calls([session.id for session in sessions], "%memoryd%")
    commands = {call.call_id: _commands(call) for call in calls if "memoryd" in call.text}
    kept = []
    for arrival in arrivals:
        turn = arrival.turn
        run = commands.get(turn.call_id, []) if turn.call_id else []
        if turn.form == "result" and not turn.failed and _PRINTING.intersection(run):
            kept.append(_with_text(arrival, NOTE))
        elif turn.form == "call" and len(run) == 1 and run[0] in _TELLING:
            kept.append(_with_text(arrival, f"memoryd {run[0]} …"))
        else:
            kept.append(arrival)
    return kept


def _commands(call: Turn) -> list[str]:
    """For each step of a shell script, the command of memoryd's that it runs, or ""."""
    return list(map(_command, read_call(call).steps))


def _command(step: Step) -> str:
    for word, following in pairwise(step.words):
        program = word.strip("'\"").rpartition("/")[2]
        if program == "memoryd":
            return following
        if not _RUNS_ANOTHER.fullmatch(program):
            break
    return ""


def _with_text(arrival: Arrival, text: str) -> Arrival:
    turn, cuts = replace(arrival.turn, text=text), cut_passages(text, arrival.category)
    return replace(arrival, turn=turn, cuts=cuts, tokens=count_tokens(text))
