"""Cutting a session into exchanges: a request, the work on it, and the agent's closing message."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from memoryd.distill.classifier import classifier
from memoryd.distill.handoff.messages import Statement, read_statements
from memoryd.distill.handoff.shell import Step, read_steps
from memoryd.distill.learning.sentences import typed_sentences
from memoryd.distill.worklog.tools import edited_paths, failure_in, is_shell
from memoryd.schemas.records import Turn
from memoryd.text.failures import error_lines

_COMPLAINT = 0.5
_PASTE_CHARS = 8000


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
        if self.prompt and error_lines(self.prompt.text[:_PASTE_CHARS]):
            return True
        judge = classifier("prompt_kinds").judge
        return any(judge(sentence)["complaint"] > _COMPLAINT for sentence in self.request[:2])

    @property
    def rejected(self) -> bool:
        """Whether the person found its result wanting."""
        return bool(self.following and self.following.complains)


def cut_exchanges(turns: Sequence[Turn]) -> list[Exchange]:
    turns = [turn for turn in turns if not turn.withdrawn and turn.author != "harness"]
    exchanges = [Exchange(None)]
    waiting: dict[str | None, Turn] = {}
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        current = exchanges[-1]
        if _is_prompt(turn):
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
                current.closing = turn
                exchanges.append(Exchange(None))
    exchanges = [e for e in exchanges if e.prompt or e.events]
    for exchange, after in pairwise(exchanges):
        exchange.following = after
    return exchanges


def _is_prompt(turn: Turn) -> bool:
    """An answer to the agent's question names the tool that asked, and starts nothing new."""
    return turn.role == "user" and turn.form == "message" and not turn.tool


def _events(call: Turn, result: Turn) -> list[Run | Edit]:
    if paths := edited_paths(call.tool, call.text):
        return [] if result.failed else [Edit(call, path) for path in paths]
    steps = read_steps(call.text) if is_shell(call.tool) else []
    return [Run(call, result, steps)] if steps else []
