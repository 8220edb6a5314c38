"""The memory keeps in step with a rules file, and a block of rules with its other writers."""

import pytest

from memoryd.text.rules_block import BEGIN, END, lines_in, with_block
from tests.forgetting.test_staying_out import import_file
from tests.support.service import serve

NPM, PNPM, TABS = "Always install with npm.", "Always install with pnpm.", "Indent with tabs."


@pytest.fixture
async def app(tmp_path, each_store):
    async with serve(tmp_path / "home", mode="write") as running:
        yield running


async def test_a_line_that_left_its_file_is_retired_until_it_returns(app, tmp_path):
    async def standing_after(name, *lines):
        (tmp_path / name).write_text("".join(f"- {line}\n" for line in lines))
        await import_file(app, tmp_path / name)
        return {m["text"] for m in await app.rows("memory") if m["state"] != "superseded"}

    await standing_after("CLAUDE.md", TABS)
    await standing_after("AGENTS.md", NPM, TABS)
    assert await standing_after("AGENTS.md", PNPM) == {PNPM, TABS}
    assert await standing_after("AGENTS.md", NPM) == {NPM, TABS}
    await app.call("pin", id="m2")
    assert await standing_after("AGENTS.md", PNPM) == {NPM, PNPM, TABS}


async def test_a_block_loses_only_the_rules_that_this_store_has_ended(app):
    rules = ["Never force push.", "Never skip a test.", "Never email on Fridays.", NPM, TABS]
    ids = [(await app.remember(rule, reflection_kind="inherit")).id for rule in rules]
    await app.remember("Be brief.", "global", reflection_kind="inherit")
    await app.call("decide", id=ids[1], verdict="dismiss")
    await app.call("forget", id=ids[2])
    await app.call("edit", id=ids[3], text=PNPM)
    ours = "".join(f"* {rule}\n" for rule in rules[:4])
    conflict = f"<<<<<<< HEAD\n{ours}=======\n- Tag each release.\n  Sign the tag.\n>>>>>>> main"
    text = f"# Shop\n\n{BEGIN}\n## Rules\n\n{conflict}\n{END}\nOur own words.\n"

    block = await app.call("merge_rules", project="shop", lines=lines_in(text))

    lines = [
        "- Never force push.",
        "- Tag each release.",
        "  Sign the tag.",
        f"- {TABS}",
        f"- {PNPM}",
    ]
    assert (block.lines, block.added, block.removed) == (lines, 2, 3)
    assert lines_in(with_block(text, block.lines)) == lines
    assert (await app.call("merge_rules", project="unknown", lines=lines)).lines == lines
