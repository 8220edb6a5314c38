"""Cutting a session into exchanges: a prompt, the work on it, and the agent's closing message."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

from memoryd.reading.calls import Call, PlanStep, read_call
from memoryd.reading.outputs import Commit, commit_in, errors_in, is_unfinished
from memoryd.reading.paths import common_root, is_outside, relative_to
from memoryd.reading.statements import Statement, read_statements
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.records import Author, Turn
from memoryd.text.failures import clip

_INTERRUPTION_SECONDS = 1800
_RESULT_CHARS = 8000
_OTHER_SENDERS = ("parent agent", *get_args(Author))


@dataclass
class Message:
    """What the person or the agent said, or the agent's own summary of its context."""

    turn: Turn

    @cached_property
    def statements(self) -> list[Statement]:
        """Of a person's message, only the sentences that they typed."""
        if self.turn.role == "user":
            return [Statement(sentence, "text") for sentence in typed_sentences(self.turn)]
        return read_statements(self.turn.text)

    @property
    def typed(self) -> str:
        """The person's own words."""
        return " ".join(s.text for s in self.statements) if self.turn.role == "user" else ""


@dataclass
class Action:
    """A tool call, and its result if it had one."""

    call: Call
    result: Turn | None = None

    @property
    def turn(self) -> Turn:
        return self.result or self.call.turn

    @property
    def turns(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys([self.call.turn.id, self.turn.id]))

    @property
    def is_edit(self) -> bool:
        """Whether it changed files."""
        return self.call.edits and not (
            self.result and (self.result.failed or self.result.declined)
        )

    @property
    def is_run(self) -> bool:
        """Whether it is a shell command that ran to its end."""
        ended = self.result and not (self.result.declined or is_unfinished(self.result.text))
        return bool(self.call.steps and ended)

    @cached_property
    def errors(self) -> list[str]:
        """The main one first. What a command only read is not its error, unless it failed."""
        if self.result is None or self.result.declined:
            return []
        acted = self.call.acting or self.call.kind == "process"
        return errors_in(self.result) if acted or self.result.failed else []

    @property
    def error(self) -> str:
        return self.errors[0] if self.errors else ""

    @property
    def passed(self) -> bool:
        return self.is_run and not (self.turn.failed or self.errors)

    @cached_property
    def commit(self) -> Commit | None:
        return commit_in(self.result.text) if self.result and self.call.acting else None


Event = Message | Action


@dataclass
class Exchange:
    prompt: Message | None
    """None where the agent went on by itself. It may be a script's or another agent's."""
    events: list[Event] = field(default_factory=list)
    """The agent's calls and messages, and what the person said meanwhile, in order."""
    closing: Message | None = None

    def __iter__(self) -> Iterator[Event]:
        """The prompt, and then the events."""
        return filter(None, (self.prompt, *self.events))

    @cached_property
    def actions(self) -> list[Action]:
        return [event for event in self.events if isinstance(event, Action)]

    @cached_property
    def runs(self) -> list[Action]:
        return [action for action in self.actions if action.is_run]

    @cached_property
    def edits(self) -> list[Action]:
        return [action for action in self.actions if action.is_edit]

    @cached_property
    def messages(self) -> list[Message]:
        """The prompt first."""
        return [event for event in self if isinstance(event, Message)]


@dataclass
class Reading:
    """A run of one session's turns."""

    exchanges: list[Exchange]
    folder: str | None = None
    """Where the session began, if its transcript says."""

    @cached_property
    def events(self) -> list[Event]:
        return [event for exchange in self.exchanges for event in exchange]

    @cached_property
    def actions(self) -> list[Action]:
        return [action for exchange in self.exchanges for action in exchange.actions]

    @cached_property
    def runs(self) -> list[Action]:
        return [action for action in self.actions if action.is_run]

    @cached_property
    def edits(self) -> list[Action]:
        return [action for action in self.actions if action.is_edit]

    @cached_property
    def root(self) -> str | None:
        """The session's folder, or else the one in which it did nearly all of its work."""
        calls = [action.call for action in self.actions]
        files = [path for call in calls for path in call.paths]
        files += [call.subject for call in calls if call.kind == "read"]
        folders = [relative_to(None, file).rpartition("/")[0] for file in files]
        return self.folder or common_root([*folders, *(s.folder for c in calls for s in c.steps)])

    def relative(self, path: str) -> str:
        return relative_to(self.root, path)

    def files(self, edit: Action) -> list[str]:
        """The project's files that an edit changed, from the project's folder."""
        paths = map(self.relative, edit.call.paths)
        return [path for path in paths if not is_outside(path, self.root)]

    @cached_property
    def plan(self) -> list[tuple[PlanStep, Action]]:
        """The steps of the agent's plan as it stood at the end, each with its last change."""
        steps: dict[str, tuple[PlanStep, Action]] = {}
        for action in (action for action in self.actions if action.call.plan):
            if action.call.kind == "plan":
                steps = {}
            for step in action.call.plan:
                key = step.id or str(len(steps) + 1)  # New steps are numbered from 1.
                if key in steps and not step.text:
                    steps[key] = step._replace(text=steps[key][0].text), action
                elif step.text:
                    steps[key] = step, action
        return list(steps.values())

    @property
    def steps_left(self) -> list[tuple[PlanStep, Action]]:
        return [(step, action) for step, action in self.plan if not step.finished]


def read_session(turns: Sequence[Turn], folder: str | None = None) -> Reading:
    events = list(_events([t for t in turns if not t.withdrawn and t.author != "harness"]))
    exchanges = [Exchange(None)]
    for event, following in zip(events, [*events[1:], None], strict=False):
        current = exchanges[-1]
        if isinstance(event, Message) and _is_prompt(event.turn) and not _steers(current, event):
            exchanges.append(Exchange(event))
            continue
        current.events.append(event)
        if isinstance(event, Message) and _is_reply(event.turn) and _is_pause(following):
            current.closing = event
            exchanges.append(Exchange(None))
    return Reading([each for each in exchanges if each.prompt or each.events], folder)


def clipped(turn: Turn) -> Turn:
    """A turn without the middle of a long result, which no reading needs."""
    long = turn.form == "result" and len(turn.text) > _RESULT_CHARS
    return replace(turn, text=clip(turn.text, _RESULT_CHARS)) if long else turn


def is_relayed(turn: Turn) -> bool:
    """Whether it is a prompt that no person typed."""
    return turn.role != "tool" and (turn.speaker in _OTHER_SENDERS or turn.author != _own(turn))


def _own(turn: Turn) -> Author:
    return "person" if turn.role == "user" else "agent"


def _events(turns: Sequence[Turn]) -> Iterator[Event]:
    """An action is yielded at its call, and given its result when that comes."""
    waiting: dict[str | None, Action] = {}
    forms = Counter(turn.form for turn in turns)
    # A command that passes may print nothing, and an empty result is not stored. But some
    # histories record no results at all.
    silent_passes = forms["result"] or forms["call"] == 1
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        if turn.form == "call":
            waiting[turn.call_id] = action = Action(read_call(turn))
            if silent_passes and action.call.steps and following and following.role != "user":
                action.result = replace(turn, form="result", text="")
            yield action
        elif turn.form != "result":
            yield Message(turn)
        elif turn.call_id in waiting:
            waiting.pop(turn.call_id).result = turn
        else:  # Its call was not recorded, or came before these turns.
            yield Action(Call(turn, None), turn)


def _is_prompt(turn: Turn) -> bool:
    """An answer to the agent's question names the tool that asked, and starts nothing new."""
    return turn.form == "message" and not turn.tool and (turn.role == "user" or is_relayed(turn))


def _is_reply(turn: Turn) -> bool:
    return turn.role == "assistant" and turn.form == "message" and not is_relayed(turn)


def _is_pause(following: Event | None) -> bool:
    return following is None or (isinstance(following, Message) and _is_prompt(following.turn))


def _steers(exchange: Exchange, prompt: Message) -> bool:
    """Whether a prompt came while the agent was at work."""
    last = exchange.events[-1] if exchange.prompt and exchange.events else None
    return isinstance(last, Action) and prompt.turn.at - last.turn.at < _INTERRUPTION_SECONDS
