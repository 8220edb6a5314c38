import pytest

from memoryd.distill.extractors import completed, lasting, open_work, preferences, rules
from memoryd.schemas.records import Line, Turn

RULES = [
    "Always run the linter before committing.",
    "Please never push to main",
    "From now on, write commit messages in English.",
    "When you add a route, always document the status codes.",
    "You should never edit generated files.",
    "Verwende immer uv statt pip.",
    "以后都用中文回答。",
    "Nunca uses tabuladores.",
]
PREFERENCES = ["use uv, not pip", "don't add comments to the code"]
NEITHER = [
    "it always fails",
    "Always fails on Windows",
    "I never said that",
    "Never mind, carry on",
    "Never worked for me",
    "don't commit yet",
    "Always use tabs?",
    "never do that",
    "commit and push",
    "> Always use tabs",
    "```\nAlways use tabs\n```",
    "The guide says:\nAlways use tabs",
    "# Plan\nAlways use tabs",
    "You are a reviewer. Never approve a change.",
]


def turn(n, text, role="user", form="message", **rest):
    return Turn(n, 1, str(n), role, form, text, float(n), **rest)


def run(n, output, failed):
    shell = {"tool": "Bash", "call_id": str(n)}
    return [
        turn(n, "make test", "tool", "call", **shell),
        turn(n + 1, output, "tool", "result", failed=failed, **shell),
    ]


@pytest.mark.parametrize("text", RULES + PREFERENCES + NEITHER)
def test_orders_are_sorted_by_whether_they_last(text):
    turns = [turn(1, text), turn(2, text + " ok", "assistant"), turn(3, RULES[0], "tool", "result")]
    assert [found.text for found in rules(turns)] == [text] * (text in RULES)
    assert [found.text for found in preferences(turns)] == [text] * (text in PREFERENCES)


def test_an_error_lasts_only_with_its_fix():
    failure = Line("failed", "`make test`: KeyError: 'port'", 2, 0.8, (2,))
    fix = Line("fixed", "`make test` passed after edits to app.py", 4, 0.6, (2, 4))
    assert lasting([], [failure]) == []
    assert [f.text for f in lasting([], [failure, fix])] == [f"{failure.text}\nFix: {fix.text}"]


def test_a_failing_test_is_open_until_it_passes():
    lines = [Line("failed", "`make test`: KeyError: 'port'", 2, 0.8, (2,))]
    failing, passing = run(1, "KeyError: 'port'", True), run(3, "4 passed", False)
    (item,) = open_work(failing, lines)
    assert open_work(failing + passing, lines) == []
    assert completed([(item.text, item.at), (item.text, 9)], passing) == [True, False]


@pytest.mark.parametrize(
    ("report", "done"),
    [
        ("I migrated the billing tables.", True),
        ("I have not migrated the billing tables.", False),
        ("I migrated the user tables.", False),
    ],
)
def test_a_report_closes_only_what_it_names(report, done):
    item = ("Next step: migrate the billing tables", 1)
    assert completed([item], [turn(2, report, "assistant")]) == [done]


@pytest.mark.parametrize(("status", "done"), [("completed", True), ("pending", False)])
def test_a_plan_is_done_when_every_step_is_ticked(status, done):
    plan = f"content: Add the index\nstatus: completed\ncontent: Write docs\nstatus: {status}"
    item = ("Left on the plan: Add the index; Write docs", 1)
    assert completed([item], [turn(2, plan, "tool", "call", tool="TodoWrite")]) == [done]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("We decided to keep sessions in Redis.", True),
        ("We switched the queue from polling to push.", True),
        ("I'll use `orjson` because the standard parser is too slow.", True),
        ("Remove the import since `parse_row` is gone.", False),
        ("That is why we chose the second one.", False),
    ],
)
def test_a_decision_lasts_if_it_is_a_choice_that_stands_alone(text, kept):
    found = lasting([turn(1, text, "assistant")], [Line("decided", text, 1, 0.7, (1,))])
    assert [finding.text for finding in found] == [text] * kept
