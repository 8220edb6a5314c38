from contextlib import asynccontextmanager

import numpy as np
import pytest

from memoryd.models.embedder import load_embedder
from memoryd.schemas.records import DAY
from memoryd.schemas.settings import Settings
from memoryd.store.tables.usage import Accesses
from memoryd.text.times import moment
from tests.support.service import Clock, serve, turn

NOTES = [
    "Invoices are rendered to PDF by the billing worker.",
    "The staging database is restored from a snapshot every night.",
    "Use pnpm, never npm, to install packages.",
]
TURNS = {"kinds": ["turn"]}


@asynccontextmanager
async def holding(folder, turns=(), notes=(), **recall):
    async with serve(folder, recall=recall) as memory:
        if turns:
            await memory.add(*turns)
        for note in notes:
            await memory.remember(note)
        await memory.wait()
        yield memory


def apart(*texts, **fields):
    return [turn(n, text, session=f"s{n}", **fields) for n, text in enumerate(texts)]


def texts(hits):
    return [hit.text for hit in hits]


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "similarity"},
        {"similarity": 1, "bm25": 0, "recency": 0, "cognitive": 0, "tier": 0},
    ],
)
async def test_plain_vector_search_ranks_by_cosine_and_drops_nothing(tmp_path, settings):
    said, query = [*NOTES, NOTES[0]], "how tall do giraffes grow"
    vectors = load_embedder(Settings().embedding.model).embed([query, *said])
    async with holding(tmp_path, apart(*said), **settings) as memory:
        hits = await memory.recall(query, **TURNS)
    cosines = np.sort(vectors[1:] @ vectors[0])[::-1]
    assert [hit.score for hit in hits] == pytest.approx(cosines, abs=0.02)
    assert {name for hit in hits for name in hit.signals} == {"similarity"}


async def test_a_signal_of_weight_zero_costs_no_query(tmp_path, monkeypatch):
    async with holding(tmp_path, notes=NOTES, cognitive=0) as memory:
        monkeypatch.delattr(Accesses, "uses")
        best = (await memory.recall("who renders invoices"))[0]
    assert best.text == NOTES[0]
    assert "cognitive" not in best.signals
    assert best.score == pytest.approx(sum(best.signals.values()), abs=1e-3)


async def test_a_matching_question_brings_its_reply(tmp_path):
    reply = "Forty seconds, then it gives up and tries the mirror."
    talk = [turn("q", "How long is the upload timeout?"), turn("a", reply, "assistant")]
    others = apart(*NOTES, "The upload button is green.", "A long weekend is coming.")
    async with holding(tmp_path, talk + others) as memory:
        assert reply in texts(await memory.recall("upload timeout", limit=2, **TURNS))


async def test_the_speaker_and_the_day_named_come_first(tmp_path):
    now = Clock()()  # A Monday.
    said = [
        turn(f"{who}{days}", f"I moved the cache to {place}.", speaker=who, session=place)
        | {"at": moment(now - days * DAY)}
        for who, days, place in [
            ("Ops", 6, "disk"),
            ("Dev", 6, "tape"),
            ("Ops", 0, "memory"),
            ("Dev", 40, "cloud"),
        ]
    ]
    async with holding(tmp_path, said) as memory:
        for query, expected in [
            ("Where did Ops move the cache last Tuesday?", "Ops6"),
            ("Where did Dev move the cache last Tuesday?", "Dev6"),
            ("Where did Dev move the cache in April?", "Dev40"),
        ]:
            assert (await memory.recall(query, **TURNS))[0].source_id == expected


async def test_an_identifier_letter_for_letter_beats_its_words(tmp_path):
    said = apart(
        "It crashed at src/app.py:120 after 12 tries.",
        "The stack of the nightly job ends at src/app.py:12 again.",
        "Force it with --force-with-lease.",
        "The old deploy script passes --force to the uploader.",
    )
    async with holding(tmp_path, said) as memory:
        assert (await memory.recall("src/app.py:12", **TURNS))[0].source_id == "1"
        assert (await memory.recall("--force", **TURNS))[0].source_id == "3"


async def test_a_thousand_copies_of_an_error_leave_room_for_the_answer(tmp_path):
    answer = "That refused connection came from the proxy, which has to be started before the app."
    errors = [turn(n, f"connection refused, attempt {n + 1000}", "tool") for n in range(1000)]
    async with holding(tmp_path, [*errors, turn("a", answer, "assistant", session="s2")]) as memory:
        found = texts(await memory.recall("connection refused", **TURNS))
    assert answer in found
    assert len(found) <= 4


async def test_copies_of_a_turn_are_dropped_but_like_memories_are_not(tmp_path):
    notes = [f"The {name} service listens on port 8080." for name in ("cart", "search")]
    async with holding(tmp_path, apart(*["Which port is it?"] * 3), notes) as memory:
        found = texts(await memory.recall("service port", kinds=["turn", "memory"]))
    assert sorted(found) == [*notes, "Which port is it?"]


async def test_an_oversize_hit_is_cut_to_the_part_that_answers(tmp_path):
    text = "We talked for a while. " * 12 + "The webhook secret rotates monthly. That was all."
    async with holding(tmp_path, apart(text)) as memory:
        [hit] = await memory.recall("webhook secret", budget=10, **TURNS)
    assert hit.text.startswith("The webhook secret rotates monthly.")
    assert len(hit.text) <= 40


@pytest.mark.usefixtures("each_store")
async def test_the_newer_of_a_conflict_follows_an_older_one_that_the_query_singles_out(tmp_path):
    old, new = "The API listens on port 8080.", "The API listens on port 9090."
    async with holding(tmp_path, similarity=0) as memory:
        await memory.remember(old)
        memory.clock.now += DAY
        await memory.remember(new)
        hits = await memory.recall("8080")
        before = await memory.recall("8080", until=moment(memory.clock.now - 1))
    assert texts(hits) == [old, new]
    assert hits[0].newer == [hits[1].id]
    assert texts(before) == [old]


@pytest.mark.parametrize("settings", [{}, {"similarity": 0}])
async def test_a_small_store_answers_only_what_it_knows(tmp_path, settings):
    notes = [*NOTES, "数据库迁移必须先备份", "Prefer ?? to a ternary."]
    async with holding(tmp_path, notes=notes, **settings) as memory:
        assert await memory.recall("how tall do giraffes grow") == []
        for query, note in [("when is staging reset?", 1), ("备份", 3), ("??", 4)]:
            assert (await memory.recall(query))[0].text == notes[note]


async def test_a_paraphrase_passes_the_floor(tmp_path):
    async with holding(tmp_path, notes=NOTES) as memory:
        assert (await memory.recall("which dependency manager?"))[0].text == NOTES[2]


async def test_strict_recall_gives_only_clear_hits(tmp_path):
    async with holding(tmp_path, apart("continue", "Now run the tests."), NOTES) as memory:
        for prompt in ("continue", "run the tests", "ok, thanks!", "rename the login button"):
            assert await memory.recall(prompt, strict=True) == []
        assert texts(await memory.recall("fix the invoice PDF", strict=True)) == [NOTES[0]]


@pytest.mark.usefixtures("each_store")
async def test_a_speakers_name_does_not_count_as_closeness_in_meaning(tmp_path):
    things = "tea rain chess jazz soup kites maps boats ferns clay film snow".split()  # noqa: SIM905
    said = [
        turn(f"{who}{n}", f"Hi {other}! I like {thing}.", speaker=who, session=f"s{n}")
        for n, thing in enumerate(things)
        for who, other in (("Ann", "Bob"), ("Bob", "Ann"))
    ]
    async with holding(tmp_path, said, similarity=1) as memory:
        hits = await memory.recall("Which music does Ann like?", limit=24, **TURNS)
    assert hits[0].source_id == "Ann3"
    # The plain cosine of each is above 0.3, for the name alone.
    assert abs(np.median([hit.signals["similarity"] for hit in hits])) < 0.1
