"""Sentences, and the statements of an agent's Markdown."""

import pytest

from memoryd.reading.sentences import sentences, shorten, without_folders, without_middle
from memoryd.reading.statements import read_statements


@pytest.mark.parametrize(
    "parts",
    [
        ["The pool has a size of 4.", "Is that enough?", "Yes!"],
        ["Use a cache, e.g. Redis.", "It is v1.2 vs. v1.3."],
        ["Run `make. Then` again.", "Done."],
        ['It said "Stop. Now." and quit.', "Odd."],
        ["Steps: 1. Build it."],
    ],
)
def test_a_paragraph_is_cut_only_where_a_sentence_ends(parts):
    assert sentences(" ".join(parts)) == parts


def test_sentences_need_no_spaces_between_them():
    assert sentences("测试通过了。可以发布吗？") == ["测试通过了。", "可以发布吗？"]


@pytest.mark.parametrize("cut", [shorten, without_middle])
def test_shortening_keeps_to_the_limit_and_to_whole_words(cut):
    words = [f"name_{n}" for n in range(100)]

    short = cut("\n".join(words), 90)

    assert len(short) <= 90
    assert set(short.replace("…", " ").split()) < set(words)


def test_deep_paths_lose_their_folders_and_addresses_do_not():
    text = "/home/ana/shop/src/cart.py and https://example.com/a/b/c/d"

    assert without_folders(text) == "…/src/cart.py and https://example.com/a/b/c/d"


def outline(message):
    statements = read_statements(message)
    return [(s.role, s.text, s.under is not None and statements[s.under].text) for s in statements]


def test_each_statement_knows_what_it_stands_under():
    message = "## Cart\nIt works. Two things remain:\n\n- **Tax**\n  - rounding\n- Coupons"

    assert outline(message) == [
        ("heading", "Cart", False),
        ("text", "It works.", "Cart"),
        ("text", "Two things remain:", "Cart"),
        ("item", "Tax", "Two things remain:"),
        ("item", "rounding", "Tax"),
        ("item", "Coupons", "Two things remain:"),
    ]


def test_short_code_joins_its_lead_in_and_long_code_is_left_out():
    message = "Start it with:\n```sh\nmake dev\n```\nThe source.\n```\na\nb\nc\n```"

    assert [s.text for s in read_statements(message)] == [
        "Start it with: `make dev`",
        "The source.",
    ]


def test_a_table_gives_its_rows():
    table = "| Check | Result | |\n|---|---|---|\n| lint | clean | ✅ |"

    assert [s.text for s in read_statements(table)] == ["Check | Result", "lint | clean"]


@pytest.mark.parametrize("ending", ["", "\n"])
def test_marks_go_and_code_stays_as_written(ending):
    message = "See **this** in [cart.py](src/cart.py): `f(**options)`." + ending

    assert [s.text for s in read_statements(message)] == ["See this in cart.py: `f(**options)`."]


@pytest.mark.parametrize("message", ["", "\n\n", "**", "- ", "|", "```", "A" + "\ufe0f"])
def test_no_statement_is_empty(message):
    assert all(statement.text for statement in read_statements(message))


def test_a_lead_in_to_a_long_block_of_code_is_not_read_with_what_follows():
    code = "```json\n{\n  1,\n  2\n}\n```"

    statements = read_statements(f"It now holds:\n\n{code}\n\nThe rest is as it was.\n\n{code}")

    assert [each.text for each in statements] == ["It now holds: …", "The rest is as it was."]
    assert not statements[0].leads_in


def test_a_link_gives_its_words_and_a_directive_to_the_client_nothing():
    message = 'Opened [PR #12](https://example.com/pull/12).\n\n::git-push{branch="fix"}'

    assert [each.text for each in read_statements(message)] == ["Opened PR #12."]
