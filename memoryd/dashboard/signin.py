"""Signing a browser in: a token buys a one-time code, and the code buys a cookie."""

import asyncio
import hmac
import secrets
from dataclasses import dataclass, field
from functools import partial

from cachetools import FIFOCache

from memoryd.dashboard.rendering import Done
from memoryd.schemas.operations import Operation
from memoryd.schemas.records import DAY, Clock
from memoryd.schemas.replies import Reply
from memoryd.schemas.requests import Request

PREFIX = "/ui"
CODE_SECONDS = 60
SESSION_SECONDS = 7 * DAY
# Of codes, and of sessions. The oldest makes room.
MOST_KEPT = 64

_secret = partial(secrets.token_urlsafe, 32)


class Invite(Request):
    pass


class Invitation(Reply):
    path: str
    """Signs in the first browser to open it."""


# Not among the service's operations: without a daemon there is nothing to sign in to.
INVITE = Operation("invite", "/api/ui/code", Invite, Invitation, writes=False)


@dataclass
class BrowserSession:
    token: str = field(repr=False)
    """The token that asked for its code, whose rights it has."""
    expires: float
    key: str = field(default_factory=partial(secrets.token_urlsafe, 12))
    cookie: str = field(default_factory=_secret, repr=False)
    form_secret: str = field(default_factory=_secret, repr=False)
    acting: asyncio.Lock = field(default_factory=asyncio.Lock)
    actions: int = 0
    """How many it has done. Each form carries this, so a form sent twice differs from a new one."""
    last: tuple[int, Done] | None = None
    """A hash of the last form that was acted on, and what came of it."""
    unsaid: Done | None = None

    @property
    def path(self) -> str:
        """Browsers send a cookie to every port of a host, so its path must be unguessable."""
        return f"{PREFIX}/{self.key}/"


class SignIns:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_code: FIFOCache[str, BrowserSession] = FIFOCache(MOST_KEPT)
        self._by_key: FIFOCache[str, BrowserSession] = FIFOCache(MOST_KEPT)

    def invite(self, token: str) -> Invitation:
        code = _secret()
        self._by_code[code] = BrowserSession(token, self._clock() + CODE_SECONDS)
        return Invitation(path=f"{PREFIX}/enter?code={code}")

    def redeem(self, code: str) -> BrowserSession | None:
        session = self._by_code.pop(code, None)
        if not (session and self._is_live(session)):
            return None
        session.expires = self._clock() + SESSION_SECONDS
        self._by_key[session.key] = session
        return session

    def find(self, key: str, cookie: str) -> BrowserSession | None:
        session = self._by_key.get(key)
        if session and same_secret(cookie, session.cookie) and self._is_live(session):
            return session
        return None

    def end(self, session: BrowserSession) -> None:
        self._by_key.pop(session.key, None)

    def _is_live(self, session: BrowserSession) -> bool:
        return self._clock() < session.expires


def is_dashboard(path: str) -> bool:
    return f"{path}/".startswith(f"{PREFIX}/")


def same_secret(offered: str, known: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), known.encode())
