"""`memoryd rules` and `memoryd review`, as a person and a script use them."""

import json
import os
import pty
import select
import subprocess
import sys
import termios

from tests.support.service import turn
from tests.support.waiting import wait_until

RULE = "Never push to main."
LIKINGS = ["I prefer pytest over unittest", "one class per file please"]
SHOP = ("--project", "shop")


def listed(cli):
    return [m["text"] for m in json.loads(cli("rules", *SHOP, "--json").stdout)["memories"]]


def review(keys):
    """Run `review` in a terminal, and press a key at each question."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "memoryd", "review", *SHOP]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, start_new_session=True) as process:
        shown = b""
        for asked, key in enumerate(keys, 1):
            while shown.count(b"quit") < asked:
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 4096)
            wait_until(lambda: not termios.tcgetattr(theirs)[3] & termios.ICANON)
            os.write(ours, key.encode())
        assert process.wait(60) == 0
    os.close(ours)
    os.close(theirs)
    return shown.decode()


def test_rules_are_added_written_to_a_file_and_retired(daemon, cli, tmp_path):
    file = tmp_path / "AGENTS.md"
    file.write_bytes(b"# Shop\r\n\r\nOur own words.\r\n")
    cli("rules", "add", RULE, *SHOP)
    assert listed(cli) == [RULE]

    cli("rules", *SHOP, "--write", str(file))
    written = file.read_bytes()
    assert written.startswith(b"# Shop\r\n\r\nOur own words.\r\n")
    assert f"- {RULE}\r\n".encode() in written

    cli("rules", "retire", "m1")
    cli("rules", *SHOP, "--write", str(file))
    assert listed(cli) == []
    assert RULE not in file.read_text()


def test_review_settles_each_suggestion_with_one_key(daemon, cli):
    daemon.api("turns", {"turns": [turn(n, text) for n, text in enumerate(LIKINGS)]})
    cli("wait")
    first, second = json.loads(cli("review", *SHOP, "--json").stdout)["suggestions"]
    assert "in session s1" in review("yn")
    assert listed(cli) == [first["text"]]
    assert {first["text"], second["text"]} == set(LIKINGS)
    assert "nothing to review" in cli("review", *SHOP).stdout
