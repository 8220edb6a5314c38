"""How a client reaches the daemon: the lasting token, and daemon.json."""

import hmac
import json
import os
import secrets
from typing import NamedTuple

from memoryd.config.home import Home, write_private


class Address(NamedTuple):
    """The content of daemon.json."""

    url: str
    pid: int
    token: str


def read_address(home: Home) -> Address | None:
    """To be trusted only while that daemon holds the lock."""
    try:
        fields = json.loads(home.daemon_file.read_bytes())
        return Address(fields["url"], fields["pid"], fields["token"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def own_gateway_headers(home: Home, url: str | None) -> dict[str, str]:
    """The token, if `url` is this very daemon's. No other server may see it."""
    address = read_address(home)
    if address and address.pid == os.getpid() and f"{url}/".startswith(f"{address.url}/"):
        return {"x-memoryd-token": address.token}
    return {}


def gateway_key(token: str) -> str:
    """Stands for the token in the gateway's URL. Clients print URLs, so it opens nothing else."""
    return hmac.new(token.encode(), b"gateway", "sha256").hexdigest()


def write_address(home: Home, address: Address) -> None:
    write_private(home.daemon_file, json.dumps(address._asdict()) + "\n")


def current_token(home: Home) -> str:
    """The home's token, which is made on first use."""
    try:
        token = home.token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except FileNotFoundError:
        token = ""
    fits_a_header = token.isascii() and token.isprintable()
    return token if token and fits_a_header else rotate_token(home)


def rotate_token(home: Home) -> str:
    """Replace the token. A running daemon reads it for each request, so it follows at once."""
    home.create()
    token = secrets.token_hex(32)
    write_private(home.token_file, token + "\n")
    if address := read_address(home):
        write_address(home, address._replace(token=token))
    return token
