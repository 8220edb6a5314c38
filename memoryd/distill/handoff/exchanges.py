"""Cutting a session into exchanges: a request, the work on it, and the agent's closing message."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, takewhile

from memoryd.distill.classifier import classifier
from memoryd.distill.handoff.messages import Statement, read_statements
from memoryd.distill.handoff.shell import Step, read_steps
from memoryd.distill.worklog.tools import edited_paths, failure_in, is_shell
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.records import Turn
from memoryd.text.failures import error_lines

_COMPLAINT = 0.5
_PASTE_CHARS = 8000
_LEAST_PASTED_LINES = 5
_FAULT = re.compile(r"error|failed|blocked|exception", re.IGNORECASE)
_INTERRUPTION_SECONDS = 1800
_BROKEN = re.compile(r"(?:n['’]?t|not) work|\bstill (?:not|no|fail|broken|get|see|the same)", re.I)
_STILL = re.compile(r"\bstill\b.{0,20}(?:n['’]?t|not|fail|broken|same)", re.IGNORECASE)
# Work of this size mostly stands, even if the next prompt finds a fault in it.
_FEATURE = 2.5
_REFUSES = re.compile(
    r"^(?:no|nope|nah|nein)\b[,.! ]|\b(?:undo|revert|roll ?back)\b|^are you sure", re.I
)


@dataclass
class Run:
    """A shell command and its result."""

    call: Turn
    result: Turn
    steps: list[Step]

    @cached_property
    def error(self) -> str:
        """The main error that it printed, if it failed."""
        return next((gist.text for gist in failure_in(self.result)), "")

    @property
    def passed(self) -> bool:
        return not (self.result.failed or self.error)

    @property
    def turns(self) -> tuple[int, int]:
        return self.call.id, self.result.id


@dataclass
class Edit:
    call: Turn
    path: str


@dataclass
class Exchange:
    prompt: Turn | None
    """None where the agent went on by itself."""
    events: list[Run | Edit | Turn] = field(default_factory=list)
    """Its commands, its edits and the agent's messages, in order."""
    calls: list[Turn] = field(default_factory=list)
    steering: list[Turn] = field(default_factory=list)
    """What the person said while the agent was at work."""
    closing: Turn | None = None
    following: "Exchange | None" = None

    @property
    def runs(self) -> list[Run]:
        return [event for event in self.events if isinstance(event, Run)]

    @property
    def edits(self) -> list[Edit]:
        return [event for event in self.events if isinstance(event, Edit)]

    @cached_property
    def request(self) -> list[str]:
        """The sentences that the person typed."""
        return typed_sentences(self.prompt) if self.prompt else []

    @cached_property
    def report(self) -> list[Statement]:
        return read_statements(self.closing.text) if self.closing else []

    @cached_property
    def size(self) -> float:
        """How much work it was: about 1 for one edit, and 4 for a feature."""
        files = len({edit.path for edit in self.edits})
        return math.log2(1 + files + len(self.edits) / 4 + len(self.calls) / 20)

    @cached_property
    def complains(self) -> bool:
        """Whether the prompt says that something does not work, or shows its error."""
        text = self.prompt.text[:_PASTE_CHARS] if self.prompt else ""
        pastes = text.count("\n") > _LEAST_PASTED_LINES
        if error_lines(text) or (pastes and _FAULT.search(text)) or _BROKEN.search(text[:200]):
            return True
        judge = classifier("prompt_kinds").judge
        return any(judge(sentence)["complaint"] > _COMPLAINT for sentence in self.request[:2])

    @property
    def did_not_help(self) -> bool:
        """Whether the next prompt doubts it, or says that the fault is still there."""
        opening = "".join(self.following.request[:1]) if self.following else ""
        return opening.lower().startswith("are you sure") or bool(_STILL.search(opening))

    @property
    def answers(self) -> bool:
        """Whether its closing message only answers a question that interrupted the work."""
        asked = self.steering[-1] if self.steering else None
        since = [edit for edit in self.edits if asked and edit.call.id > asked.id]
        return bool(asked and asked.text.rstrip().endswith("?") and not since)

    @property
    def overturned(self) -> bool:
        """Whether the next prompt refuses its result, or finds fault with a small piece of work."""
        if not (after := self.following):
            return False
        refused = any(map(_REFUSES.search, after.request[:1]))
        return refused or (after.complains and self.size < _FEATURE)


def cut_exchanges(turns: Sequence[Turn]) -> list[Exchange]:
    turns = [turn for turn in turns if not turn.withdrawn and turn.author != "harness"]
    turns = list(_with_silent_results(turns))
    exchanges = [Exchange(None)]
    waiting: dict[str | None, Turn] = {}
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        current = exchanges[-1]
        if _is_prompt(turn) and current.prompt and current.calls and _is_mid_work(current, turn):
            current.steering.append(turn)
        elif _is_prompt(turn):
            exchanges.append(Exchange(turn))
        elif turn.form == "call":
            waiting[turn.call_id] = turn
            current.calls.append(turn)
        elif turn.form == "result":
            if (call := waiting.pop(turn.call_id, None)) and not turn.declined:
                current.events += _events(call, turn)
        elif turn.role == "assistant" or turn.form == "summary":
            current.events.append(turn)
            if turn.form == "message" and not (following and following.role == "tool"):
                current.closing = _fullest_report(current)
                exchanges.append(Exchange(None))
    exchanges = [e for e in exchanges if e.prompt or e.events or e.calls]
    for exchange, after in pairwise(exchanges):
        exchange.following = after
    return exchanges


def _with_silent_results(turns: Sequence[Turn]) -> Iterator[Turn]:
    """A command that passes may print nothing, and an empty result is not stored."""
    answered = {turn.call_id for turn in turns if turn.form == "result"}
    # A call that only a prompt follows was cut off, and one that nothing follows is still running.
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        yield turn
        went_on = following is not None and following.role != "user"
        if turn.form == "call" and turn.call_id not in answered and went_on and is_shell(turn.tool):
            yield replace(turn, form="result", text="")


def _is_prompt(turn: Turn) -> bool:
    """An answer to the agent's question names the tool that asked, and starts nothing new."""
    return turn.role == "user" and turn.form == "message" and not turn.tool


def _is_mid_work(exchange: Exchange, prompt: Turn) -> bool:
    return prompt.at - exchange.calls[-1].at < _INTERRUPTION_SECONDS


def _fullest_report(exchange: Exchange) -> Turn:
    """The last message, unless it is an afterthought to a far fuller one since the last edit."""
    since = takewhile(lambda event: not isinstance(event, Edit), reversed(exchange.events))
    last, *earlier = (e for e in since if isinstance(e, Turn) and e.form == "message")
    fuller = (
        m for m in earlier if len(m.text) > 3 * len(last.text) and re.search(r"\n *- ", m.text)
    )
    return next(fuller, last)


def _events(call: Turn, result: Turn) -> list[Run | Edit]:
    if paths := edited_paths(call.tool, call.text):
        return [] if result.failed else [Edit(call, path) for path in paths]
    steps = read_steps(call.text) if is_shell(call.tool) else []
    return [Run(call, result, steps)] if steps else []
