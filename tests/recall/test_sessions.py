import pytest

from memoryd.schemas.errors import InvalidInputError, NotFoundError
from tests.support.service import serve, turn

FIRST, TWIN, OTHER = (
    "0198c1f2-aaaa-7000-8000-00000000000a",
    "0198c1f2-abbb-7000-8000-00000000000b",
    "5e0c44d1-cccc-4000-8000-00000000000c",
)
TURNS = (
    turn(1, "Retry the failed webhooks", session=FIRST, at="2026-04-10T10:00"),
    turn(1, "Round the invoice totals", session=TWIN, at="2026-05-10T10:00"),
    turn(1, "Draw the basket badge", session=OTHER, at="2026-05-30T10:00"),
    turn(1, "Rotate the signing keys", session="nightly-12", at="2026-05-31T10:00"),
)


async def test_a_short_id_names_its_session_and_no_other(tmp_path, each_store):
    async with serve(tmp_path) as memoryd:
        helper = {
            "session": f"{OTHER}/a36efb2a1231c41e2",
            "parent": OTHER,
            "at": "2026-04-01T10:00",
        }
        await memoryd.add(*TURNS, turn(1, "Read the icons", **helper))
        listed = (await memoryd.call("sessions")).sessions
        short_ids = [session.short_id for session in listed]
        assert short_ids == [
            "nightly-12",
            "5e0c44d1",
            "0198c1f2-ab",
            "0198c1f2-aa",
            "5e0c44d1/a36efb2a",
        ]
        for session in listed:
            timeline = await memoryd.call("timeline", project="shop", session=session.short_id)
            assert timeline.session.id == session.id
        [hit] = await memoryd.recall("basket", session="5e0c44d1", kinds=["turn"], limit=1)
        assert hit.session == OTHER

        with pytest.raises(InvalidInputError, match="several sessions begin"):
            await memoryd.call("forget", session="0198c1f2")
        with pytest.raises(NotFoundError):
            await memoryd.call("forget", session="nightly-1")
        assert (await memoryd.call("forget", session="5e0c44d1")).turns == 2


async def test_sessions_are_found_by_subject_or_by_time(tmp_path):
    async with serve(tmp_path) as memoryd:
        await memoryd.add(*TURNS)
        await memoryd.wait()

        async def found(query):
            return [
                session.id for session in (await memoryd.call("sessions", query=query)).sessions
            ]

        assert await found("invoice totals") == [TWIN]
        assert await found("in April") == [FIRST]
        assert await found("the last 7 days") == ["nightly-12", OTHER]
        assert await found("lentil soup recipe") == []


async def test_a_session_with_the_subject_in_its_title_comes_before_a_mention(tmp_path):
    async with serve(tmp_path) as memoryd:
        await memoryd.add(
            turn(1, "Add a nightly job that retries the failed webhooks", session="about"),
            turn(1, "Draw the basket badge in the page header", session="aside"),
            turn(2, "Webhooks? Webhooks.", session="aside"),
        )
        await memoryd.wait()
        found = (await memoryd.call("sessions", query="webhooks")).sessions
    assert [session.id for session in found] == ["about", "aside"]
