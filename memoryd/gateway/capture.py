"""Storing the conversations that pass through. A failure here never fails a request."""

import asyncio
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote
from weakref import WeakValueDictionary

import structlog
from cachetools import LRUCache

from memoryd.capture import projects
from memoryd.gateway.routes import Api, Json, ModelRequest
from memoryd.gateway.sessions import Tree, is_aside, name_session, side_reasons, stated_folder
from memoryd.gateway.wire import requests
from memoryd.gateway.wire.replies import Reply, Usage, read_reply
from memoryd.gateway.wire.turns import Said, read_entry
from memoryd.schemas import operations
from memoryd.schemas.requests import AddTurns, NewTurn, ProjectRef
from memoryd.service import gateway as service
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller
from memoryd.store.sql import digest

__all__ = ["Capture", "Usage"]

ROUTE = DEFAULT_PROJECT = "gateway"
STORING = "gateway capture"
READING = "gateway reply"
SESSIONS_KEPT = 16
BATCH = 200
# A shorter reply, such as "Done.", could belong to any conversation.
DISTINCTIVE_LENGTH = 60
DISTINCTIVE_ID_LENGTH = 16
RECENT_ENTRIES = 8
REPLY_WAIT_SECONDS = 2

log = structlog.get_logger()


@dataclass
class _Session:
    """A cache of a session's parsed history, so that its next request parses only what is new."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    tree: Tree | None = None
    entries: list[Json] = field(default_factory=list)
    turns: list[list[Said]] = field(default_factory=list)

    def read(self, call: ModelRequest) -> list[Said]:
        entries = requests.entries(call.api, call.body)
        self.turns = [
            self.turns[n]
            if n < len(self.entries) and self.entries[n] == entry
            else read_entry(call.api, entry, call.agent)
            for n, entry in enumerate(entries)
        ]
        self.entries = entries
        return [said for turns in self.turns for said in turns]


@dataclass(frozen=True)
class _Unstored:
    """A response that a client may name while it still waits for the store's writer."""

    call: ModelRequest
    stored: asyncio.Event = field(default_factory=asyncio.Event)


class Capture:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._project_at = lru_cache(256)(projects.identify)
        self._sessions: WeakValueDictionary[object, _Session] = WeakValueDictionary()
        self._recent: LRUCache[object, _Session] = LRUCache(SESSIONS_KEPT)
        self._unstored: dict[object, _Unstored] = {}

    async def identify(
        self, caller: Caller, api: Api, headers: Mapping[str, str], body: Json, *, counting: bool
    ) -> ModelRequest | None:
        """The request as part of a conversation, or None if it is to pass untouched."""
        with _logging_failure():
            headers = {name.lower(): value for name, value in headers.items()}
            history = requests.entries(api, body)
            if reasons := side_reasons(headers, body, history):
                log.info("side request", api=api, reasons=reasons)
                self._runtime.side_requests[", ".join(reasons)] += 1
                return None
            system = requests.system_prompt(body, history)
            agent, session, parent = name_session(headers, body, system)
            project: ProjectRef = (named := headers.get("x-memoryd-project", "").strip())
            if not named or named.startswith("file://"):
                folder = unquote(named.removeprefix("file://")) or stated_folder(system, history)
                project = self._project_of(caller.grant, folder) if folder else DEFAULT_PROJECT
            if not session:
                project, session = await self._by_history(caller, api, body, project, agent)
            aside = is_aside(headers, history)
            return ModelRequest(
                caller, api, body, project, agent, session, parent, counting, aside=aside
            )
        return None

    async def check(self, call: ModelRequest) -> None:
        """Raise if the caller's token may not store this call."""
        for session in filter(None, (call.session, call.parent)):
            await call.caller.run(service.check_session, call.project, call.agent, session)

    async def request(self, call: ModelRequest) -> None:
        """Return once the request's turns are stored."""
        await self._shielded(self._store_request(call))

    async def reply(self, call: ModelRequest, body: bytes, content_type: str) -> Usage | None:
        return await self._shielded(self._read_and_store(call, body, content_type))

    async def close(self) -> None:
        await asyncio.gather(*self._runtime.tasks.running(STORING), return_exceptions=True)

    def _project_of(self, grant: Grant, folder: str) -> ProjectRef:
        if grant.limited:  # It may not have this machine's files read.
            return projects.identify_elsewhere(folder, None)
        return self._project_at(folder)

    async def _by_history(
        self, caller: Caller, api: Api, body: Json, project: ProjectRef, agent: str
    ) -> tuple[ProjectRef, str]:
        """A session is named after its opening, and found by its replies once that is cut off."""
        history = requests.entries(api, body)
        if previous := requests.previous_response(body):
            if unstored := await self._unstored_before(caller, body):
                return unstored.call.project, unstored.call.session
            mark = _response_mark(previous)
            found = await caller.run(service.marked, [mark])
            return (found.project, found.session) if found else (project, _name(mark))
        opening = requests.opening(history)
        first = next((s.print for e in history for s in read_entry(api, e, agent)), 0)
        name = _name(digest(f"{project} {first}"))
        if len(opening) == len(history) or (project, agent, name) in self._recent:
            return project, name
        recent = [s for e in history[-RECENT_ENTRIES:] for s in read_entry(api, e, agent)]
        marks = [digest(name), *_reply_marks(project, recent[::-1])]
        found = await caller.run(service.marked, marks)
        return project, found.session if found else name

    async def _unstored_before(self, caller: Caller, body: Json) -> _Unstored | None:
        """The response that a request continues, unless that is in the store or unknown."""
        if not (previous := requests.previous_response(body)):
            return None
        if reading := self._runtime.tasks.running(READING):
            await asyncio.wait(reading, timeout=REPLY_WAIT_SECONDS)
        return self._unstored.get((caller.grant.projects, previous))

    async def _shielded(self, job: Coroutine[None, None, Usage | None]) -> Usage | None:
        """In a task of its own, so that a client that hangs up cannot stop it half way."""
        return await asyncio.shield(self._runtime.tasks.spawn(STORING, job))

    async def _store_request(self, call: ModelRequest) -> None:
        await self._store(call, None, await self._unstored_before(call.caller, call.body))

    async def _read_and_store(
        self, call: ModelRequest, body: bytes, content_type: str
    ) -> Usage | None:
        before = await self._unstored_before(call.caller, call.body)
        unstored, grant = _Unstored(call), call.caller.grant.projects

        async def read() -> Reply:
            reply = await asyncio.to_thread(read_reply, call.api, body, content_type)
            self._unstored[grant, reply.id] = unstored
            return reply

        with _logging_failure():
            reply = await self._runtime.tasks.spawn(READING, read())
            try:
                await self._store(call, reply, before)
            finally:
                unstored.stored.set()
                self._unstored.pop((grant, reply.id), None)
            return reply.usage
        return None

    async def _store(
        self, call: ModelRequest, reply: Reply | None, before: _Unstored | None
    ) -> None:
        if call.counting:
            return
        if before:
            await before.stored.wait()
        with _logging_failure():
            session = self._session(call)
            async with session.lock:
                # Until this succeeds, only the store knows which turns it has.
                tree, session.tree = session.tree, None
                if tree is None:
                    place = (call.project, call.agent, call.session)
                    tree = Tree(await call.caller.run(service.delivered, *place, ROUTE))
                history = await asyncio.to_thread(session.read, call)
                await self._extend(call, tree, history, reply)
                session.tree = tree

    async def _extend(
        self, call: ModelRequest, tree: Tree, history: list[Said], reply: Reply | None
    ) -> None:
        answer: list[Said] = []
        if call.aside:
            history = history[:-1] if history and history[-1].turn.role == "user" else history
        elif reply:
            answer = [s for e in reply.entries for s in read_entry(call.api, e, call.agent)]
        root = 0
        if previous := requests.previous_response(call.body):
            found = await call.caller.run(service.marked, [_response_mark(previous)])
            root = found.node if found else _response_mark(previous)
        new, last = await asyncio.to_thread(tree.follow, root, history, answer)
        tools = {s.turn.call_id: s.turn.tool for s in history if s.turn.form == "call"}
        turns = [_placed(call, said.turn, place.source_id, tools) for place, said in new]
        for start in range(0, len(turns), BATCH):
            await call.caller.call(
                operations.ADD_TURNS, AddTurns(turns=turns[start : start + BATCH])
            )
        tree.add(place for place, _ in new)

        marks = []
        if call.session.startswith(f"{ROUTE}-") and new:
            marks = [digest(call.session), *_reply_marks(call.project, [s for _, s in new])]
        if reply and reply.id and requests.is_stored(call.api, call.body):
            marks.append(_response_mark(reply.id))
        if marks:
            await call.caller.run(service.mark, call.project, call.agent, call.session, marks, last)

    def _session(self, call: ModelRequest) -> _Session:
        key = (call.project, call.agent, call.session)
        session = self._recent[key] = self._sessions.setdefault(key, _Session())
        return session


def _placed(
    call: ModelRequest, turn: NewTurn, source_id: str, tools: Mapping[str | None, str | None]
) -> NewTurn:
    fields = dict(turn) | {
        "project": call.project,
        "agent": call.agent or None,
        "session": call.session,
        "parent": call.parent,
        "source_id": source_id,
        "tool": turn.tool or (tools.get(turn.call_id) if turn.call_id else None),
        "route": ROUTE,
        "file": None,
        # The gateway's ids come from the text, so two sessions that open alike share them.
        "portable_id": False,
        "former_id": None,
    }
    if call.parent and turn.role == "user":
        fields |= {"role": "assistant", "speaker": "parent agent"}
    return NewTurn(**fields)


def _name(mark: int) -> str:
    return f"{ROUTE}-{mark % 2**64:016x}"


def _response_mark(response_id: str) -> int:
    return digest(f"response {response_id}")


def _reply_marks(project: ProjectRef, turns: list[Said]) -> list[int]:
    return [digest(f"{project} {said.print}") for said in turns if _is_distinctive(said)]


def _is_distinctive(said: Said) -> bool:
    if call_id := said.turn.call_id:
        return said.by_model and len(call_id) >= DISTINCTIVE_ID_LENGTH
    return said.by_model and len(said.turn.text) >= DISTINCTIVE_LENGTH


@contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.error("capture failed", route=ROUTE, error=type(error).__name__)
