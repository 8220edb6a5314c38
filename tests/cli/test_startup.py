"""What a command imports, which decides how soon it starts, and `stop`."""

import re

import pytest
from typer.main import get_group

from memoryd.cli.quick import RECALL_FLAGS, RECALL_OPTIONS
from memoryd.cli.recall import commands
from tests.support.service import turn

SLOW = {"mcp", "httpx2", "numpy", "rich", "structlog", "memoryd.schemas.settings"}


def imported(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_with_a_daemon_recall_and_mcp_import_nothing_slow_and_stop_ends_it(daemon, cli):
    forms = ["--since=May", "-an3", "--kind", "memory", "-t", "fact", "--", "--force"]
    recall = imported(cli("recall", "ports", *forms, PYTHONPROFILEIMPORTTIME="1"))
    assert "memoryd.client.http" in recall
    assert not recall & {*SLOW, "asyncio", "typer", "pydantic"}
    asked = '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n'
    listing = cli("mcp", stdin=asked, PYTHONPROFILEIMPORTTIME="1")
    assert "inputSchema" in listing.stdout
    assert not imported(listing) & {*SLOW, "typer", "memoryd.schemas.requests"}

    assert "Stopped the daemon" in cli("stop").stdout
    assert not (daemon.home / "daemon.json").exists()
    assert "No daemon is running" in cli("stop").stderr


def test_the_short_cut_of_recall_prints_what_the_full_command_does(daemon, cli, tmp_path):
    def both_ways(*arguments):
        # The short cut is taken only if the command's name comes first.
        runs = [cli(*start, "recall", *arguments, "port", cwd=tmp_path) for start in ([], ["--"])]
        quick, full = (re.sub(r"(score|recency)\W+[\d.]+", "", run.stdout) for run in runs)
        assert quick == full
        return quick

    cli("remember", "The port is 5433.", cwd=tmp_path)
    said = turn(1, "The port is set in app.py", at="2024-05-01T10:00")
    daemon.api("turns", {"turns": [said]})
    daemon.api("wait", {})
    filters = [
        "--session",
        "s1",
        "--since",
        "May 2024",
        "--until",
        "2024-05-01",
        "--file",
        "app.py",
    ]
    uses = [
        (["--explain", "--limit", "1"], "5433"),
        (["-p", "shop", "-n", "3", "--json", *filters], "app.py"),
        (["--all", "-a", "--budget", "100"], "app.py"),
        (["--kind", "memory", "--kind=turn", "--type", "fact", "-t", "error", "-n2"], "5433"),
    ]
    for arguments, expected in uses:
        assert expected in both_ways(*arguments)
    tried = {word for arguments, _ in uses for word in arguments}
    assert tried | {"--project"} >= {*RECALL_OPTIONS, *RECALL_FLAGS}
    for mistake in (["-n", "0"], ["--lim", "3"], ["--kind", "poem"]):
        assert cli("recall", "port", *mistake, check=False).returncode == 2


def test_the_short_cut_knows_every_option_of_recall():
    command = get_group(commands).commands["recall"]
    options = {name for each in command.params for name in each.opts if name.startswith("-")}
    assert options == {*RECALL_OPTIONS, *RECALL_FLAGS}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["backpu"], "'backup'"), (["recall", "ports", "--until", "soon"], "ISO 8601")],
)
def test_wrong_usage_says_what_is_right(cli, arguments, said):
    done = cli(*arguments, check=False)
    assert done.returncode == 2
    assert said in done.stderr
