"""Choosing a cut: the lowest layer, and the most history, that fit."""

import re
from bisect import bisect_left
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson

from memoryd.gateway.manage.dialects import Dialect
from memoryd.gateway.manage.edits import Cut, Edits, instructions, last_prompt, opening_of, replay
from memoryd.gateway.routes import Json

# A cut loses the prompt cache, so it frees much: the next one is then far off.
TARGET_SHARE = 0.5
OPENING_SHARE = 0.15
# A client that adds a new instruction at every turn would at last leave room for nothing else.
INSTRUCTED_SHARE = 0.7
MOST_HISTORY_TOKENS = 16_000
# Code and JSON take more tokens than prose does. The upstream's own count corrects this.
BYTES_PER_TOKEN = 3.5
IMAGE_TOKENS = 1600
_ENCODED = re.compile(rb'(?:;base64,|"data":")[A-Za-z0-9+/=]{8000,}')


class Layer(NamedTuple):
    history_share: float
    distillations: int | None
    replaces_outputs: bool
    keeps_whole_turn: bool


LAYERS = {
    1: Layer(0.12, None, replaces_outputs=False, keeps_whole_turn=True),
    2: Layer(0.12, None, replaces_outputs=True, keeps_whole_turn=True),
    3: Layer(0.08, 5, replaces_outputs=True, keeps_whole_turn=False),
    4: Layer(0.05, 2, replaces_outputs=True, keeps_whole_turn=False),
}
LAST_LAYER = max(LAYERS)


def estimate_tokens(body: bytes) -> float:
    text, images = _ENCODED.subn(b"", body) if b"base64" in body else (body, 0)
    return len(text) / BYTES_PER_TOKEN + images * IMAGE_TOKENS


@dataclass(frozen=True)
class Planner:
    dialect: Dialect
    body: Json
    messages: list[Json]
    injections: dict[int, str]
    history: Callable[[int, int | None], Awaitable[str]]
    """From a budget and a number of distillations to the session's history."""
    notes: Callable[[list[str]], Awaitable[dict[str, str]]]

    async def plan(self, lowest: int, room: float) -> Cut | None:
        """None if there is nothing to cut, before the first reply."""
        dialect, messages = self.dialect, self.messages
        if not (starts := dialect.may_begin(messages)):
            return None
        # Tools and instructions are not cut, so shares are of what they leave.
        standing = instructions(dialect, messages)
        instructions_from, fixed = self._fixed(standing, room)
        free = max(room - fixed, room / 10)
        target = fixed + free * TARGET_SHARE
        said = [m for n, m in enumerate(opening_of(dialect, messages)) if n not in standing]
        opening = estimate_tokens(orjson.dumps(said))
        prompt = last_prompt(dialect, messages, len(messages)) or 0
        before_turn = [n for n in starts if n <= prompt] or starts[:1]
        old_calls = [call for m in messages[: starts[-1]] for call in dialect.results(m)]
        for number in range(lowest, LAST_LAYER + 1):
            layer = LAYERS[number]
            budget = int(min(free * layer.history_share, MOST_HISTORY_TOKENS))
            cut = Cut(
                layer=number,
                start=starts[-1],
                end=len(messages),
                history=await self.history(budget, layer.distillations),
                keeps_opening=opening <= free * OPENING_SHARE,
                longest=int(free * BYTES_PER_TOKEN),
                notes=await self.notes(old_calls) if layer.replaces_outputs else {},
                instructions_from=instructions_from,
            )
            choices = before_turn if layer.keeps_whole_turn else starts
            if number == LAST_LAYER:
                choices = [n for n in starts if n >= before_turn[-1]]
            if fitting := self._earliest(cut, choices, target):
                return fitting
        while self._size(cut) > target and cut.longest > BYTES_PER_TOKEN * 100:
            cut = replace(cut, longest=cut.longest * 2 // 3)
        return replace(cut, notes={})

    def _fixed(self, standing: dict[int, Json], room: float) -> tuple[int, float]:
        """From where later instructions are kept, and the size of all that no layer cuts."""
        first_reply = len(opening_of(self.dialect, self.messages))
        opening = [message for n, message in standing.items() if n < first_reply]
        size = estimate_tokens(orjson.dumps(self.body | {self.dialect.key: opening}))
        most = max(room * INSTRUCTED_SHARE, size + room / 10)
        for n in reversed([n for n in standing if n >= first_reply]):
            more = estimate_tokens(orjson.dumps(standing[n]))
            if size + more > most:
                return n + 1, size
            size += more
        return 0, size

    def _earliest(self, cut: Cut, starts: list[int], target: float) -> Cut | None:
        first = bisect_left(starts, True, key=lambda n: self._size(replace(cut, start=n)) <= target)
        if first == len(starts):
            return None
        kept = {call for m in self.messages[starts[first] :] for call in self.dialect.results(m)}
        notes = {call: note for call, note in cut.notes.items() if call in kept}
        return replace(cut, start=starts[first], notes=notes)

    def _size(self, cut: Cut) -> float:
        edited = replay(self.dialect, self.messages, Edits(self.injections, cut))
        return estimate_tokens(orjson.dumps(self.body | {self.dialect.key: edited}))
