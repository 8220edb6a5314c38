import json
import random

import pytest

from memoryd.capture.memory_files import read_markdown
from memoryd.schemas.settings import Limits

RULES = (
    "## Tests\nBefore a push:\n- Always run the whole suite first\n  - even é2e\n\nCI is slow.\n"
)
PIECES = [*"\n\r\t \x1b\x85\u2028é`\\", "\n\n", "- ", "\n## ", "<!-- {", "} -->", "&#10;", "<b>"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_rules_stand_alone_however_they_were_saved(tmp_path, encoding):
    file = tmp_path / "AGENTS.md"
    file.write_text(f"---\nname: x\n---\n{RULES}", encoding, newline="\r\n")
    assert [(m.type, m.text) for m in read_markdown(file, Limits(), None, named=True)] == [
        ("preference", "Tests: Before a push:\nAlways run the whole suite first\n- even é2e"),
        ("fact", "Tests: CI is slow."),
    ]


def test_any_text_survives_an_export(tmp_path, cli):
    draw = random.Random(1)
    texts = [f"a{n}{''.join(draw.choices(PIECES, k=8))}z" for n in range(60)]
    entries = [
        f"- {''.join(f'&#{ord(c)};' for c in text)} <!-- {json.dumps(details)} -->"
        for n, text in enumerate(texts)
        for details in [{"importance": draw.random(), "pinned": n % 2 == 0}]
    ]
    file = tmp_path / "all.md"
    head = ["<!-- memoryd export, version 1 -->", "## shop", "### reflection: inherit"]
    file.write_text("\n".join(head + entries))
    cli("import", str(file))
    exported = cli("export", "--format", "markdown").stdout
    file.write_text(exported)
    read = list(read_markdown(file, Limits(), None, named=True))
    assert {(m.text, m.pinned) for m in read} == {(t, n % 2 == 0) for n, t in enumerate(texts)}

    other = {"MEMORYD_HOME": str(tmp_path / "other")}
    cli("import", str(file), **other)
    assert cli("export", "--format", "markdown", **other).stdout == exported


def test_only_added_and_edited_lines_are_new(tmp_path, cli):
    (tmp_path / "AGENTS.md").write_text(RULES)
    assert json.loads(cli("import", "--json", str(tmp_path)).stdout)["memories"] == 2
    cli("remember", "We use pnpm.", "-p", "shop")
    file = tmp_path / "all.md"
    exported = cli("export", "--format", "markdown").stdout
    file.write_text(exported.replace("is slow", "is quick") + "- We use uv.\n")
    report = json.loads(cli("import", "--json", str(file), str(tmp_path)).stdout)
    assert (report["memories"], report["known"]) == (2, 4)
