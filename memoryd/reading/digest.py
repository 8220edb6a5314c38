"""The digest: a session in a tenth of its text, for a chat model to write notes from.

It has one row for each turn that says something, and of tools' output only the heads of errors.
"""

from collections.abc import Iterator
from typing import NamedTuple

from memoryd.reading.exchanges import Action, Exchange, Message, Reading, is_relayed
from memoryd.reading.outputs import tally_in
from memoryd.reading.sentences import shorten, without_folders, without_middle, word_count
from memoryd.reading.typed import question_and_words

_TYPED_CHARS = 1200
_PASTED_CHARS = 900
_CLOSING_CHARS = 2400
_SUMMARY_CHARS = 3000
_PROSE_CHARS = 400
_LEAST_PROSE = 80
_COMMAND_CHARS = 200
_ERROR_CHARS = 160
_PLAN_CHARS = 600
# Markdown's marks and the spaces between sentences are not counted among the words typed.
_UNTYPED_SLACK = 40


class Row(NamedTuple):
    turn: int
    label: str
    text: str

    def __str__(self) -> str:
        return f"t{self.turn} {self.label}: {self.text}"


def digest(reading: Reading) -> list[Row]:
    """The rows, in order. A command is given only where its outcome differs from its last."""
    rows: list[Row] = []
    outcomes: dict[str, bool] = {}
    for exchange in reading.exchanges:
        edited = set[str]()
        for event in exchange:
            if isinstance(event, Message):
                rows += _message_rows(event, exchange)
                edited = set() if event.turn.role == "user" else edited
            elif event.is_edit:
                files = [file for file in reading.files(event) if file not in edited]
                edited.update(files)
                rows += [Row(event.call.turn.id, "edited", ", ".join(files))] if files else []
            elif event.is_run:
                rows += _command_rows(event, outcomes)
            elif event.call.kind == "proposal":
                plan = without_middle(event.call.subject, _CLOSING_CHARS)
                rows.append(Row(event.call.turn.id, "agent's proposal", plan))
    if left := reading.steps_left:
        steps = shorten("; ".join(step.text for step, _ in left), _PLAN_CHARS)
        rows.append(Row(left[-1][1].call.turn.id, "not ticked off the plan", steps))
    return rows


def _message_rows(message: Message, exchange: Exchange) -> Iterator[Row]:
    turn = message.turn
    if is_relayed(turn):
        yield Row(turn.id, "automatic prompt", without_middle(turn.text, _PASTED_CHARS))
    elif turn.role == "user":
        yield from _prompt_rows(message)
    elif turn.form == "summary":
        yield Row(turn.id, "summary", without_middle(_prose(message), _SUMMARY_CHARS))
    elif message is exchange.closing:
        yield Row(turn.id, "agent, closing", without_middle(_prose(message), _CLOSING_CHARS))
    elif len(turn.text) >= _LEAST_PROSE or (word_count(turn.text) > 15 and not turn.text.isascii()):
        # A long message in the middle of the work is a report, which a call happened to follow.
        limit = _CLOSING_CHARS if len(turn.text) > 2 * _PROSE_CHARS else _PROSE_CHARS
        yield Row(turn.id, "agent", without_middle(_prose(message), limit))


def _prompt_rows(prompt: Message) -> Iterator[Row]:
    turn, typed = prompt.turn, prompt.typed
    question, words = question_and_words(turn)
    if question:
        yield Row(turn.id, "agent asked", shorten(question, _PROSE_CHARS))
    rest = " ".join((words if question else turn.text)[: 20 * _PASTED_CHARS].split())
    for statement in prompt.statements:
        rest = rest.replace(statement.text, "", 1)
    pasted = len(rest.strip()) > _UNTYPED_SLACK
    if said := typed or ("" if pasted else rest.strip()):
        yield Row(turn.id, "user", without_middle(said, _TYPED_CHARS))
    if pasted:
        yield Row(turn.id, "pasted", without_middle(without_folders(rest), _PASTED_CHARS))


def _command_rows(run: Action, outcomes: dict[str, bool]) -> Iterator[Row]:
    if commit := run.commit:
        yield Row(run.turn.id, "committed", f"{commit.hash} on {commit.branch}: {commit.subject}")
        return
    script = " && ".join(step.text for step in run.call.acting)
    if not script or outcomes.get(script) == run.passed:
        return
    outcomes[script] = run.passed
    outcome = tally_in(run.turn.text) if run.passed else run.error
    text = f"`{shorten(script, _COMMAND_CHARS)}`"
    text += f" printed: {shorten(outcome, _ERROR_CHARS)}" if outcome else ""
    yield Row(run.call.turn.id, "ran" if run.passed else "failed", text)


def _prose(message: Message) -> str:
    parts = (f"- {s.text}" if s.role in ("item", "row") else s.text for s in message.statements)
    return " ".join(parts)
