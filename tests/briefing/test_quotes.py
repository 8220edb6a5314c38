"""Which words of earlier sessions a prompt is given."""

import pytest
from memoryd.briefing.quotes import Intent, intent_of

from tests.support.service import serve
from tests.support.sessions import agent, ask, edit, run, say, send


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        yield running


@pytest.mark.parametrize(
    ("prompt", "intent"),
    [
        ("why did we drop the queue?", Intent.PAST),
        ("The export is slow. What was the cause last time?", Intent.PAST),
        ("remind me how the export is signed", Intent.PAST),
        ("which port does the proxy use?", Intent.ANSWER),
        ("Do we still need the shim?", Intent.ANSWER),
        ("Can you hide the badge when the basket is empty?", Intent.WORK),
        ("how about a darker footer", Intent.WORK),
        ("Fix this:\n```\nwhy did the worker exit?\n```", Intent.WORK),
    ],
)
def test_a_question_is_told_from_an_order(prompt, intent):
    assert intent_of(prompt) is intent


async def test_an_answer_keeps_the_sentence_that_gives_the_cause(memoryd):
    cause = "The resizer reads the whole picture into a 128 MB heap."
    said = agent(f"Thumbnail uploads crashed on large photos. {cause} Let me check the logs.")
    await say(memoryd, "earlier", "look into it", said)
    given = await ask(memoryd, "why did thumbnail uploads crash?")
    assert cause in given
    assert "Let me check" not in given


async def test_a_commit_in_a_handoff_answers_a_question(memoryd):
    subject = "Pin the barcode library to 4.2, since 4.3 prints blank labels"
    commit = run(f'git commit -am "{subject}"', f"[main 1a2b3c4] {subject}\n 1 file changed")
    await say(memoryd, "earlier", "ship it", *edit("package.json"), *commit, agent("Done."))
    assert "blank labels" in await ask(memoryd, "why did we pin the barcode library?")


async def test_a_prompt_typed_again_is_not_quoted_back(memoryd):
    prompt = "I'd like to keep the ledger in one file, and split only the monthly report."
    await say(memoryd, "earlier", prompt)
    assert "The user said" not in await ask(memoryd, prompt)


async def test_a_quote_is_given_once(memoryd):
    said = agent("The label printer jammed because the roll was 62 mm and the template 54 mm.")
    await say(memoryd, "earlier", "look into it", said)
    assert "62 mm" in await ask(memoryd, "why did the label printer jam?")
    assert await ask(memoryd, "why did the label printer jam?") == ""


async def test_a_question_about_something_else_gets_nothing(memoryd):
    said = agent("The label printer jammed because the roll was 62 mm and the template 54 mm.")
    await say(memoryd, "earlier", "look into it", said)
    assert await ask(memoryd, "why did the login page time out?") == ""


async def test_a_fix_is_found_with_no_model(tmp_path):
    error = "Error: connect ECONNREFUSED 127.0.0.1:6380"
    async with serve(tmp_path, embedding={"model": str(tmp_path / "gone")}) as memoryd:
        await memoryd.remember(f"{error}\nFix: docker compose up -d cache", type="error")
        failed = {"tool_name": "Bash", "error": f"Exit code 1\n{error}"}
        assert "docker compose up" in await send(memoryd, "PostToolUseFailure", **failed)
