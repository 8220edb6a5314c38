"""Storing the conversations that pass through. A failure here never fails a request."""

import asyncio
from collections import OrderedDict
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote
from weakref import WeakValueDictionary

import structlog

from memoryd.capture import projects
from memoryd.gateway.call import Api, Call, Json
from memoryd.gateway.sessions import Tree, name_session, stated_folder
from memoryd.gateway.side_requests import is_aside, side_reasons
from memoryd.gateway.wire import requests
from memoryd.gateway.wire.replies import Reply, Usage, read_reply
from memoryd.gateway.wire.turns import Said, read_entry
from memoryd.schemas.requests import AddTurns, NewTurn, ProjectRef
from memoryd.service import Service
from memoryd.service.grants import current_grant
from memoryd.store.sql import digest
from memoryd.store.tables.gateway import Marked

__all__ = ["Capture", "Usage"]

ROUTE = DEFAULT_PROJECT = "gateway"
SESSIONS_KEPT = 16
BATCH = 200
# A shorter reply, such as "Done.", could belong to any conversation.
TELLING_LENGTH = 60
TELLING_ID_LENGTH = 16
RECENT_ENTRIES = 8
REPLY_PATIENCE_SECONDS = 2

log = structlog.get_logger()


@dataclass
class _Session:
    """What spares work on a session's next request. The store has all that is needed."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    tree: Tree | None = None
    entries: list[Json] = field(default_factory=list)
    turns: list[list[Said]] = field(default_factory=list)

    def read(self, call: Call) -> list[Said]:
        entries = requests.entries(call.api, call.body)
        self.turns = [
            self.turns[n]
            if n < len(self.entries) and self.entries[n] == entry
            else read_entry(call.api, entry, call.agent)
            for n, entry in enumerate(entries)
        ]
        self.entries = entries
        return [said for turns in self.turns for said in turns]


class Capture:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._project_at = lru_cache(256)(projects.identify)
        self._sessions: WeakValueDictionary[object, _Session] = WeakValueDictionary()
        self._recent: OrderedDict[object, _Session] = OrderedDict()
        self._storing: set[asyncio.Task[Usage | None]] = set()

    async def identify(
        self, api: Api, headers: Mapping[str, str], body: Json, *, counting: bool
    ) -> Call | None:
        """The request as part of a conversation, or None if it is to pass untouched."""
        with _logging_failure():
            headers = {name.lower(): value for name, value in headers.items()}
            history = requests.entries(api, body)
            if reasons := side_reasons(headers, body, history):
                log.info("side request", api=api, reasons=reasons)
                self._service.side_requests[", ".join(reasons)] += 1
                return None
            system = requests.system_prompt(body, history)
            agent, session, parent = name_session(headers, body, system)
            project: ProjectRef = (named := headers.get("x-memoryd-project", "").strip())
            if not named or named.startswith("file://"):
                folder = unquote(named.removeprefix("file://")) or stated_folder(system, history)
                project = self._project_of(folder) if folder else DEFAULT_PROJECT
            if not session:
                project, session = await self._by_history(api, body, project, agent)
            elif previous := requests.previous_response(body):
                await self._await_mark(_response_mark(previous))
            aside = is_aside(headers, history)
            return Call(api, body, project, agent, session, parent, counting, aside=aside)
        return None

    async def check(self, call: Call) -> None:
        """Raise if the caller's token may not store this call."""
        for session in filter(None, (call.session, call.parent)):
            await self._service.check_session(call.project, call.agent, session)

    async def request(self, call: Call) -> None:
        """Return once the request's turns are stored."""
        await self._to_the_end(self._store(call, None))

    async def reply(self, call: Call, body: bytes, content_type: str) -> Usage | None:
        return await self._to_the_end(self._read_and_store(call, body, content_type))

    async def close(self) -> None:
        await asyncio.gather(*self._storing, return_exceptions=True)

    def _project_of(self, folder: str) -> ProjectRef:
        if current_grant().limited:  # It may not have this machine's files read.
            return projects.identify_elsewhere(folder, None)
        return self._project_at(folder)

    async def _by_history(
        self, api: Api, body: Json, project: ProjectRef, agent: str
    ) -> tuple[ProjectRef, str]:
        """A session is named after its opening, and found by its replies once that is cut off."""
        history = requests.entries(api, body)
        if previous := requests.previous_response(body):
            mark = _response_mark(previous)
            found = await self._await_mark(mark)
            return (found.project, found.session) if found else (project, _name(mark))
        opening = requests.opening(history)
        first = next((s.print for e in history for s in read_entry(api, e, agent)), 0)
        name = _name(digest(f"{project} {first}"))
        if len(opening) == len(history) or (project, agent, name) in self._recent:
            return project, name
        recent = [s for e in history[-RECENT_ENTRIES:] for s in read_entry(api, e, agent)]
        marks = [digest(name), *_reply_marks(project, recent[::-1])]
        found = await self._service.marked(marks)
        return project, found.session if found else name

    async def _await_mark(self, mark: int) -> Marked | None:
        """A client may name a response before it is stored."""
        with suppress(TimeoutError):
            async with asyncio.timeout(REPLY_PATIENCE_SECONDS):
                while not (found := await self._service.marked([mark])) and self._storing:
                    await asyncio.wait(self._storing)
                if found:
                    return found
        return await self._service.marked([mark])

    async def _to_the_end(self, job: Coroutine[None, None, Usage | None]) -> Usage | None:
        """In a task of its own, so that a client that hangs up cannot stop it half way."""
        task = asyncio.create_task(job)
        self._storing.add(task)
        task.add_done_callback(self._storing.discard)
        return await asyncio.shield(task)

    async def _read_and_store(self, call: Call, body: bytes, content_type: str) -> Usage | None:
        with _logging_failure():
            reply = await asyncio.to_thread(read_reply, call.api, body, content_type)
            await self._store(call, reply)
            return reply.usage
        return None

    async def _store(self, call: Call, reply: Reply | None) -> None:
        if call.counting:
            return
        with _logging_failure():
            session = self._session(call)
            async with session.lock:
                # Until this succeeds, only the store knows which turns it has.
                tree, session.tree = session.tree, None
                if tree is None:
                    place = (call.project, call.agent, call.session)
                    tree = Tree(await self._service.delivered(*place, ROUTE))
                history = await asyncio.to_thread(session.read, call)
                await self._extend(call, tree, history, reply)
                session.tree = tree

    async def _extend(
        self, call: Call, tree: Tree, history: list[Said], reply: Reply | None
    ) -> None:
        answer: list[Said] = []
        if call.aside:
            history = history[:-1] if history and history[-1].turn.role == "user" else history
        elif reply:
            answer = [s for e in reply.entries for s in read_entry(call.api, e, call.agent)]
        root = 0
        if previous := requests.previous_response(call.body):
            found = await self._service.marked([_response_mark(previous)])
            root = found.node if found else _response_mark(previous)
        new, last = await asyncio.to_thread(tree.follow, root, history, answer)
        tools = {s.turn.call_id: s.turn.tool for s in history if s.turn.form == "call"}
        turns = [_placed(call, said.turn, place.source_id, tools) for place, said in new]
        for start in range(0, len(turns), BATCH):
            await self._service.add_turns(AddTurns(turns=turns[start : start + BATCH]))
        tree.add(place for place, _ in new)

        marks = []
        if call.session.startswith(f"{ROUTE}-") and new:
            marks = [digest(call.session), *_reply_marks(call.project, [s for _, s in new])]
        if reply and reply.id and call.api == "responses" and call.body.get("store") is not False:
            marks.append(_response_mark(reply.id))
        if marks:
            await self._service.mark(call.project, call.agent, call.session, marks, last)

    def _session(self, call: Call) -> _Session:
        key = (call.project, call.agent, call.session)
        session = self._recent[key] = self._sessions.setdefault(key, _Session())
        self._recent.move_to_end(key)
        if len(self._recent) > SESSIONS_KEPT:
            self._recent.popitem(last=False)
        return session


def _placed(
    call: Call, turn: NewTurn, source_id: str, tools: Mapping[str | None, str | None]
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
    }
    if call.parent and turn.role == "user":
        fields |= {"role": "assistant", "speaker": "parent agent"}
    return NewTurn(**fields)


def _name(mark: int) -> str:
    return f"{ROUTE}-{mark % 2**64:016x}"


def _response_mark(response_id: str) -> int:
    return digest(f"response {response_id}")


def _reply_marks(project: ProjectRef, turns: list[Said]) -> list[int]:
    return [digest(f"{project} {said.print}") for said in turns if _is_telling(said)]


def _is_telling(said: Said) -> bool:
    if call_id := said.turn.call_id:
        return said.by_model and len(call_id) >= TELLING_ID_LENGTH
    return said.by_model and len(said.turn.text) >= TELLING_LENGTH


@contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.error("capture failed", route=ROUTE, error=type(error).__name__)
