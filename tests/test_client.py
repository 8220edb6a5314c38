import asyncio
import logging
import subprocess
import sys

import pytest
import structlog

import memoryd
from memoryd.config.home import Home
from memoryd.config.token import read_address


def test_importing_the_package_imports_nothing_else():
    code = "import sys; old = set(sys.modules); import memoryd; print(*set(sys.modules) - old)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "memoryd\n"


def test_in_process_inside_a_loop_with_the_programs_logging_kept(capsys):
    structlog.reset_defaults()  # A test that captured logs leaves it marked as configured.
    handlers = list(logging.getLogger().handlers)
    client = memoryd.Client("shop")

    async def use():
        return client.remember("We deploy on Tuesdays.", type="decision", pinned=True)

    stored = asyncio.run(use())
    assert client.recall("deploy").hits[0].id == stored.id
    assert "Tuesdays" in client.context().text
    assert logging.getLogger().handlers == handlers
    assert capsys.readouterr().out == ""


def test_bad_input_is_named():
    with pytest.raises(memoryd.MemorydError, match="limit"):
        memoryd.Client("shop").recall("deploy", limit=0)


def test_a_daemon_is_found_or_named(daemon, monkeypatch, tmp_path):
    stored = memoryd.Client("shop").remember("We deploy on Tuesdays.")
    address = read_address(Home.locate())
    monkeypatch.setenv("MEMORYD_HOME", str(tmp_path))
    named = memoryd.Client("shop", url=address.url, token=address.token)
    assert named.recall("deploy").hits[0].id == stored.id
    with pytest.raises(memoryd.MemorydError, match="token"):
        memoryd.Client("shop", url=address.url, token="wrong").context()


def test_a_pinned_duplicate_pins_the_original(cli):
    client = memoryd.Client("shop")
    client.remember("We deploy on Tuesdays.")
    assert client.remember("We deploy on Tuesdays.", pinned=True).outcome == "duplicate"
    assert '"pinned": true' in cli("export", "--format", "markdown").stdout
