"""Whatever an agent keeps of a conversation, and wherever, an import finds it."""

import json
import os
import time

import pytest
import zstandard

from memoryd.capture.formats import usual_places
from memoryd.capture.transcripts import Tail
from memoryd.doctor.capture import missed_session
from memoryd.schemas.settings import Limits
from tests.capture.histories import (
    START,
    OpenCode,
    at,
    claude,
    claude_call,
    codex,
    codex_head,
    codex_says,
    codex_script,
    command,
    gemini,
    gemini_head,
    stored,
    take,
    write,
)
from tests.support.service import serve


async def test_a_codex_thread_keeps_its_turns_across_files_and_cuts(memoryd, tmp_path):
    opening = codex_head(0, "s"), codex_says(1, "user", "one")
    first = write(tmp_path / "a.jsonl", *opening, codex_says(2, "assistant", "two"))
    write(tmp_path / "b.jsonl", codex_head(10, "s"), codex_says(11, "user", "three"))
    await take(memoryd, tmp_path)
    write(first, *opening, codex_says(20, "assistant", "four"))
    await take(memoryd, tmp_path)
    assert await stored(memoryd) == ["one", "two", "three", "four"]


async def test_a_compressed_rollout_is_read_and_a_damaged_one_is_named(memoryd, tmp_path):
    plain = write(tmp_path / "plain", codex_head(0, "s"), codex_says(1, "user", "one"))
    packed = zstandard.compress(plain.read_bytes())
    for name, data in ("good", packed), ("cut", packed[:-9]), ("junk", b"not compressed"):
        (tmp_path / f"{name}.jsonl.zst").write_bytes(data)
    report = await take(memoryd, tmp_path)
    assert await stored(memoryd) == ["one"]
    named = sorted(fault.file for fault in report.unreadable)
    assert named == [str(tmp_path / f"{name}.jsonl.zst") for name in ("cut", "junk")]


async def test_code_mode_gives_the_commands_that_a_script_ran(memoryd, tmp_path):
    added = {"type": "FileChange", "changes": {"a.py": {"type": "add", "content": "X = 1"}}}
    recalled = {"type": "McpToolCall", "server": "memoryd", "tool": "recall"}
    write(
        tmp_path / "s.jsonl",
        codex_head(0, "s"),
        *codex_script(1, command("make", "No rule", 2), added, command("make", "Built", 0)),
        *codex_script(5, recalled),
        *codex_script(9, output="Script failed\nSyntaxError"),
    )
    await take(memoryd, tmp_path)
    assert await stored(memoryd, "form", "text", "failed") == [
        ("call", "make", False),
        ("result", "No rule", True),
        ("call", "*** Begin Patch\n*** Add File: a.py\n+X = 1\n*** End Patch", False),
        ("result", "(no output)", False),
        ("call", "make", False),
        ("result", "Built", False),
        ("call", "text(await tools.exec_command({cmd}))", False),
        ("result", "Script failed\nSyntaxError", True),
    ]


async def test_a_subagent_s_report_is_in_its_parent_s_session(memoryd, tmp_path):
    content = [{"text": "Message Type: FINAL_ANSWER\nPayload:\nAn index is missing."}]
    report = codex(1, "response_item", type="agent_message", content=content)
    await take(memoryd, write(tmp_path / "s.jsonl", codex_head(0, "s"), report))
    assert await stored(memoryd, "session", "author", "text") == [
        ("s", "agent", "An index is missing.")
    ]


async def test_opencode_2_s_tables_are_read(memoryd, tmp_path):
    db = OpenCode(tmp_path / "opencode.db")
    db.session("s", 0, "session_v2")
    db.says_2("s", 1, "user", text="Build it")
    db.says_2("s", 2, "synthetic", text="A reminder")
    state = {"status": "completed", "input": {"command": "make"}, "metadata": {"exit": 2}}
    state["content"] = [{"type": "text", "text": "No rule"}]
    tool = {"type": "tool", "id": "c", "name": "shell", "state": state}
    db.says_2("s", 3, "assistant", content=[{"type": "text", "text": "On it"}, tool])
    db.says_2("s", 4, "assistant", content=[{"type": "text", "text": "Still writ"}], time={})
    await take(memoryd, tmp_path)
    assert await stored(memoryd, "role", "text", "failed") == [
        ("user", "Build it", False),
        ("assistant", "On it", False),
        ("tool", "make", False),
        ("tool", "No rule", True),
    ]


async def test_opencode_2_s_scripts_that_only_call_memoryd_are_not_stored(memoryd, tmp_path):
    def script(*tools, status="completed"):
        code = "; ".join(f"tools.{tool}()" for tool in tools)
        state = {"status": status, "input": {"code": code}}
        if status == "completed":
            state |= {"output": "ok", "metadata": {"toolCalls": [{"tool": t} for t in tools]}}
        return [{"type": "tool", "id": code, "name": "execute", "state": state}]

    db = OpenCode(tmp_path / "opencode.db")
    db.session("s", 0, "session_v2")
    db.says_2("s", 1, "assistant", content=script("memoryd.recall", "memoryd.note"))
    db.says_2("s", 2, "assistant", content=script("memoryd.show", "jira.close"))
    db.says_2("s", 3, "assistant", content=script("memoryd.remember", status="running"))
    await take(memoryd, tmp_path)
    assert await stored(memoryd) == ["code: tools.memoryd.show(); tools.jira.close()", "ok"]


async def test_a_database_of_an_unknown_version_is_named(memoryd, tmp_path):
    db = OpenCode(tmp_path / "opencode.db")
    for table in "session", "session_v2":
        db.run(f"ALTER TABLE {table} RENAME TO next_{table}")
    [fault] = (await take(memoryd, tmp_path)).unreadable
    assert "no table of sessions" in fault.reason


@pytest.mark.parametrize("followed", ["", "opencode.db"])
async def test_following_opencode_takes_only_what_is_new(tmp_path, followed):
    db = OpenCode(tmp_path / "data/opencode.db")
    db.session("old", 0)
    db.says("old", 1, "user", "left to import")
    settings = {"capture": {"folders": [str(db.path.parent / followed)]}}
    async with serve(tmp_path / "home", workers={"poll_seconds": 0.1}, **settings) as memoryd:
        await memoryd.wait()
        db.session("new", 2)
        db.says("new", time.time() - START.timestamp(), "user", "said just now")
        await memoryd.until(lambda status: status.counts.turns)
        assert await stored(memoryd) == ["said just now"]


def test_a_followed_database_is_not_read_from_the_top_again(tmp_path):
    db = OpenCode(tmp_path / "opencode.db")
    db.session("s", 0)
    db.says("s", 1, "user", "one")
    tail = Tail(db.path, Limits())
    assert [len(list(tail.read())) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("name", ["out.txt", "../../secret.txt", "link.txt"])
async def test_long_output_comes_from_the_session_s_own_side_files(memoryd, tmp_path, name):
    side = tmp_path / "s/tool-results"
    side.mkdir(parents=True)
    (side / "out.txt").write_text("line 1\nerror: no font")
    (tmp_path / "secret.txt").write_text("not for the store")
    (side / "link.txt").symlink_to(tmp_path / "secret.txt")
    preview = f"<persisted-output>\nOutput too large. Full output saved to: {side}/{name}\n\nline 1"
    await take(memoryd, write(tmp_path / "s.jsonl", *claude_call(1, "Bash", {}, preview)))
    assert (await stored(memoryd))[1] == (
        "line 1\nerror: no font" if name == "out.txt" else preview
    )


@pytest.mark.parametrize("side", ["tool-output/a", "shell/global/a", "tool-outputs/session-s/a"])
async def test_other_agents_side_files_are_read_too(memoryd, tmp_path, side):
    (file := tmp_path / side).parent.mkdir(parents=True)
    file.write_text("line 1\nline 2")
    if "session" in side:
        file.write_text("<untrusted_context>\nline 1\nline 2\n</untrusted_context>")
        response = {"output": f"Output too large. For full output see: {file}\nline 2"}
        call = {"id": "c", "name": "sh", "result": [{"functionResponse": {"response": response}}]}
        write(
            tmp_path / "chats/s.jsonl", gemini_head("s"), gemini(1, "gemini", "", toolCalls=[call])
        )
    else:
        state = {"status": "completed", "output": "line 2", "metadata": {"outputPath": str(file)}}
        if "shell" in side:
            state["output"] += f"\n[showing lines 2-2 of 2; full output saved to {file}]"
            state["metadata"] = {"truncated": True}
        db = OpenCode(tmp_path / "opencode.db")
        db.session("s", 0)
        db.says("s", 1, "assistant", {"type": "tool", "tool": "sh", "state": state})
    await take(memoryd, tmp_path)
    assert await stored(memoryd) == ["sh", "line 1\nline 2"]


@pytest.mark.parametrize("also_recorded", [None, 2, 3])
async def test_a_queued_prompt_is_stored_once(memoryd, tmp_path, also_recorded):
    row = {"type": "queue-operation", "sessionId": "s", "timestamp": at(2), "content": "Spare rye."}
    records = [
        claude(1, "user", "Raise prices."),
        row | {"operation": "enqueue"},
        row | {"operation": "remove", "reason": "absorbed_mid_turn"},
        row | {"operation": "enqueue", "content": "Never mind."},
        row | {"operation": "popAll", "content": "Never mind."},
        claude(5, "assistant", "Done."),
    ]
    if also_recorded:
        attachment = {"type": "queued_command", "prompt": "Spare rye."}
        records.insert(also_recorded, claude(3, "attachment", None, attachment=attachment))
    await take(memoryd, write(tmp_path / "s.jsonl", *records))
    assert await stored(memoryd, "author", "text") == [
        ("person", "Raise prices."),
        ("person", "Spare rye."),
        ("agent", "Done."),
    ]


async def test_gemini_s_snapshots_are_stored_once(memoryd, tmp_path):
    one, two, three = gemini(1, "user", "one"), gemini(2, "gemini", "two"), gemini(3, "user", "3")
    records = gemini_head("s"), one, {"$set": {"messages": [one, two]}}, three
    await take(memoryd, write(tmp_path / "s.jsonl", *records))
    assert await stored(memoryd) == ["one", "two", "3"]


async def test_colour_codes_are_not_stored(memoryd, tmp_path):
    output = "\x1b[31mFAIL\x1b[0m \x1b[1mcarousel\x1b(B\x1b[m \x1b]8;;file:///a\x07spins\x1b[2K"
    await take(memoryd, write(tmp_path / "s.jsonl", *claude_call(1, "Bash", {}, output)))
    hit, *_ = await memoryd.recall("carousel")
    assert hit.text == "FAIL carousel spins"


async def test_claude_code_s_notes_become_memories_of_their_project(memoryd, tmp_path):
    write(tmp_path / "-gone-shop/s.jsonl", claude(1, "user", "Hello"))
    notes = tmp_path / "-gone-shop/memory"
    notes.mkdir()
    (notes / "MEMORY.md").write_text("# Notes\n- [Port](port.md) - where it is\n- CI takes an hour")
    note = "Staging is on port 5544.\n\n**Why:** 5432 is taken."
    (notes / "port.md").write_text(f"---\nname: Port\ntype: project\n---\n{note}\n")
    assert (await take(memoryd, tmp_path, exclude=["shop"])).memories == 0
    await take(memoryd, tmp_path)
    assert [(row["project"], row["text"]) for row in await memoryd.rows("memory")] == [
        ("shop", "Notes: CI takes an hour"),
        ("shop", note),
    ]


async def test_notes_are_followed_unless_old_excluded_or_forgotten(tmp_path):
    def note(folder, name, text):
        file = tmp_path / "logs" / folder / "memory" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
        return file

    write(tmp_path / "logs/-gone-shop/s.jsonl", claude(1, "user", "Hello"))
    write(tmp_path / "logs/-gone-diary/s.jsonl", claude(2, "user", "Hi", "s2", cwd="/gone/diary"))
    os.utime(note("-gone-shop", "old.md", "Left to import"), (0, 1e9))
    capture = {"folders": [str(tmp_path / "logs")], "exclude": ["diary"]}
    async with serve(tmp_path / "home", mode="write", capture=capture) as memoryd:
        note("-gone-diary", "MEMORY.md", "- Dear diary")
        note("-gone-shop", "MEMORY.md", "- CI takes an hour")
        await memoryd.runtime.watcher.catch_up()
        assert await memoryd.rows("memory", "text") == ["CI takes an hour"]
        await memoryd.call("forget", id="m1")
        note("-gone-shop", "MEMORY.md", "- CI takes an hour\n- Staging is on port 5544")
        await memoryd.runtime.watcher.catch_up()
        assert await memoryd.rows("memory", "text") == ["Staging is on port 5544"]


async def test_linked_folders_are_read_once_and_the_newest_file_first(memoryd, tmp_path):
    for n, place in enumerate(("logs/a", "synced", "logs/c", "beside")):
        file = write(tmp_path / place / "s.jsonl", claude(n, "user", place, f"s{n}"))
        os.utime(file, (0, 1e9 + n))
    for name, target in ("b", "synced"), ("again", "synced"), ("loop", "logs"), ("up", "."):
        (tmp_path / "logs" / name).symlink_to(tmp_path / target)
    assert (await take(memoryd, tmp_path / "logs")).files == 3
    assert await stored(memoryd) == ["logs/c", "synced", "logs/a"]


async def test_the_project_that_was_worked_on_last_is_imported_first(memoryd, tmp_path):
    for n, project in enumerate(("shop", "blog", "blog", "shop")):
        record = claude(n, "user", f"{project} {n}", f"s{n}") | {"cwd": f"/gone/{project}"}
        os.utime(write(tmp_path / f"{n}.jsonl", record), (0, 1e9 + n))
    await take(memoryd, tmp_path)
    assert await stored(memoryd) == ["shop 3", "shop 0", "blog 2", "blog 1"]


def test_archives_and_moved_folders_are_among_the_usual_places(tmp_path):
    def places(agent, **env):
        found = usual_places({"HOME": str(tmp_path), **env})[agent]
        return [str(place).removeprefix(str(tmp_path)) for place in found]

    assert places("codex") == ["/.codex/sessions", "/.codex/archived_sessions"]
    assert places("opencode", OPENCODE_DB="/data/mine.db")[0] == "/data/mine.db"
    assert places("opencode", OPENCODE_DB="mine.db")[0] == "/.local/share/opencode/mine.db"
    (tmp_path / ".pi/agent").mkdir(parents=True)
    (tmp_path / ".pi/agent/settings.json").write_text(json.dumps({"sessionDir": "~/talks"}))
    assert places("pi") == ["/talks", "/.pi/agent/sessions"]
    assert places("pi", PI_CODING_AGENT_SESSION_DIR="/data/pi")[0] == "/data/pi"


async def test_doctor_compares_the_newest_session_with_the_store(memoryd, tmp_path):
    async def missed():
        runtime = memoryd.runtime
        return await missed_session(runtime.store.read, tmp_path, runtime.settings, time.time())

    assert await missed() is None
    file = write(tmp_path / "s.jsonl", claude(1, "user", "one"))
    assert "is not stored (none is stored)" in await missed()
    await take(memoryd, file)
    write(file, claude(1, "user", "one"), claude(900, "assistant", "two"))
    assert "is not all stored (the newest stored is from 2026-05" in await missed()
    await take(memoryd, file)
    await memoryd.call("forget", session="s")
    assert await missed() is None
    write(file, {"format": "of tomorrow"})
    assert "is unreadable: not a transcript in a known format" in await missed()
