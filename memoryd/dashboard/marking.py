"""Stored text as HTML: its Markdown, and the passage or the words that a reader came for."""

import re
import zlib
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from markupsafe import Markup

from memoryd.text.terms import index_terms, query_terms

Span = tuple[int, int]

MOST_WORDS = 150
# Fewer words in a row than this are the same by chance.
LEAST_RUN = 3
# Runs that no more words than this lie between are marked as one.
MOST_SKIPPED = 3
_DIGITS = 4
_WORD = re.compile(r"\d+(?:\.\d+)+|\w+")
_SENTENCE = re.compile(r"\S.*?(?:[.!?。](?=\s)|$)", re.MULTILINE)
_MARKDOWN = re.compile(
    r"```[\w+-]*\n(?P<block>[\s\S]*?)(?:\n[ \t]*```\n?|\Z)"
    r"|```(?P<fenced>[^`\n]{1,2000})```"
    r"|(?<!`)`(?P<code>[^`\n]{1,300})`(?!`)"
    r"|(?<![\w*])\*\*(?P<bold>[\w`][^*\n]{0,300})(?<![\s/])\*\*"
    r"|(?<![\w\])])\[(?P<name>[^\[\]\n]{1,200})\]\((?P<target>[^\s()]{1,500})\)"
)


def fingerprint(passage: str) -> str:
    """What a link says of a passage. The words themselves would stay in the browser's history."""
    return "".join(map(_digest, _WORD.findall(passage)[:MOST_WORDS]))


def find_passage(text: str, mark: str) -> list[Span]:
    """Where a text has the passage with this fingerprint, or else its likest sentence."""
    if not (wanted := _digests_in(mark)):
        return []
    words = list(_WORD.finditer(text))
    matcher = SequenceMatcher(None, wanted, [_digest(word[0]) for word in words], autojunk=False)
    runs: list[Span] = []
    for _, first, size in matcher.get_matching_blocks()[:-1]:
        if runs and first - runs[-1][1] <= MOST_SKIPPED:
            runs[-1] = runs[-1][0], first + size
        elif size >= min(LEAST_RUN, len(wanted)):
            runs.append((first, first + size))
    if runs:
        return [(words[first].start(), words[end - 1].end()) for first, end in runs]
    sentences = list(_SENTENCE.finditer(text))
    best = max(sentences, key=lambda sentence: likeness(sentence[0], mark), default=None)
    return [best.span()] if best and likeness(best[0], mark) else []


def likeness(text: str, mark: str) -> int:
    """How many letters of the passage's words a text has. The shortest words say nothing."""
    wanted = set(_digests_in(mark))
    return sum(len(w) for w in set(_WORD.findall(text)) if len(w) > 3 and _digest(w) in wanted)


def find_terms(text: str, query: str) -> list[Span]:
    """The words that share a search term with the query."""
    wanted, places = set(query_terms(query)), set[int]()
    for word in _WORD.finditer(text):
        if shared := wanted.intersection(query_terms(word[0])):
            places.update(_places(word, shared))
    starts = sorted(n for n in places if n - 1 not in places)
    return list(zip(starts, sorted(n + 1 for n in places if n + 1 not in places), strict=True))


def best_line(text: str, query: str) -> str:
    wanted = set(query_terms(query))
    return max(text.split("\n"), key=lambda line: len(wanted.intersection(index_terms(line))))


def verbatim(text: str, marks: Sequence[Span] = ()) -> Markup:
    return _marked(text, marks, 0, len(text))


def prose(text: str, marks: Sequence[Span] = ()) -> Markup:
    """Show Markdown's code and bold as such, and a link by its name, leading nowhere."""
    return _prose(text, marks, 0, len(text))


def _prose(text: str, marks: Sequence[Span], start: int, end: int) -> Markup:
    pieces = []
    for found in _MARKDOWN.finditer(text, start, end):
        if found["bold"]:
            piece = Markup("<b>{}</b>").format(_prose(text, marks, *found.span("bold")))
        elif found["name"]:
            name = _prose(text, marks, *found.span("name"))
            piece = Markup('<abbr title="{}">{}</abbr>').format(found["target"], name)
        elif found.lastgroup == "block":
            code = _marked(text, marks, *found.span("block"))
            piece = Markup('<code class="block">{}</code>').format(code)
        else:
            code = _marked(text, marks, *found.span("code" if found["code"] else "fenced"))
            piece = Markup("<code>{}</code>").format(code)
        pieces += [_marked(text, marks, start, found.start()), piece]
        start = found.end()
    return Markup().join([*pieces, _marked(text, marks, start, end)])


def _marked(text: str, marks: Sequence[Span], start: int, end: int) -> Markup:
    inside = [(max(a, start), min(b, end)) for a, b in marks if max(a, start) < min(b, end)]
    edges = [start, *(edge for span in inside for edge in span), end]
    return Markup().join(
        Markup("<mark>{}</mark>").format(text[a:b]) if n % 2 else text[a:b]
        for n, (a, b) in enumerate(pairwise(edges))
    )


def _places(word: re.Match[str], terms: set[str]) -> Iterable[int]:
    """In a script without spaces a word is a whole phrase, so only its terms are marked."""
    whole = range(*word.span())
    terms = {term for term in terms if term.isalpha() and not term.islower()}  # It has no case.
    starts = ((n, term) for term in terms for n in whole if word.string.startswith(term, n))
    return {n + k for n, term in starts for k in range(len(term))} or whole


def _digest(word: str) -> str:
    return f"{zlib.crc32(word.lower().encode(errors='replace')):08x}"[:_DIGITS]


def _digests_in(mark: str) -> list[str]:
    return [mark[n : n + _DIGITS] for n in range(0, len(mark), _DIGITS)][:MOST_WORDS]
