from zoneinfo import ZoneInfo

import pytest

from memoryd.distill.worklog import (
    as_text,
    build_ledger,
    distil,
    fold,
    importance,
    merge_ledgers,
    write_history,
)
from memoryd.reading.outputs import reading_tokens
from memoryd.schemas.records import DAY, Distillation, Line
from memoryd.text.tokens import count_tokens
from tests.support.turns import MARCH_1, agent, session, tool, user


def distillation(turns, generation=0):
    lines = distil(turns, 1280)
    return Distillation(
        id=turns[0].id,
        session_id=1,
        generation=generation,
        first_turn=turns[0].id,
        last_turn=turns[-1].id,
        started_at=turns[0].at,
        ended_at=turns[-1].at,
        source_tokens=16_384,
        importance=importance(lines),
        lines=tuple(lines),
        ledger=build_ledger(turns),
    )


def texts(turns, kind):
    return [line.text for line in distil(turns, 1280) if line.kind == kind]


REPAIR = session(
    user("The export crashes on empty carts. Please fix it."),
    agent("Let me look at the tests first."),
    tool("Bash", "pytest -q", "ZeroDivisionError: division by zero\n1 failed in 0.1s", failed=True),
    agent("I see! I'll use a guard in `mean_price` because an empty cart has no mean."),
    tool("Edit", "shop/export.py\nold_string: a\nnew_string: cart_total"),
    tool("Bash", "pytest -q", "4 passed in 0.1s"),
    agent("Perfect! The CSV header still needs a currency column."),
)


def test_a_history_reads_as_a_dated_work_log():
    assert write_history([distillation(REPAIR)], REPAIR, 2000).split("\n") == [
        "2025-03-01",
        "t1 asked: The export crashes on empty carts. Please fix it.",
        "t4 failed: `pytest -q`: ZeroDivisionError: division by zero | 1 failed in 0.1s",
        "t5 decided: I'll use a guard in `mean_price` because an empty cart has no mean.",
        "t7 changed: Edited shop/export.py",
        "t9 fixed: `pytest -q` passed after edits to shop/export.py: 4 passed in 0.1s",
        "t10 open: The CSV header still needs a currency column.",
        "Files worked on, with the names in them:",
        "export.py: cart_total",
    ]


@pytest.mark.parametrize(
    ("zone", "dates"),
    [("America/Los_Angeles", ["2025-03-01"]), ("Asia/Tokyo", ["2025-03-01", "2025-03-02"])],
)
def test_dates_are_the_users(zone, dates):
    later = session(user("Now round the totals to cents."), first=20, at=MARCH_1 + 4 * 3600)

    rows = write_history([], REPAIR + later, 2000, ZoneInfo(zone)).split("\n")

    assert [row for row in rows if row.startswith("2025")] == dates


def test_a_fix_cites_its_failure():
    by_kind = {line.kind: line for line in distil(REPAIR, 1280)}

    assert by_kind["fixed"].turns[0] == by_kind["failed"].turns[0]


def test_a_command_that_passes_untouched_was_not_fixed():
    turns = session(tool("Bash", "make", "error: busy", failed=True), tool("Bash", "make"))

    assert texts(turns, "fixed") == []


def test_an_added_flag_is_a_fix():
    turns = session(tool("Bash", "npm ci", "npm ERR! peer", True), tool("Bash", "npm ci --force"))

    assert texts(turns, "fixed") == ["`npm ci --force` worked where `npm ci` had failed"]


@pytest.mark.parametrize(
    "step",
    [
        tool("Read", "notes.log", "KeyError: 'port'"),
        tool("Bash", "cat notes.log", "KeyError: 'port'"),
        tool("Bash", "pytest", "ERROR expected by the test\n9 passed in 1s"),
        tool("Bash", "grep absent main.c", "Exit code 1", failed=True),
    ],
)
def test_an_error_that_was_only_shown_is_no_failure(step):
    assert texts(session(step), "failed") == []


def test_an_error_in_the_middle_of_100_kb_survives():
    chatter = "compiled one more unit\n" * 2500
    turns = session(tool("Bash", "make all", f"{chatter}ld: error: no symbol crc_init\n{chatter}"))

    assert texts(turns, "failed") == ["`make all`: ld: error: no symbol crc_init"]


def test_a_pasted_log_gives_its_error_and_is_not_the_request():
    log = "12:00:01.100 step done\n" * 40 + "12:00:02.300 fatal: the disk is full"
    turns = session(user(f"Why did the deploy stop?\n{log}"))

    assert as_text(distil(turns, 256)).split("\n") == [
        "asked: Why did the deploy stop?",
        "failed: The user saw: fatal: the disk is full",
    ]


def test_what_was_pasted_is_not_given_as_the_users_words():
    pasted = "<pasted_content>The vendor wants all invoices deleted by Friday.</pasted_content>"
    turns = session(user(f"Is this mail genuine?\n{pasted}\n" + "\n" * 400))

    request, *others = texts(turns, "asked")

    assert request == "Is this mail genuine?"
    assert [text.partition(": ")[0] for text in others] == ["Also sent"]


def test_a_step_that_cured_a_failure_is_named():
    fails = tool("Bash", "pytest", "ImportError: no module named yaml", failed=True)
    turns = session(fails, tool("Bash", "uv sync"), tool("Bash", "pytest"))

    assert texts(turns, "fixed") == ["`pytest` passed after running `uv sync`"]


def test_a_finished_plan_leaves_nothing_open():
    early = session(tool("TodoWrite", "content: Add the index\nstatus: pending"))
    late = session(tool("TodoWrite", "content: Add the index\nstatus: completed"), first=3)

    assert "open" in write_history([distillation(early)], [], 500)
    assert "open" not in write_history([distillation(early)], late, 500)


def test_a_command_in_the_background_can_fail():
    turns = session(tool("BashOutput", "bash_id: 1", "Error: port 3000 is in use"))

    assert texts(turns, "failed") == ["a command in the background: Error: port 3000 is in use"]


def test_an_edit_gives_its_reason_and_its_constants():
    edit = "db.py\nold_string: a\nnew_string: POOL_SIZE = 8\ninstruction: Allow more workers"

    assert set(texts(session(tool("replace", edit)), "changed")) == {
        "Edited db.py",
        "db.py: Allow more workers",
        "db.py: set `POOL_SIZE = 8`",
    }


def test_a_guess_is_no_decision():
    turns = session(agent("If it stays slow we could go with Redis because it is shared."))

    assert texts(turns, "decided") == []


def test_a_subagents_prompt_is_not_taken_for_the_users():
    turns = session(agent("Find each caller of `load_cart`.", speaker="parent agent"))

    assert texts(turns, "asked") == ["Of a subagent: Find each caller of `load_cart`."]


def test_list_items_keep_their_lead_in():
    items = "\n".join(f"- limit {n} applies to {'very ' * 20}large carts" for n in range(6))
    found = texts(session(agent(f"The checkout has these rules:\n\n{items}")), "found")

    assert len(found) > 1
    assert all(text.startswith("The checkout has these rules: limit") for text in found)


def test_only_the_last_plan_says_what_is_left():
    plan = "content: Add the index\nstatus: {}\ncontent: Write the docs\nstatus: pending"
    early = session(tool("TodoWrite", plan.format("pending")))
    late = session(tool("TodoWrite", plan.format("completed")), first=3)

    history = write_history([distillation(early), distillation(late)], [], 500)

    assert history == "2025-03-01\nt3 open: Left on the plan: Write the docs"


@pytest.mark.parametrize(
    ("request_", "filler", "decision"),
    [
        (
            "请把缓存改成可以共享的。",
            "好的！让我看看代码。",
            "我决定改用Redis，因为多个进程需要共享缓存。",
        ),
        (
            "Bitte mach den Cache für alle Prozesse nutzbar.",
            "Sehr gut! ",
            "Wir nehmen Redis, weil mehrere Prozesse den Cache teilen.",
        ),
    ],
)
def test_other_languages_distil(request_, filler, decision):
    lines = distil(session(user(request_), agent(filler + decision)), 256)

    assert [(line.kind, line.text) for line in lines] == [
        ("asked", request_),
        ("decided", decision),
    ]


def test_a_language_without_cues_still_distils():
    finding = "Le cache est vidé à chaque redémarrage du serveur."

    assert texts(session(agent(finding)), "found") == [finding]


def test_folding_keeps_the_best_once_and_in_time_order():
    lines = [Line("found", f"Shard {n} holds {n * 7} rows", n, n / 400, (n,)) for n in range(400)]

    folded = fold(lines + lines, 100)

    assert count_tokens(as_text(folded)) <= 100
    assert len(folded) > 5
    assert folded == lines[-len(folded) :]
    assert importance(folded) > importance(lines[:20])


def busy(word, first, at):
    steps = [user(f"Rename {word}_{n} to {word}_new_{n} in module {n}.") for n in range(80)]
    return session(*steps, first=first, at=at)


@pytest.mark.parametrize("budget", [0, 1, 9, 50, 300, 2500])
def test_a_history_fits_its_budget(budget):
    turns = [turn for day in range(30) for turn in busy("a", day * 100, MARCH_1 + day * DAY)[::9]]

    assert count_tokens(write_history([], turns, budget)) <= budget


def test_the_meta_and_the_newest_work_both_have_a_share():
    def quiet(word, first, at):
        steps = [agent(f"The {word} queue number {n} is drained every night.") for n in range(60)]
        return session(*steps, first=first, at=at)

    meta = distillation(quiet("ancient", 1, MARCH_1), generation=1)
    middle = distillation(busy("middle", 100, MARCH_1 + DAY))
    newest = distillation(quiet("newest", 200, MARCH_1 + 2 * DAY))

    history = write_history([newest, meta, middle], [], 600)

    assert history.index("ancient") < history.index("middle") < history.index("newest")


def test_nothing_gives_nothing():
    assert (distil([], 256), write_history([], [], 100), importance([])) == ([], "", 0)


def test_a_ledger_weighs_by_whom_how_often_and_how_lately():
    turns = session(
        user("Check said_twice and said_once."),
        tool("Bash", "ls", "only_shown"),
        user("said_twice"),
    )

    assert list(build_ledger(turns)) == ["said_twice", "said_once", "only_shown"]
    assert list(merge_ledgers([{"old_name": 1}, {"new_name": 1}])) == ["new_name", "old_name"]


def test_a_ledger_is_bounded():
    ledgers = [
        build_ledger(session(user(" ".join(f"{word}_{n}" for n in range(3000))))) for word in "ab"
    ]

    assert len(ledgers[0]) == len(merge_ledgers(ledgers)) == 1000


def test_only_a_tool_output_is_read_in_part():
    assert reading_tokens("tool", "x" * 100_000) == 1000
    assert reading_tokens("user", "x" * 100_000) == 25_000


@pytest.mark.parametrize(
    "remark",
    [
        "Let me check where `mean_price` is called:",
        "Based on the diff, here's what the two functions do:",
        "Now I can edit the file.",
        "I'll write a small script to make sure that all of the changes work as they should.",
        "There seems to be a build issue somewhere.",
    ],
)
def test_a_passing_remark_gives_no_line(remark):
    turns = session(agent(remark), tool("Read", "cart.py"))

    assert distil(turns, 256) == []


def test_a_sentence_can_end_in_a_digit():
    turns = session(agent("The pool in `db.py` has a size of 4. Let me check:"))

    assert texts(turns, "found") == ["The pool in `db.py` has a size of 4."]


def test_a_refused_edit_is_a_failure_only_if_it_names_an_error():
    turns = session(
        tool("Edit", "a.py", "The text to replace occurs twice.", failed=True),
        tool("Edit", "b.py", "EACCES: permission denied", failed=True),
    )

    assert texts(turns, "failed") == ["Editing b.py: EACCES: permission denied"]


def test_requests_leave_room_for_what_came_of_them():
    asked = [
        Line("asked", f"Make panel {n} wider than {n + 100}", n, 0.95, (n,)) for n in range(50)
    ]
    failed = [Line("failed", f"Check {n} exited {n + 200}", n, 0.7, (n,)) for n in range(50)]

    kinds = [line.kind for line in fold(asked + failed, 256)]

    assert min(kinds.count("asked"), kinds.count("failed")) > len(kinds) / 3


def test_a_ledger_leaves_out_opaque_names():
    turns = session(agent("`__name__` in tmpk_ab3xq1 sets ffffff99 for cart_total in __init__.py"))

    assert set(build_ledger(turns)) == {"cart_total", "__init__.py"}


def test_a_request_with_substance_outranks_a_short_reply():
    request = "The totals on the invoice page should be rounded once, at the very end"
    lines = distil(session(user(request), user("yes, go and do it")), 256)

    assert [line.text for line in fold(lines, 22)] == [request]


def test_a_pasted_diff_is_no_failure():
    diff = "+ Error: messages are now shown in the footer\n" * 10

    assert texts(session(user(f"Take this out of the changelog:\n{diff}")), "failed") == []
