"""Calls, exchanges and fixes, which read the same for every agent."""

import random

import pytest

from memoryd.agents import AGENTS
from memoryd.capture.formats.values import call_text
from memoryd.distill.worklog import as_text, distil
from memoryd.reading.calls import read_call
from memoryd.reading.exchanges import read_session
from memoryd.reading.fixes import find_fixes
from tests.support.turns import agent, session, tool, user

FAILS = tool("Bash", "pytest -q", "KeyError: 'port' is unset", failed=True)
PASSES = tool("Bash", "pytest -q", "3 passed in 1s")
EDIT = tool("Edit", "/srv/shop/db.py\nold_string: a\nnew_string: b")


def call(name, arguments):
    return read_call(session(tool(name, call_text(arguments)))[0])


def test_an_edit_adds_only_its_new_lines():
    edit = {"file_path": "a.yml", "old_string": "x = 1", "new_string": "x = 1\nport: 80"}

    read = call("Edit", edit | {"replace_all": False})

    assert (read.paths, read.added) == (("a.yml",), ("port: 80",))


def test_a_script_ends_where_the_next_argument_begins():
    script = 'git commit -m "Round totals\nnote: twice"'

    assert call("Bash", {"command": script, "description": "Commit"}).subject == script


def test_the_commands_and_the_patch_of_a_script_are_read():
    ran = (
        r'text(await tools.exec_command({cmd:"cd web\nnpm test -- \"a b\"","workdir":"/srv/shop"}))'
    )
    patched = r'const p = "*** Begin Patch\n*** Add File: a.py\n+x = 1"; await tools.apply_patch(p)'

    [step] = [step for step in call("exec", ran).steps if step.job.purpose == "test"]
    patch = call("exec", patched)

    assert (step.text, step.folder) == ('npm test -- "a b"', "/srv/shop/web")
    assert (patch.paths, patch.added) == (("a.py",), ("x = 1",))
    assert call("exec", 'await tools.write_stdin({chars: "\\x03"})').kind == "script"


def test_an_unknown_tool_keeps_its_subject():
    read = call("mcp__tickets__open", {"query": "late orders"})

    assert (read.kind, read.edits, read.steps) == (None, False, ())
    assert "late orders" in read.subject


def test_an_exchange_runs_from_a_prompt_to_the_closing_message():
    turns = session(
        *(user("Fix the port."), agent("Looking."), FAILS, user("It is in db.py."), EDIT),
        *(agent("Fixed."), user("Never mind.", withdrawn=True), user("Now the docs.")),
    )

    first, second = read_session(turns).exchanges

    assert [message.typed for message in first.messages if message.typed] == [
        "Fix the port.",
        "It is in db.py.",
    ]
    assert (first.closing.turn.text, len(first.runs), len(first.edits)) == ("Fixed.", 1, 1)
    assert (second.prompt.typed, second.closing) == ("Now the docs.", None)


def test_what_was_refused_or_is_still_running_did_not_happen():
    reading = read_session(
        session(
            tool("Edit", "a.py", "No match", failed=True),
            tool("Bash", "make", "Rejected", declined=True),
            tool("Bash", "make dev", "Command running in background with ID: 1"),
        )
    )

    assert (reading.edits, reading.runs) == ([], [])


def test_edited_files_are_the_projects_own():
    reading = read_session(session(EDIT, tool("Write", "/tmp/try.py\ncontent: 1")), "/srv/shop")

    assert [reading.files(edit) for edit in reading.edits] == [["db.py"], []]


def test_a_plan_is_kept_step_by_step():
    turns = session(
        tool("TaskCreate", "subject: Add the index"),
        tool("TaskCreate", "subject: Write the docs"),
        tool("TaskUpdate", "taskId: 1\nstatus: completed"),
    )

    steps = [(step.text, step.finished) for step, _ in read_session(turns).plan]

    assert steps == [("Add the index", True), ("Write the docs", False)]


def test_a_fix_holds_what_came_after_the_last_failure():
    looks, installs = tool("Bash", "ls"), tool("Bash", "uv sync")

    (fix,) = find_fixes(read_session(session(FAILS, EDIT, FAILS, looks, installs, PASSES)))

    assert (fix.first.turn.id, fix.failure.turn.id, fix.retry.turn.id) == (2, 6, 12)
    assert (fix.edits, [step.text for step, _ in fix.steps]) == ([], ["uv sync"])


@pytest.mark.parametrize("rest", [[tool("Bash", "ruff check")], [EDIT] * 50 + [PASSES], [FAILS]])
def test_another_job_a_much_later_run_or_the_same_error_is_no_fix(rest):
    assert list(find_fixes(read_session(session(FAILS, *rest)))) == []


def tools_of(record, kind, *parts):
    tools = record.tools.items()
    return [(n, t) for n, t in tools if t.kind == kind and t.arguments.keys() >= set(parts)]


def spelt(chosen, **parts):
    """A call's name and text, as capture stores them."""
    name, record = chosen
    return name, call_text({record.arguments[part][0]: value for part, value in parts.items()})


def random_session(seed, record):
    """The seed decides what happens, and the agent's record how it is spelt."""
    events, spelling = random.Random(seed), random.Random(seed)
    steps = [user("Make the totals add up.")]
    for n in range(30):
        kind = events.choice(["run", "run", "edit", "talk"])
        if kind == "run":
            command = events.choice(["pytest -q", "cd web && npm test", "cat a.py", "uv sync"])
            failed = events.random() < 0.4
            output = f"KeyError: 'total_{n}' is unset" if failed else f"{n} passed in 1s"
            shell = spelling.choice(tools_of(record, "shell", "command"))
            steps.append(tool(*spelt(shell, command=command), output, failed))
        elif kind == "talk":
            steps += [agent(f"The sum in `cart_{n}` is rounded twice."), user(f"Try way {n} then.")]
        elif editors := tools_of(record, "edit", "path", "old", "new"):
            change = {"path": f"shop/m{n}.py", "old": "pass", "new": f"LIMIT = {n}"}
            steps.append(tool(*spelt(spelling.choice(editors), **change)))
        else:
            patch = f"*** Begin Patch\n*** Update File: shop/m{n}.py\n-pass\n+LIMIT = {n}"
            steps.append(tool(tools_of(record, "patch")[0][0], patch))
    return session(*steps)


def meaning(turns):
    reading = read_session(turns)
    actions = [(a.call.steps, a.call.paths, a.call.added, a.errors) for a in reading.actions]
    fixes = [(fix.failure.turns, fix.retry.turns) for fix in find_fixes(reading)]
    return actions, fixes, as_text(distil(turns, 4096))


@pytest.mark.parametrize("name", AGENTS)
def test_a_session_reads_the_same_under_every_agents_tool_names(name):
    expected = [meaning(random_session(seed, AGENTS["claude-code"])) for seed in range(8)]

    assert [meaning(random_session(seed, AGENTS[name])) for seed in range(8)] == expected
    assert any(fixes and "fixed: " in log for _, fixes, log in expected)
