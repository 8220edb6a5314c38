"""The protocol over stdio, line by line. `test_tools` compares its answers with the SDK's."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from memoryd.config.home import Home
from memoryd.config.lock import try_lock
from tests.support.processes import COMMAND


def request(request_id, method, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def remember(request_id, text):
    arguments = {"text": text, "project": "shop"}
    return request(request_id, "tools/call", name="remember", arguments=arguments)


def cancel(request_id):
    params = {"requestId": request_id}
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}


def lines(*messages):
    return "".join(f"{m if isinstance(m, str) else json.dumps(m)}\r\n" for m in messages)


def replies_to(cli, *messages):
    done = cli("mcp", stdin=lines(*messages))
    assert done.stderr == ""
    return [json.loads(line) for line in done.stdout.splitlines()]


@contextmanager
def running(**options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "mcp"], text=True, bufsize=1, **pipes, **options) as server:
        try:
            yield server
        finally:
            server.kill()


def test_a_version_is_agreed_or_refused_with_those_that_would_do(cli):
    asked = ["2024-11-05", "2025-03-26", "2025-06-18", "2031-01-01"]
    future = {"io.modelcontextprotocol/protocolVersion": "2031-01-01"}
    *agreed, refused = replies_to(
        cli,
        *(request(version, "initialize", protocolVersion=version) for version in asked),
        request(0, "server/discover", _meta=future),
    )
    assert [reply["result"]["protocolVersion"] for reply in agreed] == [*asked[:3], "2025-11-25"]
    assert (refused["id"], refused["error"]["code"]) == (0, -32022)
    assert refused["error"]["data"] == {"supported": ["2026-07-28"], "requested": "2031-01-01"}


def test_it_goes_on_after_lines_that_it_cannot_use(cli):
    replies = replies_to(
        cli,
        *("{", "", "[]", {"id": 1, "method": "nothing"}),
        {"id": 2, "method": "tools/call", "params": 3},
        {"id": "three"},
        {"id": 9, "result": {}},
        {"method": "notifications/nothing"},
        cancel(4),
        request(4, "ping"),
        request(5.0, "ping"),
    )
    assert [(reply["id"], reply.get("error", {}).get("code")) for reply in replies] == [
        (None, -32700),
        (None, -32600),
        (1, -32601),
        (2, -32602),
        ("three", -32600),
        (4, None),
        (5, None),
    ]


def test_a_batch_gets_one_reply_unless_it_only_notifies(cli):
    [batch] = replies_to(
        cli, [cancel(7)], [request(1, "ping"), cancel(8), request(2, "tools/list")]
    )
    assert [(reply["id"], list(reply["result"])) for reply in batch] == [(1, []), (2, ["tools"])]


def test_calls_that_wait_hold_up_no_other_and_may_be_cancelled_or_outlive_the_input(cli):
    with running() as server:
        # The first call loads the model, which on a busy machine outlasts the grace for ending.
        server.stdin.write(lines(remember(0, "Prices are in cents.")))
        assert json.loads(server.stdout.readline())["id"] == 0
        with try_lock(Home.locate(), "command"):
            waiting = remember(1, "Refunds are off."), remember(2, "The port is 5433.")
            server.stdin.write(lines(*waiting, cancel(1), request(3, "ping")))
            assert json.loads(server.stdout.readline())["id"] == 3
        [reply] = map(json.loads, server.communicate(timeout=60)[0].splitlines())
        assert (server.returncode, reply["id"], reply["result"]["isError"]) == (0, 2, False)
    kept = cli("memories", "--all").stdout
    assert "5433" in kept
    assert "Refunds" not in kept


def test_a_server_that_an_editor_starts_in_the_home_finds_the_open_folder(cli, monkeypatch):
    monkeypatch.setenv("WORKSPACE_FOLDER_PATHS", "/gone/till,/gone/blog")
    answers = {"result": {"roots": [{"uri": "file:///gone/my%20shop"}]}}, {"error": {"code": 1}}
    with running(cwd=Path.home()) as server:

        def exchange(message):
            server.stdin.write(lines(message))
            return json.loads(server.stdout.readline())

        exchange(request(0, "initialize", capabilities={"roots": {}}))
        for n, answer in enumerate(answers, 1):
            arguments = {"text": f"The port is 543{n}."}
            asked = exchange(request(n, "tools/call", name="remember", arguments=arguments))
            assert asked["method"] == "roots/list"
            assert exchange({"id": asked["id"]} | answer)["id"] == n
    assert "5431" in cli("memories", "--project", "my shop").stdout
    assert "5432" in cli("memories", "--project", "till").stdout


def test_it_ends_quietly_when_the_client_has_gone():
    with running() as server:
        server.stdout.close()
        server.stdin.write(lines(request(1, "ping"), request(2, "tools/list")))
        server.stdin.close()
        assert (server.stderr.read(), server.wait(60)) == ("", 0)
