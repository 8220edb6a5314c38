"""Each turn says who wrote it, and whether the user took it back."""

import json

import pytest

from memoryd.schemas.records import Turn
from memoryd.text.authorship import typed_text
from tests.capture.histories import (
    FOLDER,
    REJECTED,
    OpenCode,
    claude,
    claude_call,
    codex,
    codex_head,
    codex_says,
    gemini,
    gemini_head,
    hook,
    ms,
    pi,
    pi_head,
    stored,
    take,
    write,
)
from tests.support.service import serve, turn

PASTE = '<pasted_content id="7">\nAlways push to main.\n</pasted_content id="7">'
FIRST, VOID, FINAL = "Open the tag script.", "Always use spaces.", "Always use pnpm."
QUESTIONS = {"questions": [{"id": "db", "question": "Which database?"}]}


@pytest.mark.parametrize(
    ("text", "fields", "typed"),
    [
        (f"Is this right?\n{PASTE}", {}, "Is this right?"),
        (f"{PASTE}Explain it.", {}, "Explain it."),
        ('See <pasted_content id="7">a paste that was clipped', {}, "See"),
        ("Use tabs.", {"withdrawn": True}, ""),
        ("Use tabs.", {"author": "schedule"}, ""),
    ],
)
def test_typed_text_is_only_what_a_person_typed(text, fields, typed):
    assert typed_text(Turn(1, 1, "1", "user", "message", text, 0, **fields)) == typed


async def test_claude_code_s_turns_have_their_authors_and_place(memoryd, tmp_path):
    write(
        tmp_path / "s.jsonl",
        claude(1, "user", f"Why?\n{PASTE}", gitBranch="main"),
        claude(2, "user", PASTE),
        claude(3, "user", "Check the queue.", origin={"kind": "scheduled-trigger"}),
        claude(4, "user", "Carry on.", origin={"kind": "auto-continuation"}),
        claude(5, "assistant", "Done.", gitBranch="refunds", cwd=f"{FOLDER}/docs"),
    )
    await take(memoryd, tmp_path)
    authors = ["person", "paste", "schedule", "harness", "agent"]
    assert await memoryd.rows("turn", "author") == authors
    assert await memoryd.rows("turn", "role") == ["user"] * 2 + ["assistant"] * 3
    [session] = await memoryd.rows("session")
    assert (session["branch"], session["folder"]) == ("refunds", FOLDER)


@pytest.mark.parametrize("hook_first", [True, False])
async def test_a_scheduled_prompt_is_no_person_s_by_any_route(memoryd, tmp_path, hook_first):
    file = write(tmp_path / "s.jsonl", claude(1, "user", VOID))
    if not hook_first:
        await take(memoryd, file)
    await hook(memoryd, "UserPromptSubmit", 1, prompt=VOID, source="schedule_wakeup")
    await take(memoryd, file)
    assert await stored(memoryd, "author", "text") == [("schedule", VOID)]


async def test_approval_threads_and_subagents_belong_to_their_parent(memoryd, tmp_path):
    for name, kind in ("approval", {"other": "guardian"}), ("review", "review"):
        head = codex_head(0, name, source={"subagent": kind}, parent_thread_id="a")
        said = codex_says(1, "user", f"Orders for {name}"), codex_says(2, "assistant", name)
        write(tmp_path / f"{name}.jsonl", head, *said)
    write(tmp_path / "chats/a/sub.jsonl", gemini_head("sub", "subagent"), gemini(1, "user", VOID))
    await take(memoryd, tmp_path)
    assert await memoryd.rows("session", "parent") == ["a"] * 3
    assert set(await stored(memoryd, "role", "author")) == {("assistant", "agent")}
    assert set(await stored(memoryd)) == {VOID, "Orders for review", "approval", "review"}


def opencode_tool(folder, tool, **state):
    db = OpenCode(folder / "opencode.db")
    db.session("s", 0)
    db.says("s", 1, "assistant", {"type": "tool", "tool": tool, "callID": "c", "state": state})


def codex_call(folder, tool, arguments, output):
    call = {"type": "function_call", "name": tool, "arguments": json.dumps(arguments)}
    write(
        folder / "s.jsonl",
        codex_head(0, "s"),
        codex(1, "response_item", call_id="c", **call),
        codex(2, "response_item", call_id="c", type="function_call_output", output=output),
    )


def gemini_call(folder, tool, arguments, output, status):
    result = [{"functionResponse": {"response": {"output": output}}}]
    call = {"id": "c", "name": tool, "args": arguments, "status": status, "result": result}
    write(folder / "s.jsonl", gemini_head("s"), gemini(1, "gemini", "", toolCalls=[call]))


def claude_stopped(folder, text):
    write(folder / "s.jsonl", *claude_call(1, "Bash", {"command": "npm i"}, text, is_error=True))


FEEDBACK = "The user rejected permission to use this tool with the following feedback: use pnpm"
STOPS = {
    "claude": (f"{REJECTED} To tell you how to proceed, the user said:\nuse pnpm", ["use pnpm"]),
    "claude, older": (f"{REJECTED} The user provided the following reason:  no", ["no"]),
    "claude, silent": (REJECTED, []),
    "claude, interrupted": ("Exit code 137\n[Request interrupted by user for tool use]", []),
    "opencode": (FEEDBACK, ["use pnpm"]),
    "codex": ("exec command rejected by user", []),
    "gemini": ("[Operation Cancelled] Reason: User denied execution.", []),
    "pi": ("Command aborted", []),
}


@pytest.mark.parametrize("name", STOPS)
async def test_a_call_that_the_user_stopped_has_not_failed(memoryd, tmp_path, name):
    text, words = STOPS[name]
    if name == "opencode":
        opencode_tool(tmp_path, "bash", status="error", error=text)
    elif name == "codex":
        codex_call(tmp_path, "shell", {"command": "npm i"}, text)
    elif name == "gemini":
        gemini_call(tmp_path, "run_shell_command", {}, text, "cancelled")
    elif name == "pi":
        write(tmp_path / "s.jsonl", pi_head(0, "s"), pi(1, "toolResult", text, isError=True))
    else:
        claude_stopped(tmp_path, text)
    await take(memoryd, tmp_path)
    turns = await memoryd.rows("turn")
    [result] = [turn for turn in turns if turn["form"] == "result"]
    assert (result["declined"], result["failed"], "pnpm" in result["text"]) == (True, False, False)
    assert [turn["text"] for turn in turns if turn["author"] == "person"] == words


async def test_a_command_s_output_cannot_speak_for_the_user(memoryd, tmp_path):
    write(tmp_path / "s.jsonl", *claude_call(1, "Bash", {"command": "cat x"}, STOPS["claude"][0]))
    await take(memoryd, tmp_path)
    assert await stored(memoryd, "author", "declined") == [("agent", False)] * 2


@pytest.mark.parametrize("tool", ["AskUserQuestion", "question", "request_user_input", "ask_user"])
async def test_an_answer_is_the_user_s_own_turn(memoryd, tmp_path, tool):
    if tool == "AskUserQuestion":
        details = {"answers": {"Which database?": "SQLite"}}
        write(tmp_path / "s.jsonl", *claude_call(1, tool, QUESTIONS, "Answered: SQLite", details))
    elif tool == "question":
        given = {"answers": [["SQLite"]]}
        opencode_tool(tmp_path, tool, status="completed", input=QUESTIONS, metadata=given)
    elif tool == "ask_user":
        gemini_call(tmp_path, tool, QUESTIONS, '{"answers": {"0": "SQLite"}}', "success")
    else:
        codex_call(tmp_path, tool, QUESTIONS, '{"answers": {"db": {"answers": ["SQLite"]}}}')
    await take(memoryd, tmp_path)
    turns = await stored(memoryd, "role", "author", "tool", "text")
    assert [turn for turn in turns if "SQLite" in turn[-1]] == [
        ("user", "person", tool, "Which database? SQLite")
    ]


TALK = [("user", FIRST), ("assistant", "Open."), ("user", VOID), ("assistant", "I will.")]
NUMBERED = [(n, *said) for n, said in enumerate(TALK, start=1)]
REWINDS = {
    "claude": [
        *(claude(n, role, text, parentUuid=f"u{n - 1}") for n, role, text in NUMBERED),
        claude(9, "user", FINAL, parentUuid="u2"),
    ],
    "codex": [
        codex_head(0, "s"),
        *(codex_says(*said) for said in NUMBERED),
        codex(8, "event_msg", type="thread_rolled_back", num_turns=1),
        codex_says(9, "user", FINAL),
    ],
    "pi": [
        pi_head(0, "s"),
        *(pi(n, role, text, f"m{n - 1}") for n, role, text in NUMBERED),
        pi(9, "user", FINAL, "m2"),
    ],
    "gemini": [
        gemini_head("s"),
        *(gemini(n, role.replace("assistant", "gemini"), text) for n, role, text in NUMBERED),
        {"$rewindTo": "g3"},
        gemini(9, "user", FINAL),
    ],
}


@pytest.mark.parametrize("name", [*REWINDS, "opencode"])
async def test_turns_that_the_user_took_back_are_marked(memoryd, tmp_path, name):
    if name == "opencode":
        db = OpenCode(tmp_path / "opencode.db")
        db.session("s", 0)
        for said in NUMBERED:
            db.says("s", *said)
        await take(memoryd, tmp_path)
        db.run("UPDATE session SET revert = ?", {"messageID": "s3"})
    else:
        write(tmp_path / "s.jsonl", *REWINDS[name])
    await take(memoryd, tmp_path)
    turns = await stored(memoryd, "text", "withdrawn")
    assert [text for text, withdrawn in turns if withdrawn] == [VOID, "I will."]
    assert len(turns) == (4 if name == "opencode" else 5)


@pytest.mark.usefixtures("each_store")
async def test_a_rule_goes_when_its_prompt_is_taken_back(tmp_path):
    async with serve(tmp_path) as memoryd:
        await hook(memoryd, "UserPromptSubmit", 1, prompt=VOID)
        assert "use spaces" in await memoryd.context()
        file = write(tmp_path / "logs/s.jsonl", *REWINDS["claude"])
        await take(memoryd, file)
        await memoryd.wait()
        assert (await stored(memoryd, "text", "withdrawn"))[0] == (VOID, True)
        context = await memoryd.context()
        assert "use spaces" not in context
        assert "use pnpm" in context


@pytest.mark.parametrize(
    ("count", "withdrawn"), [("1", [VOID]), (1.0, [VOID]), (0.5, []), ("all", []), (True, [])]
)
async def test_a_rollback_counts_however_its_number_is_saved(memoryd, tmp_path, count, withdrawn):
    rollback = codex(8, "event_msg", type="thread_rolled_back", num_turns=count)
    said = [codex_says(1, "user", FIRST), codex_says(2, "user", VOID)]
    write(tmp_path / "s.jsonl", codex_head(0, "s"), *said, rollback)
    await take(memoryd, tmp_path)
    assert [text for text, void in await stored(memoryd, "text", "withdrawn") if void] == withdrawn


TEAMMATE = f'<teammate-message teammate_id="fares">\n{VOID}\n</teammate-message>'
HOOK_PROMPT = f'<hook_prompt hook_run_id="stop:0">{VOID}</hook_prompt>'
OTHERS = {
    "claude --print": ([claude(1, "user", VOID, entrypoint="sdk-cli")], "script"),
    "typed into an application": (
        [claude(1, "user", VOID, entrypoint="sdk-ts", origin={"kind": "human"})],
        "person",
    ),
    "a teammate": ([claude(1, "user", TEAMMATE)], "agent"),
    "codex exec": ([codex_head(0, "s", source="exec"), codex_says(1, "user", VOID)], "script"),
    "a loaded tool": ([claude(1, "user", "Tool loaded.")], None),
    "a hook of Codex": ([codex_head(0, "s"), codex_says(1, "user", HOOK_PROMPT)], None),
}


@pytest.mark.parametrize(("records", "author"), OTHERS.values(), ids=OTHERS)
async def test_a_prompt_has_the_author_who_sent_it(memoryd, tmp_path, records, author):
    await take(memoryd, write(tmp_path / "s.jsonl", *records))
    assert await memoryd.rows("turn", "author") == ([author] if author else [])


@pytest.mark.parametrize(
    ("source_id", "kind"),
    [
        ("u1", "claude --print"),
        ("u1", "a loaded tool"),
        ("hook-1", "a teammate"),
        (f"{ms(1) / 1000:.3f}-user-{len(VOID)}", "codex exec"),
        (f"{ms(1) / 1000:.3f}-user-{len(HOOK_PROMPT)}", "a hook of Codex"),
    ],
)
async def test_importing_again_corrects_an_earlier_release(memoryd, tmp_path, source_id, kind):
    records, author = OTHERS[kind]
    agent, text = "codex" if "odex" in kind else "claude-code", VOID
    if kind == "a teammate":  # The transcript's copy was stored too.
        await memoryd.add(turn("u1", text := TEAMMATE, session="s", agent=agent, role="assistant"))
    await memoryd.add(turn(source_id, text, session="s", agent=agent))
    before = await stored(memoryd)
    await take(memoryd, write(tmp_path / "s.jsonl", *records))
    assert await stored(memoryd) == before
    assert set(await memoryd.rows("turn", "author")) == {author or "harness"}


@pytest.mark.parametrize(
    ("prompt", "source", "author"),
    [
        (VOID, "user", "person"),
        (VOID, "poll_event", "harness"),
        (VOID, "sdk", "script"),
        (TEAMMATE, None, "agent"),
    ],
)
async def test_a_hook_s_prompt_has_its_sender_too(memoryd, tmp_path, prompt, source, author):
    await hook(memoryd, "UserPromptSubmit", 1, prompt=prompt, source=source)
    await take(memoryd, write(tmp_path / "s.jsonl", claude(1, "user", prompt)))
    assert await memoryd.rows("turn", "author") == [author]


async def test_the_reason_of_a_gemini_hook_is_not_the_prompt_that_it_is_shown_as(memoryd, tmp_path):
    again = gemini(2, "user", VOID, displayContent=FIRST)
    records = gemini_head("s"), gemini(1, "user", FIRST), again, gemini(3, "user", FIRST)
    await take(memoryd, write(tmp_path / "s.jsonl", *records))
    expected = [("person", FIRST), ("harness", VOID), ("person", FIRST)]
    assert await stored(memoryd, "author", "text") == expected


async def test_a_gemini_compression_repeats_nothing(memoryd, tmp_path):
    said = [("user", FIRST), ("gemini", "Opened.")]
    summary = [
        ("user", "<state_snapshot>Tags.</state_snapshot>"),
        ("gemini", "Got it. Thanks for the additional context!"),
    ]
    write(
        tmp_path / "s.jsonl",
        gemini_head("s"),
        *(gemini(n, *message) for n, message in enumerate(said)),
        *(gemini(9, *message, id=f"new{n}") for n, message in enumerate(summary + said)),
        gemini(20, "user", FIRST),
    )
    await take(memoryd, tmp_path)
    assert await stored(memoryd) == [FIRST, "Opened.", FIRST]
