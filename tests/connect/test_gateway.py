"""Connecting through the gateway: where traffic goes, who sees the token, and the way back."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from memoryd.config.home import Home
from memoryd.config.token import gateway_key, rotate_token
from memoryd.connect import setup
from memoryd.connect.agents import load_connector
from memoryd.connect.edits import Edit
from memoryd.connect.plan import apply_rewrites, plan
from memoryd.schemas.errors import InvalidInputError

PROXY = "http://127.0.0.1:9/proxy"
CODEX = f'model_provider = "p"\n\n[model_providers.p]\nname = "P"\nbase_url = "{PROXY}/v1"\n'
OPENCODE = {"provider": {"p": {"options": {"baseURL": f"{PROXY}/v1"}}}}
PI = {"providers": {"p": {"api": "anthropic-messages", "baseUrl": PROXY}}}
CLAUDE = {"env": {"ANTHROPIC_BASE_URL": PROXY, "ANTHROPIC_CUSTOM_HEADERS": "x-team: till"}}
OWN = {
    "claude-code": (".claude/settings.json", json.dumps(CLAUDE), "anthropic"),
    "codex": (".codex/config.toml", CODEX, "openai"),
    "opencode": (".config/opencode/opencode.json", json.dumps(OPENCODE), "openai"),
    "pi": (".pi/agent/models.json", json.dumps(PI), "anthropic"),
}


@pytest.fixture
def token(sandbox):
    Home.locate().create()
    return rotate_token(Home.locate())


def connect(name, gateway=True):
    rewrites = setup.plan_connect(load_connector(name), os.environ, gateway=gateway)
    apply_rewrites(Home.locate(), rewrites)
    return "\n".join(line for rewrite in rewrites for line in rewrite.diff())


def disconnect(name):
    apply_rewrites(Home.locate(), setup.plan_disconnect(load_connector(name), os.environ))


def save(name, text):
    file = Path.home() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o644)
    return file


def files():
    found = filter(Path.is_file, Path.home().rglob("*"))
    return {file: (file.read_text(), file.stat().st_mode & 0o777) for file in found}


@pytest.mark.parametrize("name", OWN)
def test_a_new_user_is_routed_and_a_plain_connect_ends_it(name, token):
    connect(name)
    text, mode = files()[Path.home() / OWN[name][0]]
    secret = gateway_key(token) if name == "codex" else token
    assert (secret in text, "http://127.0.0.1:6367" in text, mode) == (True, True, 0o600)
    connect(name, gateway=False)
    assert not any(secret in text or "6367" in text for text, _ in files().values())
    disconnect(name)
    assert files() == {}


@pytest.mark.parametrize("edited_since", [False, True])
@pytest.mark.parametrize("name", OWN)
def test_an_own_base_url_must_be_the_upstream_and_comes_back(
    name, edited_since, token, monkeypatch
):
    place, text, vendor = OWN[name]
    file = save(place, text)
    before = files()
    with pytest.raises(InvalidInputError, match=f'set {vendor}_url to "{PROXY}"'):
        connect(name)
    assert files() == before

    monkeypatch.setenv(f"MEMORYD_GATEWAY__{vendor.upper()}_URL", PROXY)
    assert token not in connect(name)
    assert PROXY not in file.read_text()
    assert ("x-team: till" in file.read_text()) == ("x-team" in text)
    assert files()[file][1] == 0o600
    assert connect(name) == ""
    assert setup.problems(load_connector(name), os.environ) == []

    if edited_since:
        file.write_text(file.read_text() + "\n")
    fresh = rotate_token(Home.locate())
    assert setup.problems(load_connector(name), os.environ)
    diff = connect(name)
    assert (token in diff, fresh in diff, fresh in file.read_text()) == (False, False, True)
    disconnect(name)
    load = tomllib.loads if name == "codex" else json.loads
    assert (load(file.read_text()), files()[file][1]) == (load(text), 0o644)
    assert edited_since or files() == before


@pytest.mark.parametrize(
    ("name", "place", "text", "reason"),
    [
        ("claude-code", OWN["claude-code"][0], '{"env":{"CLAUDE_CODE_USE_VERTEX":"1"}}', "VERTEX"),
        ("codex", ".codex/auth.json", '{"tokens": {"id_token": "x"}}', "ChatGPT"),
        ("codex", OWN["codex"][0], CODEX.replace("/v1", "/v4"), "does not end in /v1"),
        ("gemini", ".gemini/settings.json", "{}", "Gemini's API"),
        ("opencode", OWN["opencode"][0], '{"model": "google/gemini"}', "google"),
        ("pi", ".pi/agent/settings.json", '{"defaultProvider": "google"}', "google"),
    ],
)
def test_what_cannot_be_relayed_is_refused(name, place, text, reason, token):
    save(place, text)
    with pytest.raises(InvalidInputError, match=reason):
        connect(name)


@pytest.mark.parametrize("status", ["Logged in using ChatGPT", "Logged in using an API key", None])
def test_codex_is_asked_about_a_sign_in_in_the_keyring(status, token, tmp_path):
    save(OWN["codex"][0], 'cli_auth_credentials_store = "keyring"\n')
    os.environ["PATH"] = str(tmp_path)
    if status:
        (tmp_path / "codex").write_text(
            f'#!/bin/sh\n[ "$*" = "login status" ] && echo {status} >&2'
        )
        (tmp_path / "codex").chmod(0o755)
    if status and "API key" in status:
        assert "openai_base_url" in connect("codex")
    else:
        with pytest.raises(InvalidInputError, match="ChatGPT"):
            connect("codex")


def test_codex_keeps_the_provider_that_its_sessions_are_filed_under(token):
    file = save(OWN["codex"][0], '[tui]\ntheme = "dark"\n')
    assert gateway_key(token) not in connect("codex")
    settings = tomllib.loads(file.read_text())
    assert settings.keys() == {"openai_base_url", "tui", "mcp_servers"}
    assert settings["openai_base_url"] == f"http://127.0.0.1:6367/v1/key/{gateway_key(token)}"


@pytest.mark.parametrize("upgraded", [False, True])
def test_sessions_under_the_provider_of_an_earlier_connection_stay_resumable(upgraded, token):
    file, table = save(OWN["codex"][0], 'model = "x"\n'), ("model_providers", "memoryd")
    earlier = {
        ("model_provider",): "memoryd",
        (*table, "name"): "memoryd",
        (*table, "requires_openai_auth"): True,
        (*table, "base_url"): "http://127.0.0.1:6367/v1",
        (*table, "http_headers", "x-memoryd-token"): token,
    }
    edits = [Edit(file=file, path=path, value=value) for path, value in earlier.items()]
    apply_rewrites(Home.locate(), plan(Home.locate(), "codex", edits))
    if upgraded:
        connect("codex")
        assert "model_provider" not in tomllib.loads(file.read_text())
    disconnect("codex")
    direct = {"memoryd": {"name": "memoryd", "requires_openai_auth": True}}
    assert tomllib.loads(file.read_text()) == {"model": "x", "model_providers": direct}


def test_the_key_in_a_url_opens_only_the_gateway(daemon):
    key = gateway_key(daemon.token)

    def status(path, **headers):
        return daemon.request("GET", path, **{"Authorization": None} | headers).status

    assert status(f"/v1/key/{key}/responses", Upgrade="websocket") == 426
    assert status(f"/v1/key/{key[::-1]}/responses", Upgrade="websocket") == 401
    assert status(f"/v1/key/{key}/../api/status") == 404
    assert status("/api/status", Authorization=f"Bearer {key}") == 401


def test_a_provider_in_the_form_of_opencode_2_is_routed_in_that_form(token, monkeypatch):
    own = {"package": "aisdk:@ai-sdk/anthropic", "settings": {"baseURL": f"{PROXY}/v1"}}
    file = save(OWN["opencode"][0], json.dumps({"providers": {"p": own}}))
    monkeypatch.setenv("MEMORYD_GATEWAY__ANTHROPIC_URL", PROXY)
    connect("opencode")
    settings = json.loads(file.read_text())
    assert "provider" not in settings
    assert settings["providers"]["p"] == own | {
        "settings": {"baseURL": "http://127.0.0.1:6367/v1"},
        "headers": {"x-memoryd-token": token},
    }


def test_a_base_url_in_the_shell_counts(token, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", PROXY)
    with pytest.raises(InvalidInputError, match="anthropic_url"):
        connect("claude-code")


def test_a_dry_run_makes_no_token(cli, sandbox):
    assert "(hidden)" in cli("connect", "codex", "--gateway", "--dry-run").stdout
    assert not [file for file in sandbox.rglob("*") if file.is_file()]


def test_the_command_uses_the_running_daemon_and_warns(cli, daemon):
    said = cli("connect", "opencode", "--gateway").stdout
    assert "needs the daemon running" in said
    assert daemon.token not in said
    file = Path.home() / OWN["opencode"][0]
    assert json.loads(file.read_text())["provider"]["anthropic"]["options"] == {
        "baseURL": f"{daemon.url}/v1",
        "headers": {"x-memoryd-token": daemon.token},
    }
    assert "chat.headers" in (file.parent / "plugins/memoryd.js").read_text()
