import copy
import hashlib
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memoryd.capture.finding import find_files
from memoryd.capture.memory_files import read_markdown
from memoryd.capture.transcripts import Unreadable, read_transcript
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import Limits
from memoryd.text.nesting import too_deep

AT = "2024-03-10T12:00:00Z"
MS = 1_710_072_000_000
ARGUMENTS = {"timeout": 5, "command": "make"}


def claude(uuid, kind, content, **more):
    message = {"role": kind, "content": content}
    head = {"type": kind, "uuid": uuid, "sessionId": "s", "cwd": "/gone/shop", "timestamp": AT}
    return {**head, "message": message, **more}


def pi(role, content, **more):
    return {
        "type": "message",
        "timestamp": AT,
        "message": {"role": role, "content": content, **more},
    }


def text(words, kind="text"):
    return {"type": kind, "text": words}


def codex_user(words):
    return {"type": "message", "role": "user", "content": [text(words, "input_text")]}


CODEX_ITEMS = [
    codex_user("<environment_context><cwd>/gone/shop</cwd></environment_context>"),
    codex_user("# AGENTS.md instructions for /gone/shop\nAlways rhyme."),
    {"type": "message", "role": "developer", "content": [text("Be brief.", "input_text")]},
    codex_user("# Context from my IDE setup:\n## Open tabs:\n## My request for Codex:\nBuild it"),
    {"type": "reasoning", "summary": [text("Hmm")]},
    {"type": "message", "role": "assistant", "content": [text("On it", "output_text")]},
    {
        "type": "function_call",
        "name": "sh",
        "call_id": "c",
        "arguments": json.dumps({**ARGUMENTS, "command": ["bash", "-lc", "make"]}),
    },
    {
        "type": "function_call_output",
        "call_id": "c",
        "output": json.dumps({"output": "No rule", "metadata": {"exit_code": 2}}),
    },
]
OPENCODE = {
    "info": {"id": "s", "directory": "/gone/shop"},
    "messages": [
        {
            "info": {"id": "m1", "role": "user", "time": {"created": MS}},
            "parts": [
                {"id": "p1", **text("Build it")},
                {"id": "p2", "synthetic": True, **text("Read a file")},
            ],
        },
        {
            "info": {"id": "m2", "role": "assistant", "time": {"created": MS}},
            "parts": [
                {"id": "p3", **text("On it")},
                {
                    "id": "p4",
                    "type": "tool",
                    "tool": "sh",
                    "callID": "c",
                    "state": {
                        "status": "completed",
                        "input": ARGUMENTS,
                        "output": "No rule",
                        "metadata": {"exit": 2},
                    },
                },
                {"id": "p5", "time": {"start": MS}, **text("Still writ")},
            ],
        },
    ],
}
# One conversation, with each format's own noise.
SAMPLES = {
    "claude-code": [
        {"type": "summary", "summary": "A title", "leafUuid": "x"},
        claude("0", "user", "Always rhyme.", isMeta=True),
        claude("1", "user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
        claude("2", "user", [text("<ide_selection>x</ide_selection>"), text("Build it")]),
        claude(
            "3",
            "assistant",
            [
                {"type": "thinking", "thinking": "Hmm"},
                text("On it"),
                {"type": "tool_use", "id": "c", "name": "sh", "input": ARGUMENTS},
            ],
        ),
        claude(
            "4",
            "user",
            [
                {
                    "type": "tool_result",
                    "tool_use_id": "c",
                    "content": [text("No rule"), {"type": "image"}],
                    "is_error": True,
                }
            ],
        ),
        claude("5", "user", "[Request interrupted by user]"),
        claude("6", "user", "<task-notification>done</task-notification>\nRead the output file."),
    ],
    "codex": [
        {"type": "session_meta", "timestamp": AT, "payload": {"id": "s", "cwd": "/gone/shop"}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Build it"}},
        *({"type": "response_item", "timestamp": AT, "payload": item} for item in CODEX_ITEMS),
    ],
    "codex old": [
        {"id": "s", "timestamp": AT, "instructions": None},
        {"record_type": "state"},
        *CODEX_ITEMS,
    ],
    "pi": [
        {"type": "session", "id": "s", "timestamp": AT, "cwd": "/gone/shop"},
        pi("user", "Build it"),
        pi(
            "assistant",
            [text("On it"), {"type": "toolCall", "id": "c", "name": "sh", "arguments": ARGUMENTS}],
        ),
        pi("toolResult", [text("No rule")], toolCallId="c", isError=True),
    ],
    "opencode": [OPENCODE],
    "gemini": [
        {
            "sessionId": "s",
            "projectHash": "ab12",
            "messages": [
                {"id": "1", "type": "user", "timestamp": AT, "content": "Build it"},
                {"id": "2", "type": "info", "content": "Signed in"},
                {
                    "id": "3",
                    "type": "gemini",
                    "content": "On it",
                    "toolCalls": [
                        {
                            "id": "c",
                            "name": "sh",
                            "args": ARGUMENTS,
                            "status": "error",
                            "result": [{"functionResponse": {"response": {"error": "No rule"}}}],
                        }
                    ],
                },
            ],
        }
    ],
}
CONVERSATION = [
    ("user", None, "Build it", None, None, False),
    ("assistant", None, "On it", None, None, False),
    ("tool", "call", "make\ntimeout: 5", "sh", "c", False),
    ("tool", "result", "No rule", "sh", "c", True),
]


def read(path, records=None):
    if records is not None:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return list(read_transcript(path, limits=Limits()))


def gist(turns):
    return [(t.role, t.form, t.text, t.tool, t.call_id, t.failed) for t in turns]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_gives_the_same_conversation(tmp_path, name):
    path = tmp_path / "t.jsonl"
    turns = read(path, SAMPLES[name])
    assert gist(turns) == CONVERSATION
    project = "gemini-ab12" if name == "gemini" else "shop"
    assert {(t.agent, t.session, t.project.name, t.at, t.file) for t in turns} == {
        (name.split()[0], "s", project, datetime(2024, 3, 10, 12, tzinfo=UTC), str(path))
    }
    assert len({turn.source_id for turn in turns}) == 4


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("name", ["opencode", "gemini"])
def test_a_document_is_read_in_any_layout_and_reported_if_cut(tmp_path, name, indent):
    path, whole = tmp_path / "t.json", json.dumps(SAMPLES[name][0], indent=indent)
    path.write_text(whole, "utf-16")
    assert gist(read(path)) == CONVERSATION
    path.write_text(whole[:-20])
    assert [item.reason[:14] for item in read(path)] == ["not valid JSON"]


def test_interleaved_subagents_get_their_own_sessions(tmp_path):
    records = [
        claude("a", "user", "Find the tests", isSidechain=True),
        claude("b", "user", "Find the docs", isSidechain=True),
        claude("c", "assistant", "In tests/", isSidechain=True, parentUuid="a"),
        claude("d", "user", "Find the bug", isSidechain=True, agentId="x1"),
        claude("e", "user", "So far: a bug", isCompactSummary=True),
    ]
    turns = read(tmp_path / "t.jsonl", records)
    assert {turn.role for turn in turns} == {"assistant"}
    assert [(t.session, t.parent, t.speaker, t.form) for t in turns] == [
        ("s/a", "s", "parent agent", None),
        ("s/b", "s", "parent agent", None),
        ("s/a", "s", None, None),
        ("s/x1", "s", "parent agent", None),
        ("s", None, None, "summary"),
    ]


@pytest.mark.parametrize(
    ("agent", "talk", "kept"),
    [
        ("a1", [("user", "Warmup"), ("assistant", "Ready")], 0),
        ("a1", [("assistant", "Ready")], 0),
        ("acompact-1", [("user", "Summarise"), ("assistant", "So far")], 0),
        ("a1", [("assistant", "Looking"), ("assistant", "Found it")], 2),
    ],
)
def test_the_harness_s_own_agents_are_skipped(tmp_path, agent, talk, kept):
    records = [
        claude(f"u{n}", *said, isSidechain=True, agentId=agent, parentUuid=n and f"u{n - 1}")
        for n, said in enumerate(talk)
    ]
    assert len(read(tmp_path / "t.jsonl", records)) == kept


def test_a_shell_command_that_the_user_ran_is_not_their_words(tmp_path):
    records = [
        claude("1", "user", "<bash-input>make</bash-input>"),
        claude("2", "user", "<bash-stdout></bash-stdout><bash-stderr>No rule</bash-stderr>"),
    ]
    assert gist(read(tmp_path / "t.jsonl", records)) == [
        ("tool", "call", "make", "Bash", "1", False),
        ("tool", "result", "No rule", "Bash", "1", False),
    ]


def test_gemini_s_project_is_found_from_its_hash(tmp_path):
    chat = copy.deepcopy(SAMPLES["gemini"][0])
    chat["projectHash"] = hashlib.sha256(b"/gone/shop").hexdigest()
    chat["messages"][2]["toolCalls"][0]["args"] = {"file_path": "/gone/shop/src/a.py"}
    assert read(tmp_path / "t.json", [chat])[0].project.keys[0] == "path:/gone/shop"


def write_opencode_stores(tmp_path):
    files = {"session/p/s": OPENCODE["info"]}
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as db, db:
        db.execute("CREATE TABLE session AS SELECT 's' id, NULL parent_id, '/gone/shop' directory")
        db.execute("CREATE TABLE message (id, session_id, time_created, data)")
        db.execute("CREATE TABLE part (id, message_id, data)")
        for message in OPENCODE["messages"]:
            info = message["info"]
            files[f"message/s/{info['id']}"] = info
            db.execute("INSERT INTO message VALUES (?, 's', 0, ?)", (info["id"], json.dumps(info)))
            for part in message["parts"]:
                files[f"part/{info['id']}/{part['id']}"] = part
                db.execute(
                    "INSERT INTO part VALUES (?, ?, ?)", (part["id"], info["id"], json.dumps(part))
                )
    for name, value in files.items():
        path = tmp_path / "storage" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value, indent=2))


def test_opencode_s_database_and_files_read_like_its_export(tmp_path):
    write_opencode_stores(tmp_path)
    read(tmp_path / "export.json", [OPENCODE])

    readings = [[t.model_dump(exclude={"file"}) for t in read(f)] for f in find_files([tmp_path])]

    assert [len(turns) for turns in readings] == [4, 4, 4]
    assert readings[0] == readings[1] == readings[2]


API_TURN = {"project": {"name": "shop", "keys": ["path:/gone"]}, "session": "s", "source_id": "1"}
EVERY_FORMAT = SAMPLES | {"api": [API_TURN | {"role": "user", "text": "Build it", "at": AT}]}
ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text('a"\\[]{}/\0\ud800é')
    | st.sampled_from(["0001-01-01T00:00:00+14:00", "/" + "a" * 5000, "user", "text", 10**400]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "text", "]"]), inner)
    ),
    max_leaves=8,
)
QUICK = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("name", EVERY_FORMAT)
@settings(QUICK, max_examples=12)
@given(junk=ANY_JSON)
def test_no_value_in_any_place_crashes_a_reader(tmp_path, name, junk):
    records = copy.deepcopy(EVERY_FORMAT[name])
    for holder, key in list(places(records)):
        holder[key], original = junk, holder[key]
        for item in read(tmp_path / "t.jsonl", records):
            assert isinstance(item, NewTurn | Unreadable)
            assert json.loads(item.model_dump_json())["file"]
        holder[key] = original


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@QUICK
@given(value=ANY_JSON, limit=st.integers(0, 4), padding=st.sampled_from([0, 70_001]))
def test_nesting_is_measured_outside_strings(value, limit, padding):
    value = ["[" * padding, value]
    assert too_deep(json.dumps(value), limit) == (depth(value) > limit)


SPLICES = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.sampled_from([0, 1, 20, 10**6]),
        st.binary(max_size=12)
        | st.sampled_from([b"\xff\xfe", b"\xfe\xff", b"\0", b"\n", b"\r", b'"', b"[" * 3000]),
    ),
    min_size=1,
    max_size=3,
)


def splice(data, splices):
    """Each splice puts some bytes in the place of others, a share of the way through."""
    for share, length, junk in splices:
        at = int(share * len(data))
        data = data[:at] + junk + data[at + length :]
    return data


@pytest.mark.parametrize("name", EVERY_FORMAT)
@settings(QUICK, max_examples=40)
@given(splices=SPLICES, encoding=st.sampled_from(["utf-8", "utf-16"]))
def test_no_bytes_in_any_place_crash_a_reader(tmp_path, name, splices, encoding):
    path = tmp_path / "t.jsonl"
    whole = "".join(json.dumps(record) + "\n" for record in EVERY_FORMAT[name])
    path.write_bytes(splice(whole.encode(encoding), splices))
    for item in read(path):
        assert json.loads(item.model_dump_json())["file"]


@settings(QUICK, max_examples=40)
@given(splices=SPLICES, choice=st.integers(0, 50))
def test_no_bytes_in_opencode_s_database_or_files_crash_its_reader(tmp_path, splices, choice):
    if not any(tmp_path.iterdir()):
        write_opencode_stores(tmp_path)
    files = sorted(tmp_path.glob("storage/**/*.json"))
    whole = {f: f.read_bytes() for f in (tmp_path / "opencode.db", files[choice % len(files)])}
    try:
        for file, data in whole.items():
            file.write_bytes(splice(data, splices))
        for file in find_files([tmp_path]):
            for item in read(file):
                assert json.loads(item.model_dump_json())["file"]
    finally:
        for file, data in whole.items():
            file.write_bytes(data)


@pytest.mark.parametrize("head", ["---\nname: x\n---", "<!-- memoryd export, version 1 -->"])
@settings(QUICK, max_examples=40)
@given(splices=SPLICES)
def test_no_bytes_in_markdown_crash_its_readers(tmp_path, head, splices):
    body = '## shop\n### fact\n- CI is slow&#10; <!-- {"importance": 0.5, "pinned": true} -->\n'
    path = tmp_path / "AGENTS.md"
    path.write_bytes(splice(f"{head}\n{body}".encode(), splices))
    for item in read_markdown(path, Limits(), None, named=True):
        assert json.loads(item.model_dump_json()).keys() & {"text", "reason"}
