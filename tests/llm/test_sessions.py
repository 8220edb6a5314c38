"""Whole sessions, through the service, with a chat model set and without."""

import re
from pathlib import Path

from memoryd.cli import workers
from tests.support.chat import Answer, chat_server
from tests.support.service import files_holding, serve, turn, work_log

EXAMPLE = Path(__file__).parents[2] / "examples" / "submodule.jsonl"
SMALL = {"segment_tokens": 64}


def shorten(request):
    rows = dict(re.findall(r"^(t\d+) .*(src/part_\d+\.py)", request.prompt, re.MULTILINE))
    verb = "Decided to split" if "Shorten it" in str(request.body) else "We split"
    return "\n".join(f"{ref} decided: {verb} {name} in two" for ref, name in rows.items())


async def distilled(folder, turns, **llm):
    async with serve(folder, distillation=SMALL, llm={"work_logs": True} | llm) as app:
        await app.add(*turns)
        status = await app.wait()
        return await app.rows("distillation", "text"), status


async def test_the_model_writes_segments_and_metas(tmp_path):
    with chat_server(shorten) as server:
        texts, status = await distilled(tmp_path, work_log(20), url=server.url, api_key="key-7391")
    assert texts[0] == "decided: We split src/part_0.py in two"
    meta = [f"decided: Decided to split src/part_{n}.py in two" for n in range(15)]
    assert texts[-1].splitlines() == meta
    assert status.llm.tokens_today == sum(request.tokens for request in server.requests)
    assert files_holding(tmp_path, "key-7391") == []


async def test_empty_then_looping_replies_leave_the_extractive_result(tmp_path):
    expected, _ = await distilled(tmp_path / "plain", work_log(2))
    with chat_server("", "t2 decided: We split the nightly report\n" * 200) as server:
        texts, status = await distilled(tmp_path / "chat", work_log(2), url=server.url)
    assert texts == expected
    assert len(texts) == 2
    assert 2 <= len(server.requests) <= 4  # One for each segment, and any for a reflection.
    assert status.llm.error == "the reply loops"
    assert files_holding(tmp_path, "We split the nightly report") == []


async def test_an_import_goes_on_without_a_server_that_is_down(tmp_path):
    with chat_server(Answer(status=503)) as server:
        texts, status = await distilled(tmp_path, work_log(19), url=server.url, retries=1)
    assert (len(texts), len(server.requests)) == (19, 2)
    assert (status.llm.resting, status.llm.tokens_today) == (True, 0)


async def test_a_flood_of_tool_output_keeps_to_the_daily_cap(tmp_path):
    limited = Answer(status=429, headers={"retry-after": "0"})
    output = "." * 100_000
    with chat_server(limited, "t1 found: nothing", limited, "") as server:
        llm = {"url": server.url, "daily_tokens": 10_000, "prompt_tokens": 2000, "work_logs": True}
        async with serve(tmp_path, llm=llm) as app:
            await app.remember("The staging database is on port 6543")
            await app.add(*(turn(n, f"step {n}\n{output}", "tool") for n in range(100)))
            status = await app.wait()
            assert "6543" in (await app.recall("staging database port"))[0].text
    assert 0 < sum(request.tokens for request in server.requests) == status.llm.tokens_today
    assert status.llm.tokens_today <= 10_000
    assert sum(request.tokens > 0 for request in server.requests) < status.counts.distillations
    assert max(request.size for request in server.requests) < 9000


async def test_provider_keys_alone_cause_no_call_and_are_never_sent(tmp_path, monkeypatch):
    with chat_server(shorten) as server:
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_API_KEY", "dummy")
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
        texts, status = await distilled(tmp_path / "unset", work_log(20))
        assert (len(texts), status.llm, server.requests) == (21, None, [])
        await distilled(tmp_path / "set", work_log(1), url=server.url)
        assert "dummy" not in str(server.requests[0].headers)


def test_status_shows_the_spend(cli):
    llm = {"MEMORYD_LLM__MODEL": "small", "MEMORYD_LLM__DAILY_TOKENS": "9000"}
    with chat_server(shorten) as server:
        llm["MEMORYD_LLM__URL"] = server.url
        cli("import", EXAMPLE, **llm)
        cli("wait", **llm)
    spent = sum(request.tokens for request in server.requests)
    assert spent > 0
    assert f"small ({spent:,} of 9,000 tokens today)" in cli("status", **llm).stdout


def test_wait_with_no_daemon_does_not_cancel_a_slow_call(cli, monkeypatch):
    cli("import", EXAMPLE)
    with chat_server(Answer(hang=True)) as server:
        monkeypatch.setenv("MEMORYD_LLM__URL", server.url)
        monkeypatch.setenv("MEMORYD_LLM__TIMEOUT_SECONDS", "6")
        monkeypatch.setattr(workers, "TURN_SECONDS", 4)
        workers.wait(timeout=30)
    prompts = [request.prompt for request in server.requests]
    assert len(prompts) == len(set(prompts)) > 0
