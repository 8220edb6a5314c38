from typing import get_args

import pytest

from memoryd.briefing.page import HISTORY
from memoryd.dashboard import wording
from memoryd.dashboard.marking import find_passage, find_terms, fingerprint, prose, verbatim
from memoryd.dashboard.wording import explained, why
from memoryd.recall.signals import SIGNALS
from memoryd.schemas.records import WorkerName, Writer
from memoryd.text.quoting import BLOCKS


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
    assert verbatim(text, find_terms(text, query)) == expected


@pytest.mark.parametrize(
    ("passage", "marked"),
    [
        ('Agent: "The cache is now warm"', ["The **cache** is now warm"]),
        ("The build is red … It was a stale lock", ["The build is red", "It was a stale lock"]),
        ("Stale locks broke it", ["It was a stale lock."]),
        ("Nothing alike", []),
        ("", []),
    ],
)
def test_a_passage_is_found_by_its_fingerprint(passage, marked):
    text = "The build is red. The **cache** is now warm. It was a stale lock."
    spans = find_passage(text, fingerprint(passage))
    assert [text[start:end] for start, end in spans] == marked


def test_a_mark_may_cross_markdown():
    assert prose("a `b<c` d", [(0, 4)]) == "<mark>a </mark><code><mark>b</mark>&lt;c</code> d"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**`a<b` wins** <i>", "<b><code>a&lt;b</code> wins</b> &lt;i&gt;"),
        ("f(**a, **b) and src/**/x/**/y", "f(**a, **b) and src/**/x/**/y"),
        ('[a.py](a"b) f[0](x)', '<abbr title="a&#34;b">a.py</abbr> f[0](x)'),
        ("2**8 + 2**9", "2**8 + 2**9"),
        ("```sh\nls <a\n```\nok", '<code class="block">ls &lt;a</code>ok'),
        ("Cut:\n```\nls", 'Cut:\n<code class="block">ls</code>'),
        ("Run ``` ls ``` now", "Run <code> ls </code> now"),
    ],
)
def test_only_code_bold_and_links_are_read_as_markdown(text, expected):
    assert prose(text) == expected


def test_a_rank_is_explained_by_what_counted_most():
    signals = {"episode": 2.2, "window": 2, "role": -1.52, "bm25": 3, "recency": 0.1}
    assert why(signals) == "Among other matches, has your words"
    assert why({"similarity": -0.4}) == "No close match of its own"
    assert why(signals | {"asked": 0}).startswith("Put first")


def test_every_signal_block_worker_and_writer_has_words():
    assert not explained(dict.fromkeys(SIGNALS, 1)).keys() & SIGNALS.keys()
    assert {*wording.STATE_OF_THE_WORK, *wording.STANDING_NOTES, HISTORY} == set(BLOCKS)
    assert set(wording.WORKERS) == set(get_args(WorkerName))
    assert set(wording.WRITERS) == set(get_args(Writer))
