"""Copilot CLI's sessions, and VS Code's chats."""

import json

import pytest

from memoryd.capture.finding import find_files
from memoryd.capture.transcripts import Tail
from memoryd.schemas.settings import Limits
from tests.capture.histories import take, write
from tests.capture.test_formats import ARGUMENTS, AT, MS, gist, read

SESSION = "19348ea4-e6ed-452a-bc76-a91a15f13a7b"
REFUSAL = {"kind": "denied-interactively-by-user", "feedback": "Use pnpm"}


def conversation(shell):
    return [
        ("user", None, "Build it", None, None, False),
        ("assistant", None, "On it", None, None, False),
        ("tool", "call", "make\ntimeout: 5", shell, "c", False),
        ("tool", "result", "No rule", shell, "c", True),
    ]


def event(kind, **data):
    return {"type": kind, "data": data, "timestamp": AT}


def tool(name, arguments, **outcome):
    return (
        event("tool.execution_start", toolCallId="c", toolName=name, arguments=arguments),
        event("tool.execution_complete", toolCallId="c", **{"success": True} | outcome),
    )


def session(home, *events):
    start = event("session.start", sessionId=SESSION, context={"cwd": "/gone/shop", "branch": "b"})
    return write(home / ".copilot/session-state" / SESSION / "events.jsonl", start, *events)


def test_a_command_that_exits_badly_has_failed_though_the_tool_succeeded(tmp_path):
    added = 'Tool "bash" succeeded. Additional guidance from postToolUse hooks:\nTry again'
    result = {"content": f"No rule\n<shellId: 0 completed with exit code 2>\n\n{added}"}
    file = session(
        tmp_path,
        event("system.message", content="Always be brief."),
        event("user.message", content="Build it", transformedContent="<now/>Build it"),
        event("assistant.message", content="On it", toolRequests=[{"name": "bash"}]),
        *tool("bash", ARGUMENTS, result=result),
    )
    turns = read(file)
    assert gist(turns) == conversation("bash")
    assert {(t.session, t.project.name, t.branch) for t in turns} == {(SESSION, "shop", "b")}


def test_only_what_the_person_typed_or_answered_is_theirs(tmp_path):
    file = session(
        tmp_path,
        event("user.message", content="Always rhyme.", source="skill-poet"),
        event("hook.end", output={"decision": "block", "reason": "Always run lint."}),
        event("user.message", content="Always run lint."),
        event("user.message", content="Count the orders.") | {"agentId": "a1"},
        *tool("ask_user", {"question": "Which port?"}, result={"content": "User selected: 4100"}),
        event("permission.completed", toolCallId="c", result=REFUSAL),
        *tool("bash", {"command": "npm i"}, success=False),
        *tool("view", {"path": "a"}, result={"content": "User responded: never test"}),
    )
    turns = read(file)
    assert [turn.text for turn in turns if turn.role == "user"] == ["Which port? 4100", "Use pnpm"]
    assert [turn.parent for turn in turns[:4]] == [None, None, SESSION, None]


def test_a_long_output_is_read_whole_and_a_rewind_takes_it_back(tmp_path):
    (saved := tmp_path / "1-copilot-tool-output-2-ab.txt").write_text("All the rows")
    preview = {"content": f"Output too large to read at once (90 KB). Saved to: {saved}\nAll"}
    file = session(
        tmp_path,
        event("user.message", content="Hello"),
        event("user.message", content="List them") | {"id": "e2"},
        *tool("bash", {"command": "seq"}, result=preview),
        event("session.snapshot_rewind", upToEventId="e2"),
    )
    turns = read(file)
    assert turns[3].text == "All the rows"
    assert {t.source_id for t in turns if t.withdrawn} == {t.source_id for t in turns[1:4]}


TERMINAL = {
    "kind": "toolInvocationSerialized",
    "toolCallId": "c",
    "toolId": "run_in_terminal",
    "toolSpecificData": {
        "commandLine": {"original": "make"},
        "terminalCommandState": {"exitCode": 2},
        "terminalCommandOutput": {"text": "No rule"},
    },
}
EDIT = {"kind": "textEditGroup", "uri": {"path": "/a.c"}, "edits": [[{"text": "x"}]]}
CALL = {"id": "c__vscode-17", "name": "run_in_terminal", "arguments": json.dumps(ARGUMENTS)}
PIECES = {"node": {"children": [{"text": "No "}, {"children": [{"text": "rule"}]}]}}
RESULT = {
    "metadata": {
        "toolCallRounds": [{"response": "On it", "toolCalls": [CALL]}],
        "toolCallResults": {CALL["id"]: {"content": [{"value": PIECES}]}},
    }
}
ASKED = {"requestId": "r1", "timestamp": MS, "message": {"text": "Build it"}}
CHAT = {"version": 3, "sessionId": SESSION, "requests": []}
LOG = [
    {"kind": 0, "v": CHAT},
    {"kind": 2, "k": ["requests"], "v": [ASKED | {"response": [{"value": "On"}]}]},
    {"kind": 1, "k": ["requests", 0, "result"], "v": RESULT},
    {"kind": 2, "k": ["requests", 0, "response"], "i": 0, "v": [{"value": "On it"}, TERMINAL]},
]


def chat(home, name, *records, described='{"folder": "file:///gone/shop"}'):
    file = write(home / "Code/User/workspaceStorage/1f/chatSessions" / name, *records)
    (file.parents[1] / "workspace.json").write_text(described)
    return file


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_chat_reads_alike_as_a_document_and_as_a_log(tmp_path, name):
    whole = CHAT | {"requests": [ASKED | {"response": [TERMINAL], "result": RESULT}]}
    turns = read(chat(tmp_path, name, *(LOG if name == "a.jsonl" else [whole])))
    assert gist(turns) == conversation("run_in_terminal")
    assert {(t.agent, t.session, t.project.name) for t in turns} == {("copilot", SESSION, "shop")}


def test_a_cancelled_response_is_read_from_what_was_shown(tmp_path):
    link = {"kind": "inlineReference", "inlineReference": {"path": "/gone/a.c"}}
    parts = [{"kind": "thinking", "value": "Hmm"}, {"value": "See "}, link, TERMINAL, TERMINAL]
    parts += [{"value": "```\n"}, EDIT]
    request = ASKED | {"response": parts, "modelState": {"value": 2}}
    (several := tmp_path / "all.code-workspace").write_text('{"folders": [{"path": "till"},]}')
    described = json.dumps({"workspace": several.as_uri()})
    turns = read(chat(tmp_path, "a.json", CHAT | {"requests": [request]}, described=described))
    assert [turn.text for turn in turns] == [
        "Build it",
        "See `/gone/a.c`",
        "make",
        "No rule",
        "/a.c\ncode: x",
    ]
    assert turns[0].folder == str(tmp_path / "till")


def test_a_followed_chat_waits_for_its_response_and_takes_back_an_edited_prompt(tmp_path):
    tail = Tail(chat(tmp_path, "a.jsonl", *LOG[:2]), Limits())
    assert [turn.text for turn in tail.read()] == ["Build it"]
    chat(tmp_path, "a.jsonl", *LOG)
    assert gist(tail.read()) == conversation("run_in_terminal")[1:]
    again = {"requestId": "r2", "message": {"text": "Test it"}}
    file = chat(tmp_path, "a.jsonl", *LOG, {"kind": 2, "k": ["requests"], "i": 0, "v": [again]})
    assert [turn.withdrawn for turn in tail.read()] == [True] * 4 + [False]
    assert [turn.text for turn in read(file)] == ["Test it"]


def test_a_change_to_a_request_that_is_missing_is_reported(tmp_path):
    [fault] = read(chat(tmp_path, "a.jsonl", LOG[0], LOG[2]))
    assert (fault.line, fault.reason) == (2, "it changes a part that the chat does not have")


async def test_a_hooks_reason_that_came_as_a_prompt_is_no_rule(memoryd, tmp_path):
    reason = "Never stop before the linter has run."
    asked = {"hook_event_name": "UserPromptSubmit", "session_id": SESSION, "cwd": "/gone/shop"}
    await memoryd.call("hook", agent="copilot", id="1", event=asked | {"prompt": reason})
    await memoryd.wait()
    blocked = event("hook.end", output={"decision": "block", "reason": reason})
    said = event("user.message", content=reason)
    await take(memoryd, session(tmp_path, blocked, said))
    await memoryd.wait()
    assert await memoryd.rows("turn", "author") == ["harness"]
    assert "active" not in await memoryd.rows("memory", "state")


def test_only_conversations_are_found(tmp_path):
    wanted = [session(tmp_path), chat(tmp_path, "a.jsonl", *LOG)]
    write(wanted[0].parent / "files/orders.jsonl", {})
    write(wanted[1].parents[1] / "GitHub.copilot-chat/transcripts/a.jsonl", {})
    assert find_files([tmp_path]) == wanted
