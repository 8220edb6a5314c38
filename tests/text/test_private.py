import json

import pytest

from memoryd.capture.formats.values import blocks
from memoryd.capture.memory_files import read_markdown
from memoryd.capture.transcripts import read_transcript
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.settings import Limits
from memoryd.text.private import LEFT_OPEN
from tests.support.service import files_holding, serve, turn


async def test_an_open_tag_hides_the_rest_unless_a_program_printed_it(tmp_path):
    log = "cert: <private>\nhost: <private>\nerror: denied <private>quince</private> twice"
    async with serve(tmp_path) as service:
        await service.add(turn(1, "Ship it. <private>ask quince"), turn(2, log, "tool"))
        await service.remember("Rent is due. <private>to quince")
        with pytest.raises(InvalidInputError, match="only private"):
            await service.remember("<private>quince")

        assert await service.rows("turn", "text") == [
            f"Ship it. {LEFT_OPEN}",
            "cert: <private>\nhost: <private>\nerror: denied  twice",
        ]
        assert await service.rows("memory", "text") == [f"Rent is due. {LEFT_OPEN}"]
    assert files_holding(tmp_path, "quince") == []


@pytest.mark.parametrize(
    ("texts", "kept"),
    [
        (["a <private>x", "y", "z</private> b", "c"], ["a ", "", " b", "c"]),
        (["a <private>x", "y</private> b <private>z", "w"], ["a ", f" b {LEFT_OPEN}", ""]),
        (["a", "b <private>x"], ["a", f"b {LEFT_OPEN}"]),
        (["the `<private>` tag", "b"], ["the `<private>` tag", "b"]),
    ],
)
def test_a_passage_holds_across_the_blocks_of_a_message(texts, kept):
    content = [{"type": "text", "text": text} for text in texts]
    assert [block["text"] for block in blocks(content)] == kept


def test_a_passage_holds_across_the_items_and_headings_of_a_rules_file(tmp_path):
    file = tmp_path / "AGENTS.md"
    file.write_text(
        "- Always use uv.\n\n<private>\n\n## Quince\n\n- Pay quince.\n\n</private>\n\n"
        "- Never skip hooks.\n- Keep it short. <private>quince\n\nMore on quince.\n"
    )

    warning, *rules = read_markdown(file, Limits(), "shop", named=True)

    assert "leaves a <private> tag open" in warning
    assert [r.text for r in rules] == ["Always use uv.", "Never skip hooks.", "Keep it short."]


def test_a_passage_holds_across_opencodes_parts_but_not_from_an_attached_file(tmp_path):
    texts = ["cert: <private>", "Move it. <private>I am at", "quince</private> Thanks."]
    parts = [{"type": "text", "text": text, "synthetic": not n} for n, text in enumerate(texts)]
    message = {"info": {"id": "msg_1", "role": "user"}, "parts": parts}
    file = tmp_path / "export.json"
    file.write_text(json.dumps({"info": {"id": "ses_1"}, "messages": [message]}))

    assert [t.text for t in read_transcript(file, limits=Limits())] == ["Move it. ", " Thanks."]
