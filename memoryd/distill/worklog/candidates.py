"""Every line that some turns could give, before any is chosen."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from memoryd.distill.worklog.actions import action_lines
from memoryd.distill.worklog.calls import read_call
from memoryd.distill.worklog.intents import intent_lines
from memoryd.distill.worklog.prose import Place, agent_lines
from memoryd.distill.worklog.requests import request_lines
from memoryd.schemas.records import Line, Turn


def candidates(turns: Sequence[Turn]) -> list[Line]:
    """The turns may be of several sessions: a parent's and its subagents'."""
    ordered = sorted(turns, key=lambda turn: (turn.session_id, turn.id))
    sessions = groupby(ordered, key=lambda turn: turn.session_id)
    return [line for _, session in sessions for line in _session_lines(list(session))]


def _session_lines(turns: Sequence[Turn]) -> Iterator[Line]:
    actions = list(action_lines(turns))
    yield from actions
    yield from intent_lines(turns)
    failures = {line.turns[0] for line in actions if line.kind == "failed"}
    last_change = max((line.turns[-1] for line in actions if line.kind == "changed"), default=0)
    replying = False
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        if turn.role == "tool":
            replying = replying or turn.id in failures
        elif turn.role == "user" and turn.form == "message":
            yield from request_lines(turn)
            replying = True
        else:
            closing = following is None or following.role == "user"
            final = closing and turn.id > last_change
            yield from agent_lines(turn, Place(replying, _is_edit(following), closing, final))
            replying = False


def _is_edit(turn: Turn | None) -> bool:
    return turn is not None and turn.form == "call" and bool(read_call(turn, turn.tool).edits)
