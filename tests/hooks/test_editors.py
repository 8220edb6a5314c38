"""The events of Cursor, Copilot CLI and VS Code, through the installed hook."""

import json

import pytest

from tests.capture.test_copilot import LOG, SESSION, chat
from tests.connect.test_settings import connect
from tests.hooks.test_program import run, turns

RULE = "Never deploy on a Friday."
ERROR = "ModuleNotFoundError: No module named 'ledgerlib'"
CURSOR = {"conversation_id": "c1", "cursor_version": "3.20", "workspace_roots": ["/gone/shop"]}
CLI = {"sessionId": "c2", "timestamp": 1, "cwd": "/gone/shop"}
VS_CODE = {
    "session_id": "c3",
    "timestamp": "2026-01-01T00:00:00Z",
    "cwd": "/gone/shop",
    "transcript_path": "/gone/workspaceStorage/1f/GitHub.copilot-chat/transcripts/c3.jsonl",
}


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setenv("MEMORYD_HOOK_SECONDS", "9")


def send(agent, common, name=None, **fields):
    named = {"hook_event_name": name} if name else {}
    return run(json.dumps(common | named | fields).encode(), agent)


def remember(daemon, *memories):
    for memory in memories:
        daemon.api("memories", {"project": "global"} | memory)
    daemon.api("wait", {})


def test_each_client_is_given_hints_in_its_own_terms(daemon):
    remember(
        daemon,
        {"text": f"{ERROR}. Fixed by `make wheels`.", "type": "error"},
        {"text": "invoice.py keeps amounts in whole cents.", "type": "decision"},
    )

    def cursor(name, tool, **fields):
        answer = send("cursor", CURSOR, name, tool_name=tool, cwd="", **fields)
        return answer and answer["additional_context"]

    def cli(tool, arguments, output=""):
        call = {"toolName": tool, "toolArgs": json.dumps(arguments)}
        answer = send("copilot", CLI, **call, toolResult={"textResultForLlm": output})
        return answer and answer["additionalContext"]

    def vs_code(tool, **fields):
        answer = send("copilot", VS_CODE, "PostToolUse", tool_name=tool, **fields)
        return answer["hookSpecificOutput"]["additionalContext"]

    def output(code):
        return json.dumps({"exitCode": code, "output": ERROR})

    assert not cursor("postToolUse", "Shell", tool_output=output(0))
    assert "make wheels" in cursor("postToolUse", "Shell", tool_output=output(1))
    failed = {"name": "postToolUseFailure", "tool": "Shell", "error_message": ERROR}
    assert not cursor(**failed)  # A conversation is given a cure once.
    assert "make wheels" in cursor(**failed, conversation_id="c4")
    assert "cents" in cursor("postToolUse", "Write", tool_input={"file_path": "/gone/invoice.py"})

    assert not cli("bash", {}, f"{ERROR}\n<shellId: 0 completed with exit code 0>")
    assert "make wheels" in cli("bash", {}, f"{ERROR}\n<shellId: 0 completed with exit code 10>")
    assert "cents" in cli("apply_patch", "*** Begin Patch\n*** Update File: invoice.py\n")

    assert "make wheels" in vs_code("run_in_terminal", tool_response=ERROR)
    edits = {"replacements": [{"filePath": "/gone/invoice.py"}]}
    assert "cents" in vs_code("multi_replace_string_in_file", tool_input=edits)


@pytest.mark.parametrize(
    ("agent", "common", "start", "prompt"),
    [
        ("cursor", CURSOR, "sessionStart", "beforeSubmitPrompt"),
        ("copilot", VS_CODE, "SessionStart", "UserPromptSubmit"),
    ],
)
def test_an_editor_that_runs_claude_codes_hooks_is_told_once(daemon, agent, common, start, prompt):
    remember(daemon, {"text": RULE, "reflection_kind": "inherit"})
    assert RULE in str(send("claude-code", common, start))
    send("claude-code", common, prompt, prompt="Add a total")

    connect(agent)
    assert not send("claude-code", common, start)
    assert RULE in str(send(agent, common, start))
    for hook in ("claude-code", agent):
        send(hook, common, prompt, prompt="Add a tax")
    daemon.api("wait", {})
    rows = daemon.api("export", {"kind": "turn"})["rows"]
    assert [(row["agent"], row["project"], row["text"]) for row in rows] == [
        (agent, "shop", "Add a total"),
        (agent, "shop", "Add a tax"),
    ]


def test_vs_codes_hook_captures_the_chat_beside_its_transcript(daemon, tmp_path):
    workspace = chat(tmp_path, f"{SESSION}.jsonl", *LOG).parents[1]
    transcript = workspace / "GitHub.copilot-chat" / "transcripts" / f"{SESSION}.jsonl"
    send("claude-code", VS_CODE, "Stop", session_id=SESSION, transcript_path=str(transcript))
    assert turns(daemon) == ["Build it", "On it", "make\ntimeout: 5", "No rule"]
