"""The choices that the agent made and gave a reason for. A person's own are learnt elsewhere."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from memoryd.distill.extractors.findings import Finding
from memoryd.distill.handoff.exchanges import Exchange
from memoryd.distill.handoff.messages import Statement, finish, read_statements
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import word_count
from memoryd.schemas.records import Turn

_SURE = 0.7
_POSSIBLE = 0.2
_LONGEST = 300
_MOST_IN_A_MESSAGE = 2
_OPTION = re.compile(r"^label: (.+)\ndescription: (.{1,200})$", re.MULTILINE)


def decisions(exchanges: Sequence[Exchange]) -> Iterator[Finding]:
    for exchange in exchanges:
        if exchange.overturned:
            continue
        for message in (event for event in exchange.events if isinstance(event, Turn)):
            closing = message is exchange.closing
            if not (closing or cues.DECISION.search(message.text.lower())):
                continue
            statements = exchange.report if closing else read_statements(message.text)
            chosen = [s for s in statements if _is_decision(s, acted_on=bool(exchange.edits))]
            edits = exchange.edits if len({edit.path for edit in exchange.edits}) <= 3 else []
            turns = (message.id, *{edit.path: edit.call.id for edit in edits}.values())
            for statement in chosen[:_MOST_IN_A_MESSAGE]:
                files = [edit.path for edit in edits]
                yield Finding("decision", finish(statement.text), message.at, turns, files=files)


def with_its_option(answer: Finding, before: Sequence[Turn], tool: str) -> Finding:
    """Add what the agent said of the option that a person picked. Its label may be just "B"."""
    for call in (turn for turn in before if turn.form == "call" and turn.tool == tool):
        for label, description in _OPTION.findall(call.text):
            if answer.statement.endswith(f": {label}"):
                text = f"{answer.statement} ({description.rstrip('.')})"
                return replace(answer, statement=text, turns=(call.id, *answer.turns))
    return answer


def _is_decision(statement: Statement, *, acted_on: bool) -> bool:
    """A choice that nothing was done about counts only if it is said to have been made."""
    text, lowered = statement.text, statement.raw.lower()
    if word_count(text) < 6 or len(text) > _LONGEST or text.endswith((":", "?")):
        return False
    if cues.DEPENDENT.match(text) or cues.HEDGE.search(lowered):
        return False
    explained = cues.REASON.search(lowered) or cues.CONTRAST.search(lowered)
    if cues.SETTLED.search(lowered):
        return bool(explained) or statement.tells["decision"] > _SURE
    least = _POSSIBLE if cues.DECISION.search(lowered) else _SURE
    return acted_on and bool(explained) and statement.tells["decision"] > least
