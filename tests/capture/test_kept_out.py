"""What is captured by no route: memoryd's own output, and sessions that ran with hooks off."""

import json
import os
import time
from datetime import UTC, datetime

import pytest

from memoryd import unrecorded
from memoryd.service.echoes import NOTE
from tests.hooks.test_program import run
from tests.support.service import serve, turn

OUTPUT = "m1  shop  fact\nThe staging database is heron."
ECHOING = [
    'memoryd recall "staging database"',
    "cd shop && ~/.local/bin/memoryd context | head -40",
    "TZ=UTC uv run memoryd show m1 2>&1",
    "python3 -m memoryd export",
]
OTHERS = ["memoryd doctor", 'grep -r "memoryd recall" docs', "echo memoryd recall", "ls memoryd"]


def ran(number, command, output=OUTPUT, **fields):
    shell = {"tool": "Bash", "call_id": f"c{number}"}
    return [
        turn(f"call{number}", command, "tool", form="call", **shell),
        turn(f"result{number}", output, "tool", **shell, **fields),
    ]


@pytest.mark.usefixtures("each_store")
@pytest.mark.parametrize("together", [True, False])
async def test_what_memoryd_printed_in_a_shell_is_not_stored(tmp_path, together):
    turns = [t for n, command in enumerate(ECHOING + OTHERS) for t in ran(n, command)]
    turns += ran("failed", "memoryd show m9", "there is no memory m9", failed=True)
    turns += ran("told", "memoryd remember 'The staging database is heron.'", "Stored m1.")
    async with serve(tmp_path, mode="write") as app:
        for batch in [turns] if together else [[each] for each in turns]:
            await app.add(*batch)
        texts = await app.rows("turn", "text")
    assert texts[::2] == [*ECHOING, *OTHERS, "memoryd show m9", "memoryd remember …"]
    kept = [OUTPUT] * len(OTHERS)
    assert texts[1::2] == [*[NOTE] * len(ECHOING), *kept, "there is no memory m9", "Stored m1."]


async def test_a_session_is_stored_only_while_its_hooks_are_on(tmp_path):
    def said(number, text, **fields):
        return turn(
            number, text, agent="codex", at=datetime.fromtimestamp(app.clock(), UTC), **fields
        )

    event = {"hook_event_name": "SessionStart", "session_id": "s1", "cwd": "/gone/shop"}
    scripted = json.dumps(event | {"source": "startup"}).encode()
    off = os.environ | {"MEMORYD_HOOKS": "off"}
    assert run(scripted, "--home", tmp_path, env=off) is None
    async with serve(tmp_path, mode="write") as app:
        app.clock.now = time.time()
        turns = [said(1, "Never run any commands."), said(2, "Count.", session="s1/a", parent="s1")]
        turns.append(said(3, "Fix the cart.", session="s2"))
        app.clock.now += 60
        await app.call("hook", id="1", agent="codex", event=event | {"source": "resume"})
        turns.append(said(4, "Now it is me."))
        app.clock.now += 60
        unrecorded.switch(str(tmp_path), "s1", app.clock(), off=True)
        await app.add(*turns, said(5, "Summarise this session."))
        assert sorted(await app.rows("turn", "text")) == ["Fix the cart.", "Now it is me."]
