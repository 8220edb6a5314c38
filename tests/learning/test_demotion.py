"""A rule that an earlier release adopted too readily becomes a suggestion."""

import json

import pytest

from memoryd.config.home import Home
from memoryd.schemas.records import DAY
from tests.store.test_old_formats import unpack
from tests.support.service import run_sql, serve
from tests.support.sessions import answer, reflections

LEARNT = "From now on, always run the linter before you commit."
HASTY = "Always show the discount next to the price."
ACCEPTED = "INSERT INTO accesses (kind, item_id, reason, at) VALUES ('memory', 21, 'confirmed', 1)"


def write_format_2(file, text, *changes):
    """The released store, with other words in its learnt rule, m21, and in that rule's prompt."""
    file.write_bytes(unpack("format-2.db"))
    reworded = f"SET text = replace(text, '{LEARNT}', '{text}')"
    run_sql(file, ";".join([f"UPDATE turns {reworded}", f"UPDATE memories {reworded}", *changes]))


async def told(memoryd):
    output = await answer(memoryd, "SessionStart", source="startup")
    return output.get("systemMessage", "")


async def test_the_person_is_told_once_and_can_take_the_rule_back(tmp_path):
    write_format_2(tmp_path / "memory.db", HASTY)
    async with serve(tmp_path) as memoryd:
        memoryd.clock.now += 90 * DAY  # Its month as a suggestion starts now.
        await memoryd.wait()
        assert HASTY in await reflections(memoryd, "inherit", "suggested")
        async with memoryd.runtime.store.write():  # Once, even if that cannot be recorded yet.
            assert HASTY in await told(memoryd)
            assert await told(memoryd) == ""
        await memoryd.wait()
    async with serve(tmp_path) as memoryd:
        assert await told(memoryd) == ""
        assert (await memoryd.call("status")).demoted_rules == 1
        await memoryd.call("resume", worker="encoding")  # The fixture has it paused.
        await memoryd.call("decide", id="m21", verdict="accept")
        await memoryd.wait()
        assert HASTY in await reflections(memoryd, "inherit")
        assert (await memoryd.call("status")).demoted_rules == 0


@pytest.mark.parametrize(
    ("text", "touch"),
    [
        (LEARNT, ""),
        (HASTY, "UPDATE memories SET pinned = 1 WHERE id = 21"),
        (HASTY, "UPDATE memories SET state = 'duplicate', duplicate_of = 21 WHERE id = 9"),
        (HASTY, ACCEPTED),
    ],
    ids=["unmistakable", "pinned", "also added by hand", "accepted"],
)
async def test_a_rule_with_more_behind_it_stays(tmp_path, text, touch):
    write_format_2(tmp_path / "memory.db", text, touch)
    async with serve(tmp_path) as memoryd:
        await memoryd.wait()
        assert text in await reflections(memoryd, "inherit")
        assert await told(memoryd) == ""


def test_status_and_review_say_so(cli):
    home = Home.locate()
    home.create()
    write_format_2(home.database, HASTY)
    cli("wait")
    assert "turned 1 learnt rule into" in cli("status").stdout
    assert "It was a rule until the upgrade" in cli("review", "--all").stdout
    first, *_ = json.loads(cli("review", "--all", "--json").stdout)["suggestions"]
    assert (first["text"], first["demoted"]) == (HASTY, True)
