"""Small transcripts in each agent's format, and importing them into a running service."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from memoryd.capture.finding import find_files
from memoryd.capture.formats import notes
from memoryd.capture.importer import import_all
from memoryd.schemas.settings import Limits

START = datetime(2026, 5, 30, 9, tzinfo=UTC)
FOLDER = "/gone/shop"
REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def ms(seconds):
    return int(1000 * (START.timestamp() + seconds))


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


async def take(memoryd, *paths, exclude=()):
    return await import_all(
        find_files(paths, notes.PATTERNS),
        memoryd.owner.call,
        named=paths,
        stored_memories=None,
        limits=Limits(),
        exclude=exclude,
        project=None,
        dry_run=False,
        on_progress=lambda _: None,
    )


async def stored(memoryd, *fields):
    rows = await memoryd.rows("turn")
    return [tuple(row[f] for f in fields) if fields else row["text"] for row in rows]


async def hook(memoryd, name, number, **event):
    event = {"hook_event_name": name, "session_id": "s", "cwd": FOLDER, **event}
    await memoryd.call("hook", agent="claude-code", id=str(number), event=event)
    await memoryd.wait()


def claude(n, kind, content, session="s", **more):
    head = {"type": kind, "uuid": f"u{n}", "sessionId": session, "cwd": FOLDER, "timestamp": at(n)}
    return {**head, "message": {"role": kind, "content": content}, **more}


def claude_call(n, tool, arguments, output, details=None, **result):
    use = {"type": "tool_use", "id": f"c{n}", "name": tool, "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": f"c{n}", "content": output, **result}
    return claude(n, "assistant", [use]), claude(n + 1, "user", [answer], toolUseResult=details)


def codex(n, kind, /, **payload):
    return {"timestamp": at(n), "type": kind, "payload": payload}


def codex_head(n, thread, **more):
    return codex(n, "session_meta", id=thread, cwd=FOLDER, **more)


def codex_says(n, role, text):
    return codex(n, "response_item", type="message", role=role, content=[{"text": text}])


def codex_script(n, *items, output="Script completed"):
    code = "text(await tools.exec_command({cmd}))"
    return (
        codex(
            n, "response_item", type="custom_tool_call", name="exec", call_id=f"c{n}", input=code
        ),
        *(codex(n + 1, "event_msg", type="item_completed", item=item) for item in items),
        codex(
            n + 2, "response_item", type="custom_tool_call_output", call_id=f"c{n}", output=output
        ),
    )


def command(line, output, exit_code):
    ran = {"type": "CommandExecution", "command": ["/bin/bash", "-lc", line]}
    return ran | {"aggregated_output": output, "exit_code": exit_code}


def pi_head(n, session, **more):
    return {"type": "session", "id": session, "cwd": FOLDER, "timestamp": at(n), **more}


def pi(n, role, content, parent=None, **more):
    message = {"role": role, "content": content, **more}
    ids = {"id": f"m{n}", "parentId": parent}
    return {"type": "message", **ids, "timestamp": at(n), "message": message}


def gemini_head(session, kind="main"):
    return {"sessionId": session, "projectHash": "ab12", "startTime": at(0), "kind": kind}


def gemini(n, kind, content, **more):
    return {"id": f"g{n}", "timestamp": at(n), "type": kind, "content": content, **more}


class OpenCode:
    """A database with the tables of both major versions, as an upgrade leaves it."""

    def __init__(self, path):
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        sessions = "(id, parent_id, directory, time_created, revert, fork_session_id)"
        self.run(f"CREATE TABLE session {sessions}")
        self.run(f"CREATE TABLE session_v2 {sessions}")
        self.run("CREATE TABLE message (id, session_id, time_created, data)")
        self.run("CREATE TABLE part (id, message_id, data)")
        self.run("CREATE TABLE session_message (id, session_id, type, seq, time_created, data)")

    def run(self, sql, *values):
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute(sql, [json.dumps(v) if isinstance(v, dict) else v for v in values])

    def session(self, name, n, table="session", revert=None, fork_of=None):
        values = name, FOLDER, ms(n), revert, fork_of
        self.run(f"INSERT INTO {table} VALUES (?, NULL, ?, ?, ?, ?)", *values)

    def says(self, session, n, role, part):
        name, info = f"{session}{n}", {"role": role, "time": {"created": ms(n)}}
        part = {"type": "text", "text": part} if isinstance(part, str) else part
        self.run("INSERT INTO part VALUES (?, ?, ?)", f"p{name}", name, part)
        self.run("INSERT INTO message VALUES (?, ?, ?, ?)", name, session, ms(n), info)

    def says_2(self, session, n, kind, **data):
        data = {"time": {"created": ms(n), "completed": ms(n)}, **data}
        values = f"v2{session}{n}", session, kind, n, ms(n), data
        self.run("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?)", *values)
