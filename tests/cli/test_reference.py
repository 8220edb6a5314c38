import re
from pathlib import Path

import pytest

from memoryd.cli.reference import pages
from memoryd.dashboard.signin import INVITE
from memoryd.schemas import operations

DOCS = Path(__file__).parents[2] / "docs" / "reference"


@pytest.mark.parametrize("name", pages())
def test_the_generated_references_are_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == pages()[name], "run scripts/docs"


def test_the_api_page_lists_every_operation():
    listed = re.findall(r"^\| `(\w+) (/api/\S+)`", (DOCS / "api.md").read_text(), re.MULTILINE)

    assert sorted(listed) == sorted((each.method, each.path) for each in (*operations.ALL, INVITE))
