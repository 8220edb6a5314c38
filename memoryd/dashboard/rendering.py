"""Templates into responses. Every value is escaped, and the policy lets no inline code run."""

from datetime import datetime
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from memoryd.dashboard.visit import Page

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


def link(page: str, /, **fields: object) -> str:
    """Relative, so that it stays under the session's path."""
    query = urlencode({name: value for name, value in fields.items() if value})
    return f"{page}?{query}" if query else page


def _when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


_templates = Environment(
    loader=PackageLoader("memoryd.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["link"] = link
_templates.filters |= {"when": _when, "number": "{:,}".format}


def render(template: str, values: Page, status: int = 200) -> HTMLResponse:
    html = _templates.get_template(f"{template}.html").render(values)
    return HTMLResponse(html, status, HEADERS)
