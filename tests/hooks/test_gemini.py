"""Gemini CLI's events, as the installed hook passes them on and answers them."""

from tests.hooks.test_program import send, turns

RULE = "Never deploy on a Friday."
ERROR = "ModuleNotFoundError: No module named 'ledgerlib'"


def ask(name, **fields):
    answer = send(name, "gemini", **fields)
    assert not answer or answer["hookSpecificOutput"].pop("hookEventName") == name
    return answer and answer["hookSpecificOutput"]


def ran(content):
    response = {"llmContent": f"<untrusted_context>\nOutput: {content}\n</untrusted_context>"}
    return ask("AfterTool", tool_name="run_shell_command", tool_response=response)


def test_geminis_events_are_answered_in_its_own_terms(daemon, monkeypatch):
    monkeypatch.setenv("MEMORYD_HOOK_SECONDS", "9")
    daemon.api("memories", {"text": RULE, "project": "global", "reflection_kind": "inherit"})
    daemon.api("wait", {})
    assert RULE in ask("SessionStart", source="startup")["additionalContext"]
    task = {"agent_name": "generalist", "prompt": "Count."}
    briefed = ask("BeforeTool", tool_name="invoke_agent", tool_input=task)["tool_input"]
    assert briefed["agent_name"] == "generalist"
    assert briefed["prompt"].startswith("Count.\n\n<memoryd")
    assert RULE in briefed["prompt"]

    fix = {"text": f"{ERROR}. Fixed by `make wheels`.", "project": "global", "type": "error"}
    daemon.api("memories", fix)
    daemon.api("wait", {})
    assert not ran(ERROR)
    assert "make wheels" in ran(f"{ERROR}\nExit Code: 1")["additionalContext"]

    ask("BeforeAgent", prompt="<hook_context>&lt;memoryd&gt;Old</hook_context>\n\nAdd a total")
    ask("AfterAgent", prompt="Add a total", prompt_response="Looking.\nDone.")
    assert turns(daemon) == ["Add a total"]
    told = send("BeforeAgent", "gemini", prompt="From now on, always use pnpm, never npm.")
    assert "pnpm" in told["systemMessage"]
