import json
import logging
from contextlib import closing
from logging.handlers import RotatingFileHandler

import pytest

from memoryd.cli import log_file
from memoryd.config.home import Home
from tests.support import spawn_cli, wait_until


@pytest.fixture
def write():
    """Logs an event, to a file that rotates every few of them."""
    home = Home.locate()
    home.create()
    with closing(RotatingFileHandler(home.log_file, maxBytes=200, backupCount=50)) as file:
        yield lambda event, level="info", **fields: file.emit(
            logging.makeLogRecord({"msg": json.dumps({"event": event, "level": level, **fields})})
        )


def events(text):
    return [json.loads(line)["event"] for line in text.split("\n")[:-1]]


def test_following_loses_and_repeats_nothing_across_rotations(write, tmp_path):
    printed = tmp_path / "printed"
    write(0)
    follower = spawn_cli("logs", "-f", "--json", output=printed)
    try:
        wait_until(printed.read_text)
        for number in range(1, 100):
            write(number)
        wait_until(lambda: 99 in events(printed.read_text()))
    finally:
        follower.kill()
        follower.wait()

    assert events(printed.read_text()) == list(range(100))


def test_filters_apply_before_the_last_lines_are_chosen(write, cli):
    for number in range(3):
        write(f"wanted {number}", "error", worker="decay")
    for _ in range(20):
        write("too low", "info", worker="decay")
        write("another worker", "error", worker="encoding")

    printed = cli("logs", "--worker", "decay", "--level", "warning", "-n", 2, "--json").stdout

    assert events(printed) == ["wanted 1", "wanted 2"]


def test_a_half_written_line_waits_for_its_end(tmp_path):
    file = tmp_path / "memoryd.log"
    file.write_text('{"event": "one"}\nbroken\n{"event": ')

    with closing(log_file.read(file, last=9, follow=True, worker=None, level="debug")) as log:
        assert next(log) == {"event": "one"}
        with file.open("a") as stream:
            stream.write('"two"}\n')
        assert next(log) == {"event": "two"}
