"""Every release opens the stores of all releases before it."""

import gzip
import json

import pytest

from tests.fixtures.make import FOLDER, content
from tests.support.service import serve, turn

RELEASED = sorted(file.name.removesuffix(".db.gz") for file in FOLDER.glob("format-*.db.gz"))
STATES = {"pending", "active", "fading", "archived", "duplicate", "superseded", "hidden"}


def unpack(name):
    return gzip.decompress((FOLDER / f"{name}.gz").read_bytes())


def with_fields_of(old, row):
    """The row without the fields that were added since."""
    kept = {name: row[name] for name in old}
    return kept | (
        {"stored": with_fields_of(old["stored"], row["stored"])} if "stored" in old else {}
    )


@pytest.mark.parametrize("name", RELEASED)
async def test_a_store_of_each_released_format_opens_whole(tmp_path, name):
    (tmp_path / "memory.db").write_bytes(unpack(f"{name}.db"))
    expected = json.loads(unpack(f"{name}.json"))
    assert {memory["state"] for memory in expected["memory"]} == STATES
    assert any(distillation["generation"] for distillation in expected["distillation"])

    async with serve(tmp_path, mode="write") as memoryd:
        for kind, rows in (await content(memoryd)).items():
            for row, old in zip(rows, expected[kind], strict=True):
                assert with_fields_of(old, row) == old
        # It shares no word with the note, so only a stored vector can find it.
        hits = await memoryd.recall("which weekday do we ship releases", kinds=["memory"])
        assert hits[0].text == "Deploys go out on Tuesdays."
        done = await memoryd.call("reindex")
        assert (done.mended, done.corrected, done.after) == (False, 0, done.before)
        await memoryd.add(turn("new", "And today the report is quick."))
        assert (await memoryd.call("status")).counts.turns == len(expected["turn"]) + 1
