"""The headers that cross the gateway: all but those meant for one connection, or for memoryd."""

from collections.abc import Iterable

RawHeaders = list[tuple[bytes, bytes]]

TOKEN = "x-memoryd-token"
HOP_BY_HOP = frozenset(
    {
        b"connection",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
    }
)
CREDENTIALS = frozenset({"api-key", "authorization", "cookie", "x-api-key", TOKEN})
READABLE_ENCODINGS = frozenset({b"gzip", b"deflate", b"identity"})


def for_upstream(headers: RawHeaders, *, captured: bool) -> RawHeaders:
    passed = _without(headers, {b"host", b"content-length", b"expect"})
    return [
        (name, _readable(value) if captured and name == b"accept-encoding" else value)
        for name, value in passed
    ]


def for_client(headers: RawHeaders) -> RawHeaders:
    return _without(headers, {b"date"})  # Our server adds its own.


def for_capture(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name: value for name, value in headers if name not in CREDENTIALS}


def _without(headers: RawHeaders, names: set[bytes]) -> RawHeaders:
    lowered = [(name.lower(), value) for name, value in headers]
    listed = b",".join(value for name, value in lowered if name == b"connection")
    dropped = HOP_BY_HOP | names | {name.strip() for name in listed.lower().split(b",")}
    return [
        (name, value)
        for name, value in lowered
        if name not in dropped and not name.startswith(b"x-memoryd-")
    ]


def _readable(accepted: bytes) -> bytes:
    """Of the encodings that the client accepts, those that capture can decode too."""
    kept = [
        offer
        for offer in accepted.split(b",")
        if offer.partition(b";")[0].strip().lower() in READABLE_ENCODINGS
    ]
    return b",".join(kept).strip() or b"identity"
