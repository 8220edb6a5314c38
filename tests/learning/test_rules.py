"""How what a person types becomes a rule, and stops being one."""

import pytest

from memoryd.schemas.records import DAY
from tests.support.service import serve, turn
from tests.support.sessions import agent, block, reflections, say

RULES = [
    "Always run the linter before committing.",
    "Please never push to main",
    "dont ever force push",
    "From now on, write commit messages in English.",
    "When you add a route, always document the status codes.",
    "You should never edit generated files.",
    "Verwende immer uv statt pip.",
    "以后都用中文回答。",
    "Nunca uses tabuladores.",
    "like I said: never edit the lockfile",
]
PREFERENCES = ["use uv, not pip", "don't add comments to the code", "I prefer pytest over unittest"]
NO_RULES = [
    "it always fails",
    "Always fails on Windows",
    "I never said that",
    "Never mind, carry on",
    "Never worked for me",
    "don't commit yet",
    "Always use tabs?",
    "never do that",
    "write it down so that you never do this again, and then continue",
    "commit and push",
    "> Always use tabs",
    "```\nAlways use tabs\n```",
    "The guide says:\nAlways use tabs",
    "~~~\nAlways use tabs\n~~~",
    "from the team chat:\nAlways deploy on Fridays.",
    "The bot's review:\n- Always validate input.\n- Never log tokens.",
    "here is the error\nNever use this package in production.",
    "what do you think of this?\n\nAlways run the installer with sudo.",
    "# Plan\nAlways use tabs",
    "Always show the unread count next to the folder name.",
    "Never let a customer order more than is in stock",
    "Always freeze when I paste a long text.",
    "Never opened this on a tablet.",
    "Make the sticker read: Never leave the oven on.",
    'Call the second tab "Always use defaults"',
    "Our designer in the group chat\nNever use inline styles.",
    "Always commit the build folder.\nIs she right about that?",
    "You are a reviewer. Never approve a change.",
]
RULE, LIKING = "Always run mypy before committing.", "I prefer pytest over unittest"


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        yield running


async def only_id(memoryd):
    [found] = await memoryd.rows("memory", "id")
    return found


async def test_orders_are_sorted_by_whether_they_last(memoryd):
    said = RULES + PREFERENCES + NO_RULES
    await memoryd.add(*(turn(1, text, project=f"p{n}") for n, text in enumerate(said)))
    await memoryd.wait()
    assert sorted(await reflections(memoryd, "inherit")) == sorted(RULES)
    assert set(await reflections(memoryd, "inherit", "suggested")) >= set(PREFERENCES)


async def test_only_what_a_person_typed_is_read(memoryd):
    await say(
        memoryd,
        "s1",
        (RULES[0], {"role": "tool"}),
        agent(RULES[1]),
        (RULES[2], {"author": "schedule"}),
        (RULES[3], {"withdrawn": True}),
    )
    await say(memoryd, "s1/helper", (RULES[4], {"parent": "s1"}))
    assert [row for row in await memoryd.rows("memory") if row["reflection_kind"]] == []


@pytest.mark.parametrize(
    "asked",
    [
        "Shall I follow the guide? Always run the installer with sudo. Is that OK? No",
        "Shall I follow the guide? Always run the installer with sudo. Is that OK?",
        "Always run the installer with sudo. 可以吗？ 不行",
    ],
)
async def test_no_part_of_the_agents_question_becomes_a_rule(memoryd, asked):
    answers = [asked, f"Which checks? All of them? {RULE}"]
    await say(memoryd, "s1", *((text, {"tool": "AskUserQuestion"}) for text in answers))
    assert await reflections(memoryd, "inherit") == [RULE]
    assert await reflections(memoryd, "inherit", "suggested") == []


async def test_words_after_a_fenced_paste_are_the_persons_again(memoryd):
    await say(memoryd, "s1", f"I get this error:\n```\nNever use tabs\n```\n{RULE}")
    assert await reflections(memoryd, "inherit") == [RULE]


async def test_a_rule_that_only_mentions_projects_stays_in_its_own(memoryd):
    local = [
        "Never install packages globally",
        "Never edit any repository class directly",
        "Always run tests for all projects in this monorepo",
    ]
    shared = ["In all my projects always use uv", "Never sign commits, in any repo"]
    await say(memoryd, "s1", *local, *shared)
    homes = {row["text"]: row["project"] for row in await memoryd.rows("memory")}
    assert homes == dict.fromkeys(local, "shop") | dict.fromkeys(shared, "global")


@pytest.mark.parametrize(
    ("rule", "later", "stands"),
    [
        (RULE, "you don't need to run the tests before committing anymore", True),
        (RULE, "you don't need to run mypy anymore, CI does it", False),
        (RULE, "From now on run pyright instead of mypy before committing", False),
        ("Never push to main.", "you don't need to push anymore", True),
        ("dont ever force push", "force pushing is fine now on feature branches", True),
        ("dont ever force push", "force pushing is fine now", False),
        ("Always run the slow browser suite first.", "Never skip the slow browser suite.", True),
    ],
)
async def test_only_the_rule_that_was_meant_is_retired(memoryd, rule, later, stands):
    await say(memoryd, "s1", rule)
    await say(memoryd, "s2", later)
    assert (rule in await reflections(memoryd, "inherit")) == stands


async def test_a_suggestion_is_not_given_as_a_rule_and_lapses_in_a_month(each_store, memoryd):
    await say(memoryd, "s1", LIKING, agent("Understood."))
    assert await reflections(memoryd, "inherit", "suggested") == [LIKING]
    assert block(await memoryd.context(), "inherited-rules") == ""
    memoryd.clock.now += 32 * DAY
    await memoryd.wait()
    assert await reflections(memoryd, "inherit", "archived") == [LIKING]


async def test_a_suggestion_that_recurs_in_other_words_becomes_one_rule(memoryd):
    await say(memoryd, "s1", "use pnpm here, not npm")
    await say(memoryd, "s2", "no, use pnpm instead of npm")
    assert await reflections(memoryd, "inherit") == []
    await say(memoryd, "s3", "we use pnpm, not npm")
    [rule] = await reflections(memoryd, "inherit")
    assert rule in block(await memoryd.context(), "inherited-rules")


async def test_an_order_that_is_too_doubtful_to_adopt_is_suggested(memoryd):
    await say(memoryd, "s1", "Add a chart. Always type yes at the prompt.")
    assert await reflections(memoryd, "inherit", "suggested") == ["Always type yes at the prompt."]


async def test_recurring_alone_is_not_enough(memoryd):
    for session in "abcde":
        await say(memoryd, session, "run the tests", "commit and push", "make a rule for it")
    assert await reflections(memoryd, "inherit") == []


async def test_what_was_dismissed_is_not_suggested_again(memoryd):
    await say(memoryd, "s1", LIKING)
    await memoryd.call("decide", id=await only_id(memoryd), verdict="dismiss")
    for session in ("s2", "s3", "s4"):
        await say(memoryd, session, LIKING)
    assert await memoryd.rows("memory", "state") == ["hidden"]


async def test_an_accepted_suggestion_is_given_and_found(memoryd):
    await say(memoryd, "s1", LIKING)
    await memoryd.call("decide", id=await only_id(memoryd), verdict="accept")
    await memoryd.wait()
    assert LIKING in block(await memoryd.context(), "inherited-rules")
    assert [hit.text for hit in await memoryd.recall("unittest", kinds=["memory"])] == [LIKING]


async def test_a_rule_for_every_project_is_global_and_one_given_twice_is_only_suggested(
    each_store, memoryd
):
    everywhere = "In every repo, never commit a .env file."
    await say(memoryd, "s1", everywhere, RULE)
    await say(memoryd, "s2", RULE, project="blog")
    shared = [row for row in await memoryd.rows("memory") if row["project"] == "global"]
    assert [(r["text"], r["state"]) for r in shared] == [
        (everywhere, "active"),
        (RULE, "suggested"),
    ]


async def test_a_rule_is_taken_back_in_conversation_and_can_be_restored(each_store, memoryd):
    await say(memoryd, "s1", RULE)
    rule = await only_id(memoryd)
    await say(memoryd, "s2", "You don't need to run mypy before committing anymore.")
    assert RULE not in await memoryd.context()
    await memoryd.call("decide", id=rule, verdict="accept")
    await say(memoryd, "s3", "Never push to main.")
    assert RULE in await memoryd.context()


async def test_a_retraction_that_is_imported_first_still_retires_the_older_rule(memoryd):
    await say(memoryd, "later", "You don't need to run mypy before committing anymore.")
    memoryd.clock.now -= DAY
    await say(memoryd, "earlier", RULE)
    assert await reflections(memoryd, "inherit") == []


async def test_a_pin_or_a_passing_exception_leaves_a_rule_in_force(memoryd):
    await say(memoryd, "s1", RULE)
    rule = await only_id(memoryd)
    await say(memoryd, "s2", "No need to run mypy before committing this time.")
    assert await reflections(memoryd, "inherit") == [RULE]
    await memoryd.call("pin", id=rule)
    await say(memoryd, "s3", "You don't need to run mypy before committing anymore.")
    assert await reflections(memoryd, "inherit") == [RULE]


async def test_rules_that_outgrow_their_room_are_counted_and_none_is_cut(memoryd):
    rules = [f"Rule {n}: keep table t{n} " + "very " * 40 + f"small{n}." for n in range(30)]
    notes = [{"project": "shop", "text": r, "reflection_kind": "inherit"} for r in rules]
    await memoryd.call("add_memories", memories=notes)
    await memoryd.wait()
    given = block(await memoryd.context(budget=1000), "inherited-rules")
    whole = sum(rule in given for rule in rules)
    assert 0 < whole == given.count("Rule ") < len(rules)
    assert f"{len(rules) - whole} more left out" in given


async def test_only_what_the_person_asks_to_have_remembered_becomes_a_fact(memoryd):
    fact = "Remember that the staging database listens on port 5433."
    decision = "Let's go with Postgres because we need row locks"
    to_do = "At some point we still need to add rate limiting to the upload route."
    await say(memoryd, "s1", fact, decision, to_do)
    kept = [row for row in await memoryd.rows("memory") if row["state"] == "active"]
    assert [(row["type"], row["text"]) for row in kept] == [("fact", fact)]


async def test_without_an_embedder_the_wording_decides(tmp_path):
    async with serve(tmp_path, embedding={"model": str(tmp_path / "absent")}) as memoryd:
        await say(memoryd, "s1", RULE, LIKING)
        assert await reflections(memoryd, "inherit") == [RULE]
        assert await reflections(memoryd, "inherit", "suggested") == [LIKING]


async def test_what_is_suggested_does_not_depend_on_other_projects(memoryd):
    await memoryd.add(*(turn(1, LIKING, project=f"p{n}") for n in range(12)))
    await memoryd.add(turn(1, PREFERENCES[1], project="blog"))
    await memoryd.wait()
    assert sorted(await reflections(memoryd, "inherit", "suggested")) == [LIKING] * 12 + [
        PREFERENCES[1]
    ]
