"""One request of a signed-in browser, and the rendering of the page that answers it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.responses import HTMLResponse

from memoryd.agents import AGENTS, CONNECTABLE
from memoryd.client.connection import Connection
from memoryd.dashboard import marking, wording
from memoryd.schemas import operations
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.schemas.replies import MemoryView
from memoryd.service.validation import validate
from memoryd.text.marks import user_word

# A template's values.
Page = dict[str, Any]

MOST_IDS = 1000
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
    timezone: str | None = None
    """The browser's, once its script has named it."""
    project: str | None = None
    """The one that the fields name, or else the one last worked on."""

    async def call(
        self, operation: Operation[RequestT, ReplyT], *names: str, **values: object
    ) -> ReplyT:
        """Call the service with the fields that are named, over the defaults in `values`."""
        given = {name: self.fields[name] for name in names if name in self.fields}
        return await self.connection.call(operation, validate(operation.request, values | given))

    async def memories(self, ids: Iterable[str]) -> dict[str, MemoryView]:
        """The memories among these ids, as they are now."""
        wanted = [name for name in dict.fromkeys(ids) if name.startswith("m")][-MOST_IDS:]
        found = await self.call(operations.MEMORIES, ids=wanted)
        return {memory.id: memory for memory in found.memories}


class Done(NamedTuple):
    """What an action did, for the next page to say."""

    notice: str
    page: str | None = None
    """Where to go, if the page that the form was on is gone."""
    undo: int | None = None
    """The number of the change that it made."""


def link(page: str, /, **fields: object) -> str:
    """Relative, so that it stays under the session's path."""
    query = urlencode({name: value for name, value in fields.items() if value})
    return f"{page}?{query}" if query else page


def _in_zone(form: str) -> Callable[[Context, datetime], str]:
    """A filter that writes a time in the page's `zone`."""
    return pass_context(lambda page, moment: form.format(moment.astimezone(page["zone"])))


_templates = Environment(
    loader=PackageLoader("memoryd.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "link": link,
    "connectable": CONNECTABLE,
    "agent_titles": {name: agent.title for name, agent in AGENTS.items()},
    "words": wording,
}
_templates.filters |= {
    function.__name__: function
    for function in (
        *(marking.prose, marking.verbatim, marking.fingerprint, marking.best_line),
        *(marking.find_passage, marking.find_terms),
        *(user_word, wording.kind, wording.standing, wording.condition, wording.reach),
        *(wording.deed, wording.why, wording.explained, wording.counted, wording.duration),
    )
}
_templates.filters |= {
    "number": "{:,}".format,
    "day": _in_zone("{:%Y-%m-%d}"),
    "time": _in_zone("{:%H:%M}"),
    "when": _in_zone("{:%Y-%m-%d %H:%M}"),
}


def render(template: str, values: Page, status: int = 200) -> HTMLResponse:
    html = _templates.get_template(f"{template}.html").render(values)
    return HTMLResponse(html, status, HEADERS)
