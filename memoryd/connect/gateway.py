"""The gateway as an agent must know it, and which of the agent's providers can go through it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from memoryd.config.home import Home
from memoryd.config.lock import find_holder
from memoryd.config.settings import load_settings
from memoryd.config.token import current_token, gateway_key, read_address
from memoryd.connect.edits import Edit, lookup
from memoryd.connect.plan import own_settings
from memoryd.schemas.errors import InvalidInputError

TOKEN_HEADER = "x-memoryd-token"
Vendor = Literal["anthropic", "openai"]
VENDORS: tuple[Vendor, ...] = ("anthropic", "openai")


class Provider(NamedTuple):
    """Where an agent sends its requests without memoryd."""

    name: str
    vendor: Vendor
    """Whose API it speaks."""
    url: str | None = None
    """The user's own base URL, with its /v1."""


@dataclass(frozen=True)
class Gateway:
    home: Home
    url: str
    token: str
    upstreams: Mapping[Vendor, str]

    @classmethod
    def locate(cls, env: Mapping[str, str]) -> "Gateway":
        """This home's gateway. It creates no token, and uses a placeholder if there is none."""
        home = Home.locate(env)
        settings = load_settings(home, env)
        holder = find_holder(home)
        address = read_address(home) if holder and holder.role == "daemon" else None
        if not address and not settings.server.port:
            raise InvalidInputError("server.port is 0, and the gateway needs a port that lasts")
        return cls(
            home,
            address.url if address else f"http://127.0.0.1:{settings.server.port}",
            current_token(home) if home.token_file.exists() else "none-yet",
            {"anthropic": settings.gateway.anthropic_url, "openai": settings.gateway.openai_url},
        )

    @property
    def keyed_url(self) -> str:
        """A base URL that needs no token in a header."""
        return f"{self.url}/v1/key/{gateway_key(self.token)}"

    def reader(self, file: Path) -> Callable[..., object]:
        """Look up keys in the file as the user had it. What is missing is None."""
        settings = own_settings(self.home, file)
        return lambda *path: lookup(settings, path, None)

    def token_edit(self, file: Path, *headers: str) -> Edit:
        return Edit(file=file, path=(*headers, TOKEN_HEADER), value=self.token, secret=True)

    def reaches(self, provider: Provider) -> bool:
        upstream = self.upstreams[provider.vendor].rstrip("/")
        known = (f"{upstream}/v1", f"{self.url}/v1", self.keyed_url)
        return not provider.url or provider.url.rstrip("/") in known

    def require(self, provider: Provider) -> None:
        """Refuse a provider whose base URL is not the gateway's upstream, which agents share."""
        if not provider.url or self.reaches(provider):
            return
        url = provider.url.rstrip("/")
        if not url.endswith("/v1"):
            raise unsupported(f"the base URL of {provider.name} does not end in /v1")
        # A URL may hold a password.
        shown = "that URL, without /v1" if "@" in url else f'"{url.removesuffix("/v1")}"'
        raise InvalidInputError(
            f"{provider.name} has a base URL of its own, which is not the gateway's upstream. "
            f"Under [gateway] in {self.home.config_file}, set {provider.vendor}_url to {shown}, "
            "restart the daemon and connect again; nothing was changed"
        )

    def choose(self, own: Sequence[Provider], default: str | None) -> list[Provider]:
        """Of an agent's many providers: its default, else the user's own, else the vendors'."""
        vendors = [Provider(vendor, vendor) for vendor in VENDORS]
        if default:
            chosen = [provider for provider in (*own, *vendors) if provider.name == default][:1]
            if not chosen:
                raise unsupported(
                    f"the provider {default} has no base URL for an API that is relayed"
                )
        else:
            chosen = [*filter(self.reaches, own)] or [*own] or vendors
        for provider in chosen:
            self.require(provider)
        return chosen


def unsupported(reason: str) -> InvalidInputError:
    return InvalidInputError(f"{reason}, so connect without --gateway; nothing was changed")


def text(value: object) -> str | None:
    return value if value and isinstance(value, str) else None


def names(value: object) -> list[str]:
    return [*value] if isinstance(value, dict) else []
