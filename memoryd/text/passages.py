"""Cutting text into passages, labelling them, and choosing which of them to embed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from string import punctuation

from memoryd.schemas.records import DAY, Category, Cut, Form, Passage, Role
from memoryd.text.failures import error_lines
from memoryd.text.terms import STOP_WORDS, index_terms

PASSAGE_CHARS = 480
# From the best place to end a passage to the worst.
_BREAKS = ("\n\n", "\n", ". ", "。", "; ", ", ", " ")
_SENTENCE_START = re.compile(r"^|(?<=[.!?] )|(?<=[\n。])")
_WORD = re.compile(r"\S+")

# Everything is indexed by keyword, but a vector costs a hundred times as much. Calls, outputs and
# the work log's quotations were found as well without one, so only prose and failures get it.
_PROSE_VECTORS = 40
_ERROR_VECTORS = 2

# The model's time goes by the token. What agents wrote long ago is the bulk of an import, and its
# gist has under half the tokens.
_WHOLE_FOR = 14 * DAY
_OPENING_CHARS = 2 * PASSAGE_CHARS
_GIST_WORDS = 32
_LATER_GIST_WORDS = 12  # For what comes after the opening of a long text.
_LONGEST_WITH_DIGITS = 6  # As in `utf8` and `sha256`. What is longer is a hash or an id.
_MARKS_TO_SPACES = str.maketrans(punctuation, " " * len(punctuation))


def turn_category(role: Role, form: Form, failed: bool) -> Category:
    match form:
        case "call":
            return Category.CALL
        case "result":
            return Category.FAILURE if failed else Category.RESULT
        case "summary":
            return Category.SUMMARY
    return {"user": Category.USER, "assistant": Category.ASSISTANT, "tool": Category.RESULT}[role]


def cut_passages(text: str, category: Category) -> list[Cut]:
    cuts: list[Cut] = []
    embedded = 0
    for start, stop in _spans(text):
        passage = text[start:stop]
        embed = _carries_meaning(passage, category, len(cuts), embedded)
        embedded += embed
        cuts.append(Cut(start, stop, index_terms(passage), embed))
    return cuts


def _carries_meaning(passage: str, category: Category, position: int, embedded: int) -> bool:
    match category:
        case Category.CALL | Category.RESULT | Category.SEGMENT:
            return False
        case Category.FAILURE:
            return position == 0 or (embedded < _ERROR_VECTORS and bool(error_lines(passage)))
    return category.kind != "turn" or embedded < _PROSE_VECTORS


def meaning_of(passage: Passage, now: float) -> str:
    """Return the text that stands for a passage when it is embedded."""
    text = passage.text
    if now - passage.at > _WHOLE_FOR and _is_bulk(passage):
        words = _LATER_GIST_WORDS if passage.start > _OPENING_CHARS else _GIST_WORDS
        text = _gist(text, words) or text
    return f"{passage.speaker}: {text}" if passage.speaker else text


def _is_bulk(passage: Passage) -> bool:
    """Whether it is an agent's, or so far into a prompt that it was most likely pasted."""
    if passage.category is Category.USER:
        return passage.start > _OPENING_CHARS
    return passage.ref.kind == "turn"


def _gist(text: str, most: int) -> str:
    """The first words that tell its subject, each once. Keywords find the numbers and names."""
    words: dict[str, str] = {}
    for word in text.translate(_MARKS_TO_SPACES).split():
        if _tells_subject(word):
            words.setdefault(word.lower(), word)
            if len(words) == most:
                break
    return " ".join(words.values())


def _tells_subject(word: str) -> bool:
    if word.isalpha() or not word.isascii():
        return word.lower() not in STOP_WORDS
    return not word.isdigit() and len(word) <= _LONGEST_WITH_DIGITS


def _spans(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(text):
        stop = _end_of_passage(text, start)
        passage = text[start:stop]
        if kept := len(passage.rstrip()):
            yield start + len(passage) - len(passage.lstrip("\r\n")), start + kept
        start = stop


def _end_of_passage(text: str, start: int) -> int:
    # A little over the size is better than a scrap of a last passage.
    if len(text) - start <= PASSAGE_CHARS * 1.25:
        return len(text)
    for mark in _BREAKS:
        found = text.rfind(mark, start + PASSAGE_CHARS // 3, start + PASSAGE_CHARS)
        if found >= 0:
            return found + len(mark)
    return start + PASSAGE_CHARS


def label(category: Category, speaker: str | None = None, detail: str | None = None) -> str:
    """Name an item for display. `detail` is a turn's tool, or a memory's reflection kind."""
    name = category.name.lower()
    if category is Category.REFLECTION and detail:
        return f"{name}:{detail.title()}"
    if category in (Category.CALL, Category.RESULT, Category.FAILURE):
        return f"{detail or 'tool'} {name}"
    return speaker or name


def best_part(passage: Passage, size: int, terms: tuple[str, ...]) -> Passage:
    """Cut the passage to `size` characters, keeping the part with the most query terms."""
    text, wanted = passage.text, set(terms)
    starts = [found.start() for found in _SENTENCE_START.finditer(text)]
    held = {n: len(wanted.intersection(index_terms(text[n : n + size]))) for n in starts}
    start = max(starts, key=lambda n: (held[n], n if held[n] else -n))
    if not held[start]:  # The terms are deep in a sentence, if anywhere.
        words = (w for w in _WORD.finditer(text) if wanted.intersection(index_terms(w[0])))
        start = next((word.start() for word in words), start)
    return replace(passage, start=passage.start + start, text=text[start : start + size])
