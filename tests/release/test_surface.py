"""What a release offered stays: things may be added, and never removed."""

from pathlib import Path

import pytest

from tests.release import surface

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))


def test_programs_written_against_a_release_keep_working(tmp_path):
    current = surface.read(tmp_path)

    assert RELEASES
    for release in RELEASES:
        found = surface.breaks(surface.from_text(release.read_text(encoding="utf-8")), current)
        assert not found, "\n".join([f"Since {release.stem}:", *found])


RELEASED = """\
tool find: object
tool find kind: "memory", "turn", string
tool find query: required, string
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("find kind", "find type", ["tool find kind is gone"]),
        ('"turn", ', "", ['tool find kind has lost: "turn"']),
        ("required, string", "integer, required", ["tool find query has lost: string"]),
        ('"turn"', '"turn", required', ["tool find kind is now required"]),
        ("object\n", "object\ntool find limit: required\n", ["tool find limit is now required"]),
        ("object\n", "object\ntool find limit: integer\n", []),
        ("object\n", "object\ntool show: object\ntool show id: required\n", []),
        ('"turn"', '"turn", "rule"', []),
        ("required, ", "", []),
    ],
)
def test_only_a_removal_or_a_new_demand_is_a_break(old, new, expected):
    assert old in RELEASED
    changed = surface.from_text(RELEASED.replace(old, new))

    assert surface.breaks(surface.from_text(RELEASED), changed) == expected
