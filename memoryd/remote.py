"""Reaching a daemon on another machine.

An agent may keep MEMORYD_URL and MEMORYD_TOKEN from the programs that it starts, or never have had
them, so `memoryd connect` saves both in a file. The hook imports this, so it uses only the standard
library, and imports its slow parts late.
"""

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from http.client import HTTPSConnection

FILE_VARIABLE = "MEMORYD_REMOTE_FILE"
URL_KEY, TOKEN_KEY = "url", "x-memoryd-token"


def file_of(home: str, agent: str) -> str:
    return f"{home}/remote-{agent}.json"


def address(env: "Mapping[str, str]", file: str | None) -> tuple[str, str]:
    """The URL and the token. What the environment lacks comes from `file`, if that is named."""
    url, token = env.get("MEMORYD_URL", "").strip(), env.get("MEMORYD_TOKEN", "").strip()
    if not file or (url and token):
        return url, token
    with open(file, "rb") as stream:
        saved = json.load(stream)
    if url and url.rstrip("/") != saved[URL_KEY]:  # A token goes only to its own daemon.
        return url, ""
    return str(saved[URL_KEY]), str(saved[TOKEN_KEY])


def https_connection(host: str, seconds: float) -> "HTTPSConnection":
    """A connection that is not open yet, through the proxy that the environment names for it."""
    from base64 import b64encode
    from http.client import HTTPSConnection
    from urllib.parse import unquote, urlsplit
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    if not (named := proxies.get("https") or proxies.get("all")) or proxy_bypass(host):
        return HTTPSConnection(host, timeout=seconds)
    proxy = urlsplit(named if "://" in named else f"http://{named}")
    login, _, place = proxy.netloc.rpartition("@")
    credentials = {"Proxy-Authorization": f"Basic {b64encode(unquote(login).encode()).decode()}"}
    connection = HTTPSConnection(place, timeout=seconds)
    connection.set_tunnel(host, headers=credentials if login else None)
    return connection
