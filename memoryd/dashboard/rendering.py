"""One request of a signed-in browser, and the rendering of the page that answers it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from memoryd.agents import CONNECTABLE
from memoryd.client.connection import Connection
from memoryd.dashboard.wording import FILTERS
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.service.validation import validate

# A template's values.
Page = dict[str, Any]

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With `no-referrer`, a browser would also blank the Origin of our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Visit:
    connection: Connection
    fields: Mapping[str, str]
    """Those of the query or the form that are not empty."""
    project: str | None = None
    """The one that the fields name, or else the one last worked on."""

    async def call(
        self, operation: Operation[RequestT, ReplyT], *names: str, **values: object
    ) -> ReplyT:
        """Call the service with the fields that are named, over the defaults in `values`."""
        given = {name: self.fields[name] for name in names if name in self.fields}
        return await self.connection.call(operation, validate(operation.request, values | given))


class Done(NamedTuple):
    """What an action did, for the next page to say."""

    notice: str
    page: str | None = None
    """Where to go, if the page that the form was on is gone."""
    undo: tuple[str, str] | None = None
    """The action that takes it back, and the id to give that."""


def link(page: str, /, **fields: object) -> str:
    """Relative, so that it stays under the session's path."""
    query = urlencode({name: value for name, value in fields.items() if value})
    return f"{page}?{query}" if query else page


_templates = Environment(
    loader=PackageLoader("memoryd.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["link"] = link
_templates.globals["connectable"] = CONNECTABLE
_templates.filters |= FILTERS


def render(template: str, values: Page, status: int = 200) -> HTMLResponse:
    html = _templates.get_template(f"{template}.html").render(values)
    return HTMLResponse(html, status, HEADERS)
