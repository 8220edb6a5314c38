import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.support import Daemon
from tests.support.processes import COMMAND

HOSTILE = "zebra [bold red]x[/] \x1b]0;title\x07 \x1b[2J \x9b1m \u202eup\u2028 \rover"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("commands")) as daemon:
        yield daemon


def turn(project, number, text):
    return {
        "project": project,
        "session": "s",
        "source_id": str(number),
        "role": "user",
        "text": text,
    }


def on_a_terminal(daemon, *args):
    ours, theirs = pty.openpty()
    env = {name: value for name, value in daemon.env.items() if value} | {"TERM": "xterm"}
    with subprocess.Popen([*COMMAND, *args], env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        printed = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 4096):
                printed += chunk
    os.close(ours)
    assert process.returncode == 0, printed
    return printed.decode().replace("\r\n", "\n")


def test_a_memory_is_remembered_shown_and_forgotten(shared, tmp_path):
    shared.cli("wait")
    stored = shared.cli("remember", "-", stdin="\ufeffStaging is on port 6543.\r\n", cwd=tmp_path)
    memory = stored.stdout.removeprefix("Stored as ").removesuffix(".\n")

    again = shared.cli("remember", "Staging is on port 6543.", cwd=tmp_path)
    assert f"duplicate of {memory} (similarity 1.000)" in again.stdout
    item = json.loads(shared.cli("show", memory, "--json").stdout)["item"]
    assert (item["source"], item["project"]) == ("cli", tmp_path.name)
    assert "6543" not in shared.cli("recall", "staging port").stdout
    assert "6543" in shared.cli("recall", "staging port", "--all").stdout

    assert shared.cli("forget", memory, check=False).returncode == 2
    assert memory in shared.cli("forget", memory, "--yes").stdout
    assert shared.cli("show", memory, check=False).returncode == 1


def test_stored_text_reaches_a_terminal_as_text(shared):
    shared.api("turns", {"turns": [turn("odd", 1, HOSTILE)]})

    for args in (["recall", "zebra"], ["sessions"]):
        printed = on_a_terminal(shared, *args, "-p", "odd")
        assert "red]x[/]" in printed
        assert not any(code in printed for code in ("\x1b]", "\x1b[2J", *"\x07\x9b\u202e\r"))
    printed = shared.cli("recall", "zebra", "-p", "odd", "--kind", "turn", "--json").stdout
    assert printed.removesuffix("\n").isprintable()
    asked = {"query": "zebra", "project": "odd", "kinds": ["turn"]}
    assert json.loads(printed)["hits"][0]["text"] == shared.api("recall", asked)["hits"][0]["text"]


def test_projects_are_renamed_and_merged(shared):
    shared.api("turns", {"turns": [turn("one", 1, "First."), turn("two", 2, "Second.")]})

    shared.cli("projects", "rename", "one", "uno")
    merged = json.loads(shared.cli("projects", "--json", "merge", "two", "uno").stdout)

    rows = {row.split("\t")[0] for row in shared.cli("projects").stdout.splitlines()}
    assert (merged["turns"], rows & {"one", "two", "uno"}) == (2, {"uno"})


def test_the_first_minute_needs_no_daemon(cli, tmp_path):
    file = tmp_path / "chat.jsonl"
    lines = [json.dumps(turn("shop", n, f"Why does job {n} time out?")) for n in range(3)]
    file.write_text("\n".join([lines[0], "{broken", *lines[1:], ""]))

    assert "3 turns would be stored" in cli("import", "--dry-run", file).stdout
    imported = cli("import", file)
    assert "3 turns stored, 0 already known, 1 unreadable" in imported.stdout
    assert f"{file}:2: " in imported.stdout
    assert "memoryd wait" in imported.stderr

    assert cli("wait").stdout.startswith("Done: 3 turns")
    assert "time out" in cli("context", "-p", "shop").stdout
    rows = map(json.loads, cli("export").stdout.splitlines())
    assert [row["role"] for row in rows if row["kind"] == "turn"] == ["user"] * 3


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["pause", "nobody"], 2, "encoding"),
        (["remember", "x", "--importance", "7"], 2, "importance"),
        (["import", "missing.jsonl"], 1, "missing.jsonl: no such file"),
        (["import"], 1, ".claude/projects"),
    ],
)
def test_a_failure_names_its_cause(cli, args, code, message):
    done = cli(*args, check=False)

    assert (done.returncode, done.stdout) == (code, "")
    assert message in done.stderr


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "token"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)

    assert done.stderr == b""


@pytest.mark.parametrize("args", [["--help"], ["status"]])
def test_a_command_that_needs_no_service_imports_nothing_heavy(shared, args):
    report = shared.cli(*args, PYTHONPROFILEIMPORTTIME=1).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}

    assert "typer" in imported
    assert not imported & {"numpy", "fastapi", "onnxruntime", "aiosqlite"}


def test_a_proxy_in_the_environment_is_not_used(shared):
    proxy = "http://127.0.0.1:0"

    done = shared.cli("workers", http_proxy=proxy, ALL_PROXY=proxy, no_proxy=None, NO_PROXY=None)

    assert "decay\trunning" in done.stdout


def test_an_import_says_what_it_left_out(cli, tmp_path):
    file = tmp_path / "diary.jsonl"
    turn = {"project": "diary", "session": "s", "source_id": "1", "role": "user", "text": "Rain."}
    file.write_text(json.dumps(turn) + "\n")

    printed = cli("import", str(file), MEMORYD_CAPTURE__EXCLUDE="~/clients, diary").stdout

    assert "0 turns stored" in printed
    assert "Left out 1 turn" in printed
