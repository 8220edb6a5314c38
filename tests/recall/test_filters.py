import json

import pytest

from tests.support.service import serve, turn

TURNS = (
    turn("may", "The cache is cleared in src/app.py:12", at="2026-05-10T18:00"),
    turn("june", "The cache is warmed by src/app_test.py", at="2026-06-01T09:00", session="s2"),
    turn("sub", "The cache has two layers", at="2026-06-01T09:01", session="s3", parent="s2"),
)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, {"may", "june", "sub", "m1", "m2"}),
        ({"kinds": ["memory"]}, {"m1", "m2"}),
        ({"types": ["decision"]}, {"m2"}),
        ({"session": "s1"}, {"may"}),
        ({"session": "latest"}, {"june", "sub"}),
        ({"until": "2026-05-10"}, {"may"}),
        ({"since": "2026-05-11", "kinds": ["turn"]}, {"june", "sub"}),
        ({"since": "3 weeks ago", "kinds": ["turn"], "timezone": "UTC"}, {"june", "sub"}),
        ({"until": "May", "timezone": "UTC"}, {"may"}),
        ({"until": "May", "timezone": "Pacific/Honolulu"}, {"may", "june", "sub"}),
        ({"file": "./src/app.py"}, {"may"}),
        ({"project": "other"}, set()),
    ],
)
async def test_a_filter_keeps_just_what_it_names(tmp_path, filters, expected):
    async with serve(tmp_path) as memoryd:
        await memoryd.call("pause", worker="distillation")
        await memoryd.call("pause", worker="handoff")
        await memoryd.add(*TURNS)
        await memoryd.remember("The cache lives in Redis")
        await memoryd.remember("We chose a write-through cache", type="decision")
        await memoryd.wait()
        hits = await memoryd.recall("cache", **filters)
        assert {hit.source_id or hit.id for hit in hits} == expected


def test_explain_shows_parts_that_add_up_to_the_score(cli):
    cli("remember", "--type", "decision", "We chose a write-through cache")
    [hit] = json.loads(cli("recall", "cache", "--type", "decision", "--json").stdout)["hits"]
    assert hit["score"] == pytest.approx(sum(hit["signals"].values()), abs=0.001)
    explained = cli("recall", "cache", "--explain").stdout
    assert all(f"{name} " in explained for name in ("similarity", "bm25", "recency"))


async def test_memories_are_listed_by_type(tmp_path, each_store):
    async with serve(tmp_path) as memoryd:
        for kind in "fact", "decision", "error":
            await memoryd.remember(f"This one is of type {kind}.", type=kind)
        listed = await memoryd.call("memories", types=["decision", "error"])
        assert [memory.type for memory in listed.memories] == ["error", "decision"]
