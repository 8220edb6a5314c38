import pytest

from memoryd.schemas.errors import InvalidInputError, NotFoundError
from tests.support.service import serve, turn

BLOG = {"name": "blog", "keys": ["path:/code/blog"]}


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path) as app:
        await app.add(turn(1, "deploy the shop"), turn(1, "deploy the blog", project=BLOG))
        yield app


async def found(app, project):
    return {(hit.project, hit.text) for hit in await app.recall("deploy", project, kinds=["turn"])}


async def test_a_renamed_project_is_found_by_its_folder_and_both_names(app):
    await app.call("rename_project", project="blog", name="journal")
    for project in (BLOG, "blog", "journal"):
        assert await found(app, project) == {("journal", "deploy the blog")}
    assert (await app.add(turn(1, "deploy the blog", project=BLOG))).stored == 0


@pytest.mark.usefixtures("each_store")
async def test_merged_projects_share_everything_and_nothing_is_imported_twice(app):
    await app.remember("posts are in Markdown", BLOG)
    assert await found(app, "shop") == {("shop", "deploy the shop")}
    merged = await app.call("merge_projects", project="blog", into="shop")
    assert (merged.turns, merged.memories) == (2, 1)
    for project in (BLOG, "blog", "shop"):
        assert await found(app, project) == {("shop", f"deploy the {n}") for n in ("shop", "blog")}
    assert (await app.add(turn(1, "deploy the blog", project=BLOG))).stored == 0
    assert (await app.remember("posts are in Markdown")).outcome == "duplicate"


async def test_a_rename_or_merge_that_makes_no_sense_changes_nothing(app):
    before = await app.rows("project")
    for operation, fields, error in [
        ("rename_project", {"project": "blog", "name": "shop"}, InvalidInputError),
        ("rename_project", {"project": "global", "name": "all"}, InvalidInputError),
        ("merge_projects", {"project": "blog", "into": "blog"}, InvalidInputError),
        ("merge_projects", {"project": "blog", "into": "nowhere"}, NotFoundError),
    ]:
        with pytest.raises(error):
            await app.call(operation, **fields)
    assert await app.rows("project") == before


async def test_a_name_is_found_in_any_capitals_and_an_exact_one_wins(tmp_path, each_store):
    async with serve(tmp_path) as memoryd:
        await memoryd.remember("Tiles are cached.", project="Étang")
        await memoryd.remember("Maps are drawn at night.", project="éTANG")
        for name in "Shop", "shop":
            await memoryd.remember(f"This is {name}.", {"name": name, "keys": [f"path:/{name}"]})

        async def texts(project):
            return [m.text for m in (await memoryd.call("memories", project=project)).memories]

        assert await texts("étang") == ["Maps are drawn at night.", "Tiles are cached."]
        assert await texts("Shop") == ["This is Shop."]
        assert await texts("shop") == ["This is shop."]
        assert await texts("SHOP") == []
