"""The dashboard's routes, and who may use them."""

import asyncio
from collections.abc import Callable
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from memoryd.dashboard.actions import ACTIONS
from memoryd.dashboard.pages import PAGES
from memoryd.dashboard.rendering import HEADERS, Page, Visit, link, render
from memoryd.dashboard.signin import INVITE, PREFIX, BrowserSession, SignIns, same_secret
from memoryd.schemas.errors import InvalidInputError, MemorydError, NotFoundError
from memoryd.service.grants import Admit
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller

COOKIE = "memoryd"
HOME = "overview"
MOST_FIELDS = 16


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
        response = _redirect(session.path + HOME)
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
        frame: Page = {"page": name, "form_secret": session.form_secret, "notice": None}
        fields: dict[str, str] = {}
        try:
            if http.method != "POST":
                fields = _fields(http.scope["query_string"])
                return await self._show(session, name, Visit(caller, fields), frame)
            fields = await asyncio.to_thread(_fields, await http.body())
            return await self._act(session, name, Visit(caller, fields), frame)
        except MemorydError as error:
            return _problem(str(error), error.status, frame, fields.get("text"))

    async def _show(
        self, session: BrowserSession, name: str, visit: Visit, frame: Page
    ) -> Response:
        if name not in PAGES:
            raise NotFoundError("there is no such page")
        values = await PAGES[name](visit)
        if name != "live":
            frame["notice"], session.notice = session.notice, None
        frame |= {"fields": visit.fields, "here": link(name, **visit.fields)}
        return await asyncio.to_thread(render, name, frame | values)

    async def _act(self, session: BrowserSession, name: str, visit: Visit, frame: Page) -> Response:
        # To SameSite, a page on another port of this machine is the same site.
        if not same_secret(visit.fields.get("form_secret", ""), session.form_secret):
            return _problem("this form did not come from the dashboard", 403, frame)
        if name == "leave":
            self._sign_ins.end(session)
            response = _redirect(PREFIX)
            response.delete_cookie(COOKIE, path=session.path)
            return response
        if name not in ACTIONS:
            raise NotFoundError("there is no such action")
        session.notice = await ACTIONS[name](visit)
        back = visit.fields.get("back", "")
        return _redirect(session.path + (back if back.partition("?")[0] in PAGES else HOME))


def _fields(encoded: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(encoded.decode(errors="replace"), max_num_fields=MOST_FIELDS))
    except ValueError:
        raise InvalidInputError(f"a form has at most {MOST_FIELDS} fields") from None


def _redirect(path: str) -> Response:
    return RedirectResponse(path, 303, HEADERS)


def _problem(message: str, status: int, frame: Page, unsaved: str | None = None) -> Response:
    return render("problem", frame | {"message": message, "unsaved": unsaved}, status)


async def _signed_out(_: Request) -> Response:
    return render("signed_out", {}, 401)
