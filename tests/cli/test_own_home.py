"""Commands that work on this machine's store do not pass it off as another daemon's."""

import pytest


@pytest.mark.parametrize("command", ["backups", "restore", "migrate --to sqlite:///nowhere"])
def test_the_local_store_is_left_alone_when_another_daemon_is_named(cli, command):
    done = cli(*command.split(), check=False, MEMORYD_URL="http://127.0.0.1:1", MEMORYD_TOKEN="x")
    assert done.returncode == 1
    assert "MEMORYD_URL names another daemon" in done.stderr
