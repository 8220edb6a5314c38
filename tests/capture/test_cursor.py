"""Cursor's transcripts and its editor's database, on files written after the published layouts."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from memoryd.capture.finding import find_files
from tests.capture.histories import take, write
from tests.capture.test_formats import AT, MS, read

CHAT, OTHER = (f"0000000{n}-4f0f-401b-8cb3-2111bf87890a" for n in (1, 2))


def says(role, *content):
    blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    return {"role": role, "message": {"content": blocks}}


def uses(name, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def ran(name, params, result, **more):
    call = {"name": name, "params": json.dumps(params), "result": json.dumps(result)}
    return {"type": 2, "toolFormerData": {"status": "completed"} | call | more}


STAMP = "<timestamp>Sunday, Mar 10, 2024, 1:00 PM (UTC+1)</timestamp>"
TRANSCRIPT = [
    says("user", f"{STAMP}\n<open_files>a.c</open_files>\n<user_query>\nBuild it\n</user_query>"),
    says("assistant", "On it\n\n[REDACTED]", uses("Shell", command="make")),
    says("assistant", "[REDACTED]", uses("StrReplace", path="/gone/my.shop/a.c", new_string="x")),
    says("assistant", uses("Shell", command="make")),
    says("assistant", uses("CallMcpTool", server="user-memoryd", toolName="recall")),
    says("user", "<system_reminder>Always be brief.</system_reminder>"),
    {"type": "turn_ended", "status": "success"},
]
MESSAGES = [
    {"type": 1, "text": "Build it", "createdAt": AT},
    {"type": 2, "text": "", "thinking": {"text": "Hmm"}},
    {"type": 2, "text": "On it"},
    ran("run_terminal_command_v2", {"command": "make"}, {"output": "No rule", "exitCodeV2": 2}),
    ran("edit_file_v2", {"relativeWorkspacePath": "a.c"}, {}),
    ran("run_terminal_command_v2", {"command": "make"}, {"output": "Built"}),
]


def transcript(home, records=TRANSCRIPT, slug="gone-my-shop", name=f"{CHAT}.jsonl"):
    return write(home / ".cursor/projects" / slug / "agent-transcripts" / CHAT / name, *records)


def database(file, table, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute(f"CREATE TABLE {table} (key TEXT UNIQUE, value BLOB)")
        values = [(k, json.dumps(v) if isinstance(v, dict) else v) for k, v in rows.items()]
        db.executemany(f"INSERT INTO {table} VALUES (?, ?)", values)
    return file


def editor(home, messages=MESSAGES, **more):
    names = [f"b{99 - n}" for n in range(len(messages))]  # The keys do not give the order.
    chat = {
        "createdAt": MS,
        "workspaceIdentifier": {"uri": {"fsPath": "/gone/my.shop"}},
        "fullConversationHeadersOnly": [{"bubbleId": name} for name in (*names, "deleted")],
    }
    rows = {f"bubbleId:{CHAT}:{name}": m for name, m in zip(names, messages, strict=True)}
    rows |= {f"composerData:{CHAT}": chat, "composerData:empty": None} | more
    return database(home / ".config/Cursor/User/globalStorage/state.vscdb", "cursorDiskKV", rows)


def test_a_transcript_gives_what_was_typed_said_and_called(tmp_path):
    turns = read(transcript(tmp_path))
    assert [(turn.role, turn.text.partition("\n")[0]) for turn in turns[:5]] == [
        *(("user", "Build it"), ("assistant", "On it")),
        *(("tool", "make"), ("tool", "/gone/my.shop/a.c"), ("tool", "make")),
    ]
    assert {(t.agent, t.session, t.folder, t.at) for t in turns} == {
        ("cursor", CHAT, "/gone/my.shop", datetime(2024, 3, 10, 12, 0, 59, tzinfo=UTC))
    }


def test_the_project_is_found_on_disk_and_the_time_from_the_file(tmp_path):
    (folder := tmp_path / "my-work" / "the_shop.v2").mkdir(parents=True)
    (tmp_path / "my").mkdir()
    slug = "".join(c if c.isalnum() else "-" for c in str(folder)).strip("-")
    file = transcript(tmp_path, [says("user", "Hello")], slug)
    os.utime(file, (MS / 1000, MS / 1000))
    assert [(t.folder, t.at.timestamp()) for t in read(file)] == [(str(folder), MS / 1000)]
    [lost] = read(transcript(tmp_path, [says("user", "Hello")], "gone-till"))
    assert lost.project.name == "gone-till"


def test_a_subagent_is_not_told_by_the_person(tmp_path):
    [turn] = read(transcript(tmp_path, TRANSCRIPT[:1], name=f"subagents/{OTHER}.jsonl"))
    assert (turn.parent, turn.speaker, turn.project.name) == (CHAT, "parent agent", "gone-my-shop")


@pytest.mark.parametrize("order", [(transcript, editor), (editor, transcript)])
async def test_a_chat_that_is_in_both_is_stored_once_with_its_results(memoryd, tmp_path, order):
    for save in order:
        await take(memoryd, save(tmp_path))
    await take(memoryd, transcript(tmp_path, [{"type": "turn_ended"}, *TRANSCRIPT]))
    rows = await memoryd.rows("turn")
    calls = {row["call_id"]: row["text"] for row in rows if row["form"] == "call"}
    results = [(calls[r["call_id"]], r["text"], r["failed"]) for r in rows if r["form"] == "result"]
    assert [row["text"] for row in rows if row["form"] == "message"] == ["Build it", "On it"]
    assert (len(rows), len(calls)) == (8, 3)
    assert results[::2] == [("make", "No rule", True), ("make", "Built", False)]
    assert {row["project"] for row in rows} == {"my.shop"}


def test_an_old_chat_is_filed_by_its_workspace_and_a_bad_row_is_named(tmp_path):
    call = ran("run_terminal_cmd", {"command": "rm x"}, {}, userDecision="rejected")
    old = {
        "conversation": [
            {"bubbleId": "1", "type": 1, "text": "Task 7 has ended", "isSimulatedMsg": True},
            {"bubbleId": "2", "type": 2},
        ],
        "capabilities": [{"data": {"bubbleDataMap": json.dumps({"2": call["toolFormerData"]})}}],
    }
    file = editor(tmp_path, [], **{f"composerData:{OTHER}": old, "composerData:cut": '{"a'})
    workspace = file.parents[1] / "workspaceStorage" / "1f"
    listed = {"composer.composerData": {"allComposers": [{"composerId": OTHER}]}}
    database(workspace / "state.vscdb", "ItemTable", listed)
    (workspace / "workspace.json").write_text('{"folder": "file:///c%3A/work/the%20till"}')
    before = file.read_bytes()
    *turns, fault = read(file)
    assert [(t.project.name, t.author, t.form, t.declined) for t in turns] == [
        ("the till", "harness", None, False),
        ("the till", None, "call", False),
        ("the till", None, "result", True),
    ]
    assert fault.reason.startswith("composerData:cut: not valid JSON")
    assert file.read_bytes() == before
    assert "cannot be read as Cursor's database" in read(workspace / "state.vscdb")[0].reason


def test_only_conversations_are_found(tmp_path):
    wanted = {transcript(tmp_path), editor(tmp_path)}
    write(tmp_path / ".cursor/projects/gone-shop/mcps/server/tools/a.json", {})
    assert set(find_files([tmp_path])) == wanted
