"""Deciding each request's edits, storing them, and learning from the upstream's answers."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import orjson
import structlog
from cachetools import FIFOCache, LRUCache

from memoryd.gateway.capture import Capture, Usage
from memoryd.gateway.manage.dialects import DIALECTS, text_of
from memoryd.gateway.manage.edits import Edits, anchors, replay
from memoryd.gateway.manage.layers import LAST_LAYER, Planner, estimate_tokens
from memoryd.gateway.manage.saving import MOST_CONVERSATIONS, EditStore
from memoryd.gateway.routes import Json, ModelRequest
from memoryd.gateway.wire.requests import asks_for_compaction
from memoryd.service import gateway as service
from memoryd.service.gateway import Conversation
from memoryd.store.tables.gateway import StoredEdit
from memoryd.text.quoting import OPENING

# The share of the room at which to cut. The start of a user's turn is the better moment.
FULL_AT_A_PROMPT = 0.8
FULL_IN_A_LOOP = 0.92
MISSES_FOR_PRESSURE = 3
LEAST_CACHED_TOKENS = 4096
MOST_AWAITED = 64
# How long a cut lets its newest turns be stored, so that its history and notes can name them.
CAPTURE_SECONDS = 0.3

_TOO_LONG = re.compile(
    rb"(?:prompt|input|request)(?: is)?[ _]too[ _](?:long|large)"
    rb"|context[ _](?:length|window|limit|size)|too many tokens",
    re.IGNORECASE,
)
_UNBOUND_THINKING = b"bound to a different conversation"

log = structlog.get_logger()


class _Sent(NamedTuple):
    tokens: float  # As estimated.
    extends: bool  # An earlier request, so the cache should be hit.


@dataclass
class _Learnt:
    """What the upstream has shown of one conversation. Losing it loses no edit."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # By the history's length: a reply's usage may be read after the next request has gone.
    awaited: FIFOCache[int, _Sent] = field(default_factory=lambda: FIFOCache(MOST_AWAITED))
    scale: float = 1  # The true count of a request, over its estimate.
    refused: float = float("inf")  # The least estimate that was too long.
    has_sent: bool = False
    misses: int = 0

    def sending(self, call: ModelRequest, body: bytes, *, extends: bool) -> None:
        self.awaited[_length(call)] = _Sent(estimate_tokens(body), extends and self.has_sent)
        self.has_sent = True


def _length(call: ModelRequest) -> int:
    return len(call.body.get(DIALECTS[call.api].key) or [])


class _Request:
    """A call's messages, and the edits that apply to them."""

    def __init__(self, call: ModelRequest) -> None:
        self.call, self.dialect = call, DIALECTS[call.api]
        self.conversation = Conversation(call.project, call.agent, call.session)
        messages = call.body.get(self.dialect.key) or []
        self.messages: list[Json] = (
            [self.dialect.user(messages)] if isinstance(messages, str) else messages
        )
        # Then the history is on the server, where it can be added to but not cut.
        self.held = call.body.get("previous_response_id") or call.body.get("conversation")
        self.anchors = anchors(self.messages, str(self.held))
        self.edits = Edits({}, None)
        self.deletions = 0

    def new_prompt(self) -> int | None:
        """The length of the history up to the user's prompt, if no reply follows that yet."""
        if asks_for_compaction(self.messages):
            return None
        for n in reversed(range(len(self.messages))):
            if self.dialect.is_output(self.messages[n]) or self.dialect.results(self.messages[n]):
                break
            if self.dialect.is_prompt(self.messages[n]):
                return n + 1
        return None

    @property
    def edited(self) -> bool:
        return bool(self.edits.cut or any(self.edits.injections.values()))

    def encode(self) -> bytes:
        messages = replay(self.dialect, self.messages, self.edits)
        return orjson.dumps(self.call.body | {self.dialect.key: messages})


@contextmanager
def _optional(edit: str) -> Iterator[None]:
    """If a new edit fails, the earlier ones must still be replayed: thinking is bound to them."""
    try:
        yield
    except Exception as error:
        log.error("edit not made", edit=edit, error=type(error).__name__)


class Manager:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._edits = EditStore()
        self._learnt: LRUCache[tuple[str, str], _Learnt] = LRUCache(MOST_CONVERSATIONS)

    async def rewrite(self, call: ModelRequest) -> bytes | None:
        """The body to send, or None for the client's own."""
        learnt = self._about(call)
        try:
            async with learnt.lock:
                return await self._rewrite(await self._load(call), learnt)
        except Exception as error:  # The agent goes on, if without memory.
            log.error("request not managed", error=type(error).__name__)
            return None

    async def recover(self, call: ModelRequest, status: int, error_body: bytes) -> bytes | None:
        """A body to try once more, if a cut can cure the error."""
        unbound = _UNBOUND_THINKING in error_body
        if call.counting or not (unbound or status == 413 or _TOO_LONG.search(error_body)):
            return None
        learnt = self._about(call)
        try:
            async with learnt.lock:
                request = await self._load(call)
                layer = request.edits.cut.layer if request.edits.cut else 0
                if unbound:
                    log.warning("thinking dropped: it was bound to a history that has changed")
                else:
                    learnt.refused = min(learnt.refused, estimate_tokens(request.encode()))
                lowest = 1 if unbound else min(layer + 1, LAST_LAYER)
                return await self._cut(request, learnt, lowest)
        except Exception as error:
            log.error("request not managed", error=type(error).__name__)
            return None

    async def note_usage(self, call: ModelRequest, usage: Usage | None) -> None:
        learnt = self._about(call)
        sent = learnt.awaited.pop(_length(call), None)
        if usage is None or sent is None:
            return
        if usage.input_tokens > 1000:
            learnt.scale = min(max(usage.input_tokens / sent.tokens, 0.7), 3)
        if not sent.extends or usage.cached_tokens is None:
            return
        missed = usage.cached_tokens == 0 and usage.input_tokens > LEAST_CACHED_TOKENS
        learnt.misses = learnt.misses + 1 if missed else 0
        if learnt.misses == MISSES_FOR_PRESSURE:
            log.info("repeated cache misses: the session is consolidated sooner")
            await call.caller.run(
                service.put_under_pressure, Conversation(call.project, call.agent, call.session)
            )

    async def close(self) -> None:
        await self._edits.close()

    async def _rewrite(self, request: _Request, learnt: _Learnt) -> bytes | None:
        prompt = request.new_prompt()
        share = FULL_AT_A_PROMPT if prompt else FULL_IN_A_LOOP
        if request.edited and not learnt.has_sent:
            # A restart lost the true count, and a guess is no reason to lose the cache too.
            share = 1
        if prompt and prompt not in request.edits.injections:
            with _optional("injection"):
                await self._inject(request, prompt)
        body = request.encode()
        if not request.call.counting:
            learnt.sending(request.call, body, extends=True)
            full = self._room(request, learnt) * share
            cut = request.edits.cut
            # A request that is sent again gets the same edits, even if they left it large.
            if estimate_tokens(body) > full and not (cut and cut.end == len(request.messages)):
                with _optional("cut"):
                    body = await self._cut(request, learnt, lowest=1) or body
        return body if request.edited else None

    async def _load(self, call: ModelRequest) -> _Request:
        request = _Request(call)
        request.deletions = await call.caller.run(service.deletions)
        request.edits = await self._edits.load(
            call.caller, request.conversation, request.anchors, request.deletions
        )
        return request

    async def _inject(self, request: _Request, length: int) -> None:
        edits = request.edits
        prompt = text_of(request.messages[length - 1].get("content"))
        text = ""
        # A hook may have done this already.
        if not any(OPENING in text_of(m.get("content")) for m in request.messages[length - 1 :]):
            opens = not (edits.injections or edits.cut or request.held)
            start = edits.cut.start if edits.cut else 0
            seen = [added for at, added in edits.injections.items() if at > start]
            given = "\n".join([*seen, edits.cut.history if edits.cut else ""])
            text = await request.call.caller.run(
                service.memory_for, request.conversation, prompt, given, opens=opens
            )
        # Even nothing is stored, so that a retry is the same request.
        edit = StoredEdit("injection", length, request.anchors[length], text)
        await self._edits.save(request.call.caller, request.conversation, edit, request.deletions)
        request.edits = replace(edits, injections=edits.injections | {length: text})

    async def _cut(self, request: _Request, learnt: _Learnt, lowest: int) -> bytes | None:
        if request.held:
            return None
        with suppress(TimeoutError):  # The storing goes on.
            await asyncio.wait_for(self._capture.request(request.call), CAPTURE_SECONDS)
        run = request.call.caller.run
        planner = Planner(
            request.dialect,
            request.call.body,
            request.messages,
            request.edits.injections,
            lambda budget, most: run(service.history_for, request.conversation, budget, most),
            lambda call_ids: run(service.notes_for, request.conversation, call_ids),
        )
        if (cut := await planner.plan(lowest, self._room(request, learnt))) is None:
            return None
        edit = StoredEdit("cut", cut.end, request.anchors[cut.end], orjson.dumps(cut).decode())
        await self._edits.save(request.call.caller, request.conversation, edit, request.deletions)
        request.edits = replace(request.edits, cut=cut)
        body = request.encode()
        learnt.sending(request.call, body, extends=False)
        tokens = int(estimate_tokens(body))
        log.info("history cut", layer=cut.layer, kept=cut.end - cut.start, tokens=tokens)
        if cut.instructions_from:
            log.warning("older system messages left out: they would fill the window")
        return body

    def _room(self, request: _Request, learnt: _Learnt) -> float:
        """What the window leaves for the request, in estimated tokens."""
        window, body = request.call.caller.runtime.settings.gateway.window_tokens, request.call.body
        limits = (body.get(f"max_{kind}tokens") for kind in ("", "completion_", "output_"))
        reply = min(next(filter(None, limits), 0), window / 3)
        return float(min((window - reply) / learnt.scale, learnt.refused * 0.95))

    def _about(self, call: ModelRequest) -> _Learnt:
        return self._learnt.setdefault((call.agent, call.session), _Learnt())
