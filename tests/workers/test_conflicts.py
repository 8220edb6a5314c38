import pytest

from memoryd.schemas.records import DAY
from tests.support.service import serve, turn


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path) as app:
        yield app


async def in_order(app, *texts, **fields):
    ids = []
    for text in texts:
        app.clock.now += DAY
        ids.append((await app.remember(text, **fields)).id)
    await app.wait()
    return ids


@pytest.mark.parametrize(
    ("texts", "query", "order"),
    [
        (["The till driver is in C#", "The till driver is in C"], "C#", [0, 1]),
        (
            ["We use Jest for the unit tests.", "We switched the unit tests to Vitest."],
            "what do we use for the unit tests?",
            [1, 0],
        ),
        (
            [f"The build farm has {count} runners." for count in (4, 9, 36)],
            "how many runners does the build farm have?",
            [2, 1, 0],
        ),
        (
            ["The API listens on port 8080", "The API listens on port 9090"],
            "does the API listen on 8080 or 9090?",
            [1, 0],
        ),
    ],
)
async def test_the_newest_value_leads_unless_the_query_names_an_older(app, texts, query, order):
    ids = await in_order(app, *texts)
    hits = await app.recall(query)
    assert [hit.id for hit in hits] == [ids[n] for n in order]
    assert ids[-1] in hits[order.index(0)].newer


@pytest.mark.usefixtures("each_store")
async def test_keeping_both_outlasts_restatements_edits_and_a_merge_of_projects(app):
    react, script = await in_order(app, "The frontend uses React", "The frontend uses TypeScript")
    await app.call("resolve", id=react, other=script, keep_both=True)

    assert (await app.remember("the frontend uses React.")).conflicts_with == []
    assert (await app.call("edit", id=react, text="The frontend uses Preact")).conflicts_with == []
    await app.remember("Deploys need an approval", project="store")
    await app.call("merge_projects", project="shop", into="store")
    await app.wait()
    assert not any(await app.rows("memory", "conflicts_with"))
    assert len(await app.rows("kept_apart")) == 4


async def test_an_unmerge_outlasts_an_edit_and_a_merge_of_projects(app):
    _, copy = await in_order(app, "Use tabs", "use tabs.")
    await app.call("unmerge", id=copy)

    assert (await app.call("edit", id=copy, text="Use tabs!")).outcome == "stored"
    await app.remember("Deploys need an approval", project="store")
    await app.call("merge_projects", project="shop", into="store")
    await app.wait()
    assert await app.rows("memory", "state") == ["active", "superseded", "active", "active"]


async def test_a_pin_passes_to_the_replacement(app):
    [old] = await in_order(app, "Production runs on port 8443", pinned=True)
    await app.remember("Production runs on port 3000", replaces=old)
    assert await app.rows("memory", "pinned") == [True, True]


async def test_a_turn_whose_value_was_since_corrected_is_marked_in_its_project_alone(app):
    said = ["Staging runs on port 8443, I checked.", "Staging now runs on port 9443, not 8443."]
    await app.add(turn(1, said[0]), turn(2, said[1]), turn(3, said[0] + "!", project="store"))
    _, new = await in_order(app, "Staging runs on port 8443.", "Staging runs on port 9443.")

    hits = await app.recall("staging port", project=None, kinds=["turn"])
    assert {hit.source_id: hit.newer for hit in hits} == {"1": [new], "2": [], "3": []}
