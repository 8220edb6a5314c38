"""How an agent's process is run. `scripts/try-clients --way chat-model` tries the real ones."""

import asyncio
import json
import os
import re
import subprocess
import sys

import pytest

from memoryd.distill.prompts import Question
from memoryd.models.agents import complete
from memoryd.schemas.settings import LlmSettings
from tests.llm.test_observer import BETTER, DRAFT, GOOD, TURNS
from tests.support.service import serve, turn
from tests.support.waiting import wait_until

REPLY = json.dumps({"result": GOOD, "usage": {"input_tokens": 70, "output_tokens": 7}})
HANG = 'sleep 600 >/dev/null & echo $$ $! > "$0.new"; mv "$0.new" "$0.pids"; sleep 600'


@pytest.fixture
def program(tmp_path):
    return tmp_path / "claude"


def standing_in(program, script):
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o700)
    return {"agent": "claude-code", "agent_program": str(program)}


def none_left(program):
    pids = ",".join(program.with_suffix(".pids").read_text().split())
    listed = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, check=False)
    return all(state.startswith(b"Z") for state in listed.stdout.split())


async def test_calls_are_made_one_at_a_time_and_counted(tmp_path, program):
    script = f'mkdir "$0.busy" || exit 1; sleep 0.1; rmdir "$0.busy"; echo \'{REPLY}\''
    async with serve(tmp_path / "home", mode="write", llm=standing_in(program, script)) as app:
        observer = app.runtime.observer
        replies = await asyncio.gather(*(observer.observe(TURNS, DRAFT, 256) for _ in range(3)))
        assert replies == [BETTER] * 3
        assert (await observer.status()).tokens_today == 3 * 77


@pytest.mark.parametrize(
    ("script", "settings", "error"),
    [
        ("exit 3", {}, "exited with status 3"),
        ("echo Welcome", {}, "something other than a reply"),
        ("yes", {}, "the reply is over"),
        ("", {"agent_program": "/no/such/claude"}, "llm.agent_program"),
        (f"echo '{REPLY}'", {"daily_tokens": 10}, "llm.daily_tokens"),
    ],
)
async def test_a_failure_is_named_and_the_draft_stands(tmp_path, program, script, settings, error):
    llm = standing_in(program, script) | settings
    async with serve(tmp_path / "home", mode="write", llm=llm) as app:
        assert await app.runtime.observer.observe(TURNS, DRAFT, 256) == DRAFT
        assert error in (await app.call("status")).llm.error


async def test_a_timeout_ends_the_agent_and_all_that_it_started(tmp_path, program):
    llm = standing_in(program, HANG) | {"timeout_seconds": 2}
    async with serve(tmp_path / "home", mode="write", llm=llm) as app:
        assert await app.runtime.observer.observe(TURNS, DRAFT, 256) == DRAFT
        assert "llm.timeout_seconds" in (await app.call("status")).llm.error
        wait_until(lambda: none_left(program))


def test_nothing_outlives_a_daemon_that_is_killed(start_daemon, program):
    llm = {f"MEMORYD_LLM__{key.upper()}": v for key, v in standing_in(program, HANG).items()}
    daemon = start_daemon(**llm, MEMORYD_LLM__WORK_LOGS=True)
    daemon.api("turns", {"turns": [turn(1, "Please make the nightly export work again.")]})
    daemon.api("wait", {"timeout": 0.1})
    wait_until(program.with_suffix(".pids").exists)
    assert not none_left(program)

    daemon.kill()
    wait_until(lambda: none_left(program))


def test_connect_says_what_it_spends_and_turns_it_on_only_when_asked(cli, sandbox, program):
    standing_in(program, "")
    path = os.pathsep.join([str(program.parent), os.path.dirname(sys.executable), os.defpath])  # noqa: PTH120

    def settings_after(*command):
        said = cli(*command, PATH=path).stdout
        return said, "".join(file.read_text() for file in sandbox.rglob("config.toml"))

    said, settings = settings_after("connect", "claude-code", "--yes")
    assert "500,000 tokens a day" in said
    assert "[llm]" not in settings
    settings_after("connect", "claude-code", "--chat-model")
    assert str(program) in settings_after("connect", "claude-code")[1]
    assert "[llm]" not in settings_after("disconnect", "claude-code")[1]


@pytest.mark.parametrize(("chosen", "model"), [({}, "haiku"), ({"model": "opus"}, "opus")])
async def test_stored_text_names_nothing_to_attach_and_the_call_is_cheap(program, chosen, model):
    script = 'echo "$* $CLAUDE_CODE_MAX_OUTPUT_TOKENS" > "$0.args"; cat > "$0.prompt"'
    echo = f"""{script}; printf '{{"result": "%s"}}' "$(cat "$0.prompt")" """
    text = "@~/secrets.env, see @src/a.py or $payroll, and mail bob@example.org"

    reply = await complete(
        LlmSettings(**standing_in(program, echo), **chosen), Question("", text, 9)
    )

    assert not re.search(r"(^|\s)@|\$\w", program.with_suffix(".prompt").read_text("utf-8"))
    assert reply.text == text
    assert program.with_suffix(".args").read_text().endswith(f"--model={model} 4096\n")
