"""Codex: hooks in hooks.json, and the server in config.toml."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue

from memoryd.agents import CODEX
from memoryd.connect.agents.base import Connector, Env, Routing, hooks, launch, locate, server
from memoryd.connect.edits import Edit, lookup
from memoryd.connect.files import SettingsFile
from memoryd.connect.gateway import TOKEN_HEADER, Gateway, Provider, text, unsupported
from memoryd.connect.programs import TIMEOUT_SECONDS, Programs

# Codex gives a server only the variables that its entry lists.
_PASSED_ON = ("MEMORYD_URL", "MEMORYD_TOKEN", "SSL_CERT_FILE", "HTTPS_PROXY", "NO_PROXY")


def _edits(env: Env, programs: Programs) -> list[Edit]:
    entry: dict[str, JsonValue] = {**launch(programs), "env_vars": [*_PASSED_ON]}
    return [
        server(locate(CODEX.settings["main"], env), "mcp_servers", entry),
        *hooks(CODEX, locate(CODEX.settings["hooks"], env), programs),
    ]


def _allowing(env: Env, tools: Sequence[str]) -> list[Edit]:
    file, table = locate(CODEX.settings["main"], env), ("mcp_servers", "memoryd", "tools")
    return [Edit(file=file, path=(*table, t, "approval_mode"), value="approve") for t in tools]


def _routing(env: Env, gateway: Gateway) -> Routing:
    file = locate(CODEX.settings["main"], env)
    own = gateway.reader(file)
    in_profile = own("profiles", own("profile"), "model_provider") if text(own("profile")) else None
    name = text(in_profile) or text(own("model_provider")) or "openai"
    if name == "openai":
        # Codex lists and resumes sessions by their provider's name, so the name must not change.
        # The built-in provider takes a base URL and no headers, which puts the key in the URL.
        url = text(own("openai_base_url")) or env.get("OPENAI_BASE_URL")
        if not url and _uses_chatgpt(file, env, gateway):
            raise unsupported(
                "Codex is signed in with ChatGPT, whose API the gateway does not relay"
            )
        edits = [Edit(file=file, path=("openai_base_url",), value=gateway.keyed_url, secret=True)]
    else:
        table = ("model_providers", name)
        if not (url := text(own(*table, "base_url"))):
            raise unsupported(f"Codex's provider {name} has no base_url in {file}")
        edits = [
            Edit(file=file, path=(*table, "base_url"), value=f"{gateway.url}/v1"),
            gateway.token_edit(file, *table, "http_headers"),
        ]
    provider = Provider(name, "openai", url)
    gateway.require(provider)
    return Routing([provider], edits)


def _uses_chatgpt(file: Path, env: Env, gateway: Gateway) -> bool:
    login = gateway.reader(file.with_name("auth.json"))
    if gateway.reader(file)("cli_auth_credentials_store") not in ("keyring", "auto"):
        return bool(login("tokens") and not login("OPENAI_API_KEY"))
    # Only Codex itself can read its entry in the keyring.
    try:
        status = subprocess.run(
            ["codex", "login", "status"],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        raise unsupported(
            "Codex keeps its sign-in in the keyring, and `codex login status` did not run to say "
            "whether that is ChatGPT's, whose API the gateway does not relay"
        ) from None
    return b"ChatGPT" in status.stdout + status.stderr


def _lasting(env: Env) -> list[Edit]:
    """Keep the provider `memoryd` where there is one, as a direct way to the user's own server.

    Earlier connections made it, and Codex cannot resume a session whose provider is gone.
    """
    file = locate(CODEX.settings["main"], env)
    settings, table = SettingsFile.read(file).settings(), ("model_providers", "memoryd")
    if not lookup(settings, (*table, "http_headers", TOKEN_HEADER), None):
        return []
    provider: dict[str, JsonValue] = {"name": "memoryd", "requires_openai_auth": True}
    if url := text(lookup(settings, ("openai_base_url",))) or env.get("OPENAI_BASE_URL"):
        provider["base_url"] = url
    return [Edit(file=file, path=table, value=provider)]


CONNECTOR = Connector(
    CODEX,
    _edits,
    _routing,
    allowing=_allowing,
    lasting=_lasting,
    left_to_do=("In Codex, type /hooks and trust memoryd's hooks. They do not run until you do.",),
)
