"""The dashboard's routes, and who may use them."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import parse_qsl, unquote

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from memoryd.dashboard.actions import ACTIONS
from memoryd.dashboard.pages import FRAGMENTS, PAGES, POSTED
from memoryd.dashboard.rendering import HEADERS, Page, Visit, link, render
from memoryd.dashboard.signin import INVITE, PREFIX, BrowserSession, SignIns, same_secret
from memoryd.schemas import operations
from memoryd.schemas.errors import ForbiddenError, InvalidInputError, MemorydError, NotFoundError
from memoryd.schemas.records import GLOBAL_PROJECT
from memoryd.service.grants import Admit
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller
from memoryd.text.times import local_zone, read_zone

COOKIE = "memoryd"
ZONE_COOKIE = "zone"
HOME = "project"
MOST_FIELDS = 16
MOST_UNSAVED_BYTES = 256 * 1024


class Dashboard:
    def __init__(self, runtime: Runtime, admit: Admit, connected: Callable[[], list[str]]) -> None:
        self._connected = connected
        self._runtime = runtime
        self._admit = admit
        self._sign_ins = SignIns(runtime.clock)

    def routes(self) -> list[BaseRoute]:
        """The API's guard asks for a token at the first. The others check for themselves."""
        return [
            Route(INVITE.path, self._invite, methods=["POST"]),
            Route(f"{PREFIX}/enter", self._enter),
            Mount(f"{PREFIX}/static", StaticFiles(packages=[("memoryd.dashboard", "static")])),
            Route(PREFIX + "/{key}/{name:path}", self._serve, methods=["GET", "POST"]),
            Route(PREFIX + "/{rest:path}", _signed_out),
            Route(PREFIX, _signed_out),
        ]

    async def _invite(self, http: Request) -> Response:
        token = http.headers["authorization"].partition(" ")[2].strip()
        return JSONResponse(self._sign_ins.invite(token).model_dump(), headers=HEADERS)

    async def _enter(self, http: Request) -> Response:
        session = self._sign_ins.redeem(http.query_params.get("code", ""))
        if not (session and await self._admit(session.token)):
            return await _signed_out(http)
        response = _redirect(session.path)
        if "text/html" in http.headers.get("accept", ""):
            # A browser that comes from a file would not send a strict cookie after a redirect.
            response = render("entering", {"path": session.path})
        response.set_cookie(
            COOKIE,
            session.cookie,
            path=session.path,
            httponly=True,
            samesite="strict",
            secure=http.scope["scheme"] == "https",
        )
        return response

    async def _serve(self, http: Request) -> Response:
        session = self._sign_ins.find(http.path_params["key"], http.cookies.get(COOKIE, ""))
        if not (session and (grant := await self._admit(session.token))):
            return await _signed_out(http)
        caller = Caller(self._runtime, grant)
        name = http.path_params["name"] or HOME
        timezone = _timezone(http)
        frame: Page = {
            "page": name,
            "timezone": timezone or local_zone(),
            "zone": read_zone(timezone),
            "is_owner": not grant.limited,
            "form": {"form_secret": session.form_secret, "actions": session.actions},
            "can_write": not grant.read_only,
            "connected": None if grant.limited else self._connected,
            "fields": {},
            "back": None,
            "done": None,
            "project": None,
            "projects": [],
        }
        fields: dict[str, str] = {}
        try:
            if http.method != "POST":
                fields = _fields(http.scope["query_string"])
                return await self._show(session, name, Visit(caller, fields, timezone), frame)
            fields = await asyncio.to_thread(_fields, await http.body())
            # To SameSite, a page on another port of this machine is the same site.
            if not same_secret(fields.get("form_secret", ""), session.form_secret):
                raise ForbiddenError("this form did not come from the dashboard")
            answer = self._show if name in POSTED else self._act
            return await answer(session, name, Visit(caller, fields, timezone), frame)
        except MemorydError as error:
            frame["back"] = _own_page(fields.get("back"))
            return _problem(str(error), error.status, frame, fields.get("text"))

    async def _show(
        self, session: BrowserSession, name: str, visit: Visit, frame: Page
    ) -> Response:
        if name not in PAGES:
            raise NotFoundError("there is no such page")
        fields = visit.fields
        if name not in FRAGMENTS:
            frame["projects"] = names = await _projects(visit)
            frame["project"] = _as_listed(fields.get("project"), names)
            frame["done"], session.unsaid = session.unsaid, None
            visit = replace(visit, project=frame["project"])
        frame |= {
            "fields": fields,
            "here": HOME if name in POSTED else link(name, **fields),
            "back": _own_page(fields.get("back")),
        }
        try:
            values = await PAGES[name](visit)
        except NotFoundError:
            if not frame["done"]:
                raise
            session.unsaid = frame["done"]  # What was done has taken this page away.
            still_there = frame["project"] if frame["project"] in frame["projects"] else None
            return _redirect(session.path + link(HOME, project=still_there))
        return await asyncio.to_thread(render, name, frame | values)

    async def _act(self, session: BrowserSession, name: str, visit: Visit, frame: Page) -> Response:
        if name == "leave":
            self._sign_ins.end(session)
            response = _redirect(PREFIX)
            response.delete_cookie(COOKIE, path=session.path)
            return response
        if name not in ACTIONS:
            raise NotFoundError("there is no such action")
        if not frame["can_write"]:
            raise ForbiddenError("this token can only read")
        form = hash((name, *visit.fields.items()))
        async with session.acting:  # The second click of two gets the answer to the first.
            if session.last is None or session.last[0] != form:
                session.last = form, await ACTIONS[name](visit)
                session.actions += 1
            session.unsaid = done = session.last[1]
        return _redirect(session.path + (done.page or _own_page(visit.fields.get("back")) or HOME))


async def _projects(visit: Visit) -> list[str]:
    """Their names, the one last worked on first, and `global` last."""
    projects = (await visit.call(operations.PROJECTS)).projects
    projects.sort(key=lambda project: -project.last_at.timestamp() if project.last_at else 0)
    return sorted((project.name for project in projects), key=lambda name: name == GLOBAL_PROJECT)


def _as_listed(asked: str | None, names: list[str]) -> str | None:
    """The project that was asked for, in whatever capitals, or else the first."""
    if asked in names:
        return asked
    return next((name for name in names if not asked or name.lower() == asked.lower()), asked)


def _timezone(http: Request) -> str | None:
    """The one that the browser's script has named, if this machine knows it."""
    name = unquote(http.cookies.get(ZONE_COOKIE, ""))
    try:
        return name if name and read_zone(name) else None
    except InvalidInputError:
        return None


def _own_page(address: str | None) -> str | None:
    """A field may name where to go back to, but nothing outside the dashboard."""
    return address if address and address.partition("?")[0] in PAGES else None


def _fields(encoded: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(encoded.decode(errors="replace"), max_num_fields=MOST_FIELDS))
    except ValueError:
        raise InvalidInputError(f"a form has at most {MOST_FIELDS} fields") from None


def _redirect(path: str) -> Response:
    return RedirectResponse(path, 303, HEADERS)


def _problem(message: str, status: int, frame: Page, unsaved: str | None) -> Response:
    return render("problem", frame | {"message": message, "unsaved": unsaved}, status)


async def _signed_out(http: Request) -> Response:
    """Gives back what was typed into a form before the sign-in ended."""
    unsaved = None
    if 0 < int(http.headers.get("content-length", 0)) <= MOST_UNSAVED_BYTES:
        unsaved = _fields(await http.body()).get("text")
    return render("signed_out", {"unsaved": unsaved}, 401)
