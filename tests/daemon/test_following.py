import json
import os

import pytest

from memoryd.capture.transcripts import Tail
from memoryd.schemas.settings import CaptureSettings, Limits
from tests.support import wait_until
from tests.support.service import files_holding, serve, turn


def record(number, text, cwd="/home/dev/shop"):
    fields = {"type": "user", "uuid": f"u{number}", "sessionId": "s1", "cwd": cwd}
    return json.dumps(fields | {"message": {"role": "user", "content": text}}) + "\n"


def append(file, text):
    with file.open("a") as stream:
        stream.write(text)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "transcripts").mkdir()
    return tmp_path / "transcripts"


def test_a_tail_gives_only_what_was_appended_and_notices_a_rewrite(folder):
    file, second = folder / "s1.jsonl", record(2, "two")
    tail = Tail(file, Limits())
    for written, expected in (
        (record(1, "one") + second[:20], ["one"]),
        (second[20:], ["two"]),
        ("", []),
    ):
        append(file, written)
        assert [turn.text for turn in tail.read()] == expected
    file.write_text(record(3, "three") + record(4, "four") + record(5, "five"))
    assert [turn.text for turn in tail.read()] == ["three", "four", "five"]


def test_a_folder_named_while_the_daemon_runs_is_followed_across_a_restart(start_daemon, folder):
    def texts():
        return [row["text"] for row in daemon.api("export", {"kind": "turn"})["rows"]]

    daemon = start_daemon(MEMORYD_WORKERS__POLL_SECONDS=0.1)
    append(folder / "old.jsonl", record(0, "history is left to import"))
    os.utime(folder / "old.jsonl", (0, 1e9))
    (daemon.home / "config.toml").write_text(f'[capture]\nfolders = ["{folder}"]\n')
    for number, text in enumerate(("first", "second"), start=1):
        append(folder / "s1.jsonl", record(number, text))
        wait_until(lambda text=text: text in texts())
    daemon.stop()
    append(folder / "s1.jsonl", record(3, "said while it was down"))
    daemon.start()
    wait_until(lambda: len(texts()) == 3)
    assert texts() == ["first", "second", "said while it was down"]


async def test_excluded_projects_and_private_text_are_never_stored(tmp_path, folder):
    capture = {"folders": [str(folder)], "exclude": ["/home/dev/clients", "diar*"]}
    async with serve(tmp_path / "home", capture=capture) as memoryd:
        await memoryd.wait()
        append(folder / "a.jsonl", record(1, "the pelican deal", cwd="/home/dev/clients/acme"))
        append(folder / "b.jsonl", record(2, "ship it <private>the pelican plan</private>"))
        assert (await memoryd.add(turn(3, "a pelican dream", project="diary"))).excluded == 1
        await memoryd.wait()
        assert await memoryd.rows("turn", "text") == ["ship it"]
    assert files_holding(tmp_path / "home", "pelican") == []


async def test_a_folder_of_an_unknown_user_is_shown_and_the_others_are_followed(tmp_path, folder):
    capture = {"folders": ["~no_such_user/logs", str(folder)]}
    async with serve(tmp_path / "home", capture=capture, workers={"poll_seconds": 0.1}) as app:
        append(folder / "s1.jsonl", record(1, "count the teapots"))
        [failure] = (await app.until(lambda status: status.counts.turns)).failed_tasks
        assert (failure.name, failure.count) == ("live capture of ~no_such_user/logs", 1)


async def test_a_file_name_that_is_not_utf8_does_not_stop_capture(tmp_path, folder):
    capture = {"folders": [str(folder)]}
    async with serve(tmp_path / "home", capture=capture, workers={"poll_seconds": 0.1}) as app:
        for number, name in enumerate((b"before", b"caf\xe9", b"after"), start=1):
            append(folder / f"{os.fsdecode(name)}.jsonl", record(number, f"turn {number}"))
            status = await app.until(lambda status, number=number: status.counts.turns == number)
        assert status.failed_tasks == []


@pytest.mark.parametrize("value", ["diary, notes", '["diary", "notes"]'])
def test_a_variable_gives_a_list_in_either_form(value):
    assert CaptureSettings(exclude=value).exclude == ("diary", "notes")
