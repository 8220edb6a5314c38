"""The plugins, run by Node.js with a hook that misbehaves. tests/clients has the real agents."""

import json
import os
import shutil
import subprocess

import pytest

from memoryd.connect.agents import load_connector
from memoryd.connect.programs import Programs

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") or os.environ.get("CI")), reason="Node.js is not installed"
)

# Each prints what the plugin added to a prompt, to a failed command and, after a compaction, to a
# command that worked.
DRIVERS = {
    "pi": """
        const on = {}
        plugin({ on: (name, handler) => (on[name] = handler) })
        const sessionManager = { getSessionFile: () => "/s", getSessionId: () => "s",
            getBranch: () => [], getHeader: () => ({}) }
        const run = async (isError) => (await on.tool_result({ toolName: "bash", input: {},
            isError, content: [{ type: "text", text: "x".repeat(1e6) }] }))?.content[1].text
        await on.session_start({}, { cwd: "/shop", sessionManager, ui: { notify } })
        const added = [(await on.before_agent_start({ prompt: "Hi" }))?.message.content]
        added.push(await run(true))
        await on.session_compact()
        added.push(await run(false), await run(false))
    """,
    "opencode": """
        const session = { get: async () => ({ data: { id: "s", time: {} } }),
            messages: async () => ({ data: [] }) }
        const tui = { showToast: ({ body }) => notify(body.message) }
        const on = await plugin.server({ client: { session, tui } })
        const parts = [{ id: "p", type: "text", text: "Hi" }], sessionID = "s"
        const run = async (exit) => {
            const result = { output: "x".repeat(1e6), metadata: { exit } }
            await on["tool.execute.after"]({ sessionID, tool: "bash", args: {} }, result)
            return result.output.slice(1e6)
        }
        await on["chat.message"]({ sessionID }, { message: {}, parts })
        const added = [parts[1]?.text, await run(1)]
        await on.event({ event: { type: "session.compacted", properties: { sessionID } } })
        added.push(await run(0), await run(0))
    """,
}
# Answers with the name of the event, and its source.
ECHO = r"""
    name=$(grep -oE '"(hook_event_name|source)":"[A-Za-z]+' | cut -d'"' -f4 | xargs)
    echo "{\"hookSpecificOutput\": {\"additionalContext\": \"$name\"}}"
"""


def added_by(agent, hook, folder, more=""):
    edits = load_connector(agent).edits(os.environ, Programs(["memoryd"], {}, hook))
    (folder / "plugin.mjs").write_text(next(e.value for e in edits if e.file.suffix == ".js"))
    script = f"""import plugin from "./plugin.mjs"
        const told = [], notify = (message) => told.push(`told: ${{message}}`)
        {DRIVERS[agent]}
        {more}
        console.log(JSON.stringify([...added, ...told].map((text) => text?.trim() ?? "")))"""
    command = ["node", "--input-type=module", "--eval", script]
    return json.loads(subprocess.check_output(command, cwd=folder, timeout=60))


@pytest.mark.parametrize("agent", DRIVERS)
def test_the_briefing_comes_once_after_a_start_and_once_after_a_compaction(agent, tmp_path):
    assert added_by(agent, ["sh", "-c", ECHO], tmp_path) == [
        "SessionStart startup\n\nUserPromptSubmit",
        "PostToolUseFailure",
        "SessionStart compact",
        "",
    ]


@pytest.mark.parametrize("agent", DRIVERS)
def test_a_notice_goes_to_the_person_and_not_to_the_model(agent, tmp_path):
    hook = ["sh", "-c", """grep -q UserPromptSubmit && echo '{"systemMessage": "Kept."}'"""]
    assert added_by(agent, hook, tmp_path) == ["", "", "", "", "told: Kept."]


def test_pi_says_who_sent_a_prompt_and_stops_only_once_settled(tmp_path):
    more = """
        const inputs = [["extension", "tui"], ["interactive", "print"], ["rpc", "rpc"]]
        for (const [source, mode] of inputs) {
            await on.input({ text: "Hi", source }, { mode })
            await on.before_agent_start({ prompt: "Hi" })
        }
        await on.input({ text: "Queued", source: "extension", streamingBehavior: "steer" }, {})
        await on.agent_end?.()
        await on.agent_settled()
    """
    added_by("pi", ["sh", "-c", "cat >> events; echo >> events"], tmp_path, more)
    events = map(json.loads, (tmp_path / "events").read_text().splitlines()[-5:])
    assert [(e.get("prompt", e["hook_event_name"]), e.get("source")) for e in events] == [
        ("Hi", "system"),
        ("Hi", "sdk"),
        ("Hi", None),
        ("Queued", "system"),
        ("Stop", None),
    ]


@pytest.mark.parametrize("hook", [["/gone/memoryd-hook"], ["sh", "-c", "echo '{'; exit 2"]])
@pytest.mark.parametrize("agent", DRIVERS)
def test_a_hook_that_is_gone_or_broken_adds_nothing_and_breaks_nothing(agent, hook, tmp_path):
    assert added_by(agent, hook, tmp_path) == [""] * 4
