import pytest

from memoryd.dashboard.wording import highlight, prose, why
from memoryd.recall.signals import SIGNALS


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        (
            "The uploads <failed>",
            "the upload fails",
            "The <mark>uploads</mark> &lt;<mark>failed</mark>&gt;",
        ),
        ("call parseConfig()", "config", "call <mark>parseConfig</mark>()"),
        ("1.2.3, not 1.2.4", "1.2.3", "<mark>1.2.3</mark>, not 1.2.4"),
        ("我们的数据库很慢", "数据库", "我们的<mark>数据库</mark>很慢"),
        ("Le Café", "cafe", "Le <mark>Café</mark>"),
        ("см. parse_Файл", "файл", "см. <mark>parse_Файл</mark>"),
        ("a & b", "amp", "a &amp; b"),
    ],
)
def test_the_words_that_matched_are_marked(text, query, expected):
    assert highlight(text, query) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**`a<b` wins** <i>", "<b><code>a&lt;b</code> wins</b> &lt;i&gt;"),
        ("f(**a, **b) and src/**/x/**/y", "f(**a, **b) and src/**/x/**/y"),
        ('[a.py](a"b) f[0](x)', '<abbr title="a&#34;b">a.py</abbr> f[0](x)'),
        ("2**8 + 2**9", "2**8 + 2**9"),
        ("```sh\nls\n```", "```sh\nls\n```"),
    ],
)
def test_only_code_bold_and_links_are_read_as_markdown(text, expected):
    assert prose(text) == expected


def test_a_rank_is_explained_by_what_counted_most():
    signals = {"episode": 2.2, "window": 2, "role": -1.52, "bm25": 3, "recency": 0.1}
    assert why(signals) == "Has your words, among other matches"
    assert why({"similarity": -0.4}) == "No close match of its own"
    assert why(signals | {"asked": 0}).startswith("Put first")


def test_every_signal_that_can_lift_a_hit_has_words():
    assert {name for name in SIGNALS if why({name: 1}) == why({})} == {"role", "length"}
