"""The installed `memoryd-hook`, against real daemons: running, stopped, hung and killed."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memoryd import spool
from memoryd.capture.projects import identify, identify_elsewhere
from tests.support.service import files_holding
from tests.support.waiting import wait_until

HOOK = Path(sys.executable).with_name("memoryd-hook")


def run(stdin, *args, env=None):
    done = subprocess.run([HOOK, *args], input=stdin, capture_output=True, env=env, timeout=30)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout) if done.stdout else None


def send(name, *args, env=None, **fields):
    event = {"hook_event_name": name, "session_id": "s1", "cwd": "/gone/shop"} | fields
    return run(json.dumps(event).encode(), *args, env=env)


def send_prompts(label, count):
    prompts = [f"Rename the {label} table number {n}" for n in range(count)]
    with ThreadPoolExecutor(min(count, 20)) as pool:
        assert not any(pool.map(lambda text: send("UserPromptSubmit", prompt=text), prompts))
    return prompts


def turns(daemon):
    assert daemon.api("wait", {})["done"]
    return [row["text"] for row in daemon.api("export", {"kind": "turn"})["rows"]]


def test_a_rule_opens_the_session(daemon, sandbox):
    rule = "Schreibe die Commits auf Deutsch, 日本語 nie"
    daemon.api("memories", {"text": rule, "project": "global", "reflection_kind": "inherit"})
    daemon.api("wait", {})
    for args, env in (([], None), (["codex", "--home", daemon.home], {"HOME": str(sandbox)})):
        added = send("SessionStart", *args, env=env, source="startup")["hookSpecificOutput"]
        assert added["hookEventName"] == "SessionStart"
        assert rule in added["additionalContext"]


def test_no_event_is_lost_to_a_daemon_that_is_down_hung_or_killed(start_daemon):
    sent = send_prompts("stopped", 20)
    daemon = start_daemon()
    wait_until(lambda: daemon.api("status")["counts"]["turns"] == 20)

    daemon.process.send_signal(signal.SIGSTOP)
    sent += send_prompts("hung", 15)
    daemon.process.send_signal(signal.SIGCONT)  # It now gets these twice: late, and spooled.
    assert sorted(turns(daemon)) == sorted(sent)

    daemon.kill()
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        stale = daemon.info | {"url": f"http://127.0.0.1:{stranger.getsockname()[1]}"}
        (daemon.home / "daemon.json").write_text(json.dumps(stale))
        sent += send_prompts("killed", 15)
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):  # The token went to nobody.
            stranger.accept()
    assert sorted(turns(daemon.start())) == sorted(sent)
    assert not list((daemon.home / "spool").iterdir())


def test_only_the_start_of_a_session_says_that_the_daemon_is_down():
    [(field, line)] = send("SessionStart").items()
    assert field == "systemMessage"
    assert "memoryd run" in line
    assert "\n" not in line
    assert send("PreCompact") is None


@pytest.mark.parametrize(
    "garbage",
    [b"", b"\xff\x00", b"[]", b"{", b"{}", b'{"hook_event_name":1}', b"[" * 99999],
    ids=len,
)
def test_garbage_is_ignored(garbage, sandbox):
    assert run(garbage, "--unknown", "--home") is None
    assert not (sandbox / "memoryd").exists()


def test_input_that_never_ends_does_not_hold_the_agent():
    with subprocess.Popen([HOOK], stdin=subprocess.PIPE) as process:
        assert process.wait(30) == 0


def test_a_variable_silences_it(sandbox, monkeypatch):
    monkeypatch.setenv("MEMORYD_HOOKS", "off")
    assert send("SessionStart") is None
    assert send("UserPromptSubmit", prompt="Summarise this session") is None
    assert [path.name for path in (sandbox / "memoryd").iterdir()] == ["unrecorded"]


def test_the_spool_is_private_and_redacted(sandbox, cli):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    prompt = f"export GH={token} for https://ci:tr0ub4dor@db.test <private>my salary</private>"
    send("UserPromptSubmit", prompt=prompt)
    home = sandbox / "memoryd"
    [file] = (home / "spool").iterdir()
    assert [path.stat().st_mode & 0o077 for path in (home, file.parent, file)] == [0, 0, 0]
    assert files_holding(home, "export GH") == [file.name]
    assert not any(files_holding(home, secret) for secret in (token, "tr0ub4dor", "salary"))
    (home / "spool" / "0-torn.json").write_text("{")
    cli("wait")
    assert "export GH" in cli("recall", "export GH", "--project", "shop").stdout
    assert not list(file.parent.iterdir())


def test_a_full_spool_drops_only_what_a_transcript_has_too(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_EVENTS", 3)
    for n in range(9):
        transcript = {"transcript_path": "/s1.jsonl"} if n > 3 else {}
        spool.add(str(tmp_path), {"id": str(n)}, {"prompt": "many words " * 10_000} | transcript)
    kept = [json.loads(Path(file).read_text()) for file in spool.waiting(str(tmp_path))]
    assert [entry["id"] for entry in kept] == list("0123678")
    assert len(kept[0]["event"]["prompt"]) <= spool.MAX_TEXT_LENGTH + 1


def test_a_remote_daemon_gets_the_project_and_what_it_missed(daemon, tmp_path):
    git = tmp_path / "checkout" / ".git"
    git.mkdir(parents=True)
    (git / "HEAD").write_text("ref: refs/heads/main\n")
    (git / "config").write_text('[remote "origin"]\n\turl = https://me:pw@git.test/team/till.git\n')
    env = {"MEMORYD_HOME": str(tmp_path / "home"), "MEMORYD_URL": daemon.url}
    cwd = str(git.parent / "src")
    send("UserPromptSubmit", env=env | {"MEMORYD_TOKEN": "outdated"}, cwd=cwd, prompt="Missed")
    assert not turns(daemon)
    send("Stop", env=env | {"MEMORYD_TOKEN": daemon.token}, cwd=cwd, last_assistant_message="Sent")
    assert sorted(turns(daemon)) == ["Missed", "Sent"]
    projects = {project["name"]: project for project in daemon.api("projects")["projects"]}
    assert "remote:git.test/team/till" in projects["till"]["keys"]


@pytest.mark.parametrize(
    "config",
    [
        '[remote "upstream"]\n\turl = https://me:hunter2@git.test/team/till.git\n',
        '[Remote  "origin"]\n\tURL = git@git.test:team/till.git ; moved in May\n',
        '# [remote "origin"]\n[remote "fork"]\nurl = a.test:b/c\n'
        '[remote "origin"]\nurl = "ssh://git.test/team/till"\n',
        '[remote "origin"]\n\turl = ../source\n',
    ],
    ids=["no origin", "capitals and a comment", "several remotes", "a local clone"],
)
def test_the_hook_and_the_daemon_find_the_same_remote(tmp_path, config):
    source = '[remote "origin"]\n\turl = https://git.test/team/till\n'
    for name, text in {"checkout": config, "source": source}.items():
        (git := tmp_path / name / ".git").mkdir(parents=True)
        (git / "HEAD").write_text("ref: refs/heads/main\n")
        (git / "config").write_text(text)
    # With no token nothing is sent, and the event waits in the outbox.
    env = {"MEMORYD_HOME": str(tmp_path / "home"), "MEMORYD_URL": "http://unused.invalid"}

    send("UserPromptSubmit", env=env, cwd=str(tmp_path / "checkout"), prompt="Hello")

    [file] = spool.waiting(str(tmp_path / "home" / "outbox"))
    sent = json.loads(Path(file).read_text())
    remote, local = identify_elsewhere(sent["root"], sent["origin"]), identify(sent["root"])
    assert remote.keys[0] == local.keys[0] == "remote:git.test/team/till"
    assert "hunter2" not in sent["origin"]


def test_a_daemon_behind_tls_is_reached_through_the_proxy(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor() as pool:
        proxy.settimeout(30)
        port = proxy.getsockname()[1]
        env = {"MEMORYD_HOME": str(tmp_path), "MEMORYD_HOOK_SECONDS": "9", "MEMORYD_TOKEN": "t"}
        env |= {"MEMORYD_URL": f"https://127.0.0.1:{port}", "HTTPS_PROXY": f"127.0.0.1:{port}"}
        pool.submit(send, "UserPromptSubmit", env=env, prompt="Hello")
        with proxy.accept()[0] as connection:
            assert connection.recv(100).startswith(f"CONNECT 127.0.0.1:{port} ".encode())


@pytest.mark.parametrize(("started_by", "source"), [("exec", "sdk"), ("cli", None)])
def test_a_prompt_of_codex_exec_is_sent_as_a_script_s(tmp_path, started_by, source):
    (file := tmp_path / "rollout.jsonl").write_text(json.dumps({"payload": {"source": started_by}}))
    env = {"MEMORYD_HOME": str(tmp_path)}
    send("UserPromptSubmit", "codex", env=env, transcript_path=str(file), prompt="Hello")
    [waiting] = spool.waiting(str(tmp_path / "spool"))
    assert json.loads(Path(waiting).read_text())["event"].get("source") == source


def test_it_imports_only_the_standard_library():
    code = "import sys; s = set(sys.modules); import memoryd.hook, memoryd.spool, memoryd.git; "
    code += "import memoryd.dialects; "
    code += "print(*{name.partition('.')[0] for name in set(sys.modules) - s})"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(imported) - sys.stdlib_module_names == {"memoryd"}
