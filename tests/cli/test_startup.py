"""What a command imports, which decides how soon it starts, and `stop`."""

import pytest

SLOW = {"mcp", "httpx2", "numpy", "rich", "structlog", "memoryd.schemas.settings"}


def imported(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_with_a_daemon_recall_and_mcp_import_nothing_slow_and_stop_ends_it(daemon, cli):
    recall = imported(cli("recall", "ports", "--since", "May", PYTHONPROFILEIMPORTTIME="1"))
    assert "memoryd.client.http" in recall
    assert not recall & {*SLOW, "asyncio"}
    asked = '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n'
    listing = cli("mcp", stdin=asked, PYTHONPROFILEIMPORTTIME="1")
    assert "inputSchema" in listing.stdout
    assert not imported(listing) & SLOW

    assert "Stopped the daemon" in cli("stop").stdout
    assert not (daemon.home / "daemon.json").exists()
    assert "No daemon is running" in cli("stop").stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["backpu"], "'backup'"), (["recall", "ports", "--until", "soon"], "ISO 8601")],
)
def test_wrong_usage_says_what_is_right(cli, arguments, said):
    done = cli(*arguments, check=False)
    assert done.returncode == 2
    assert said in done.stderr
