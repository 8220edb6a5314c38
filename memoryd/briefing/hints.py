"""Choosing the words of earlier sessions that bear on a prompt, a file or a failure."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from memoryd.distill.handoff import Quotation, quotations, with_needs
from memoryd.reading.outputs import without_numbers
from memoryd.reading.paths import file_name
from memoryd.schemas.records import Memory, Quote
from memoryd.text.failures import clip, error_lines
from memoryd.text.identifiers import find_identifiers
from memoryd.text.terms import index_terms, query_terms

MOST_EMBEDDED = 8
# A score is the mean of the turn's relevance, the quote's share of terms and its cosine.
LEAST_SCORE = 0.5
_FULL_TERMS = 12
_LONGEST_OUTPUT = 20_000
_MOST_ERRORS = 8
_LEAST_WORDS = 3
_SUCCEEDED = re.compile(r"^(?:Exit code:?|Process exited with code) 0$", re.MULTILINE)


@dataclass(frozen=True)
class Topic:
    """What a prompt is about."""

    prompt: str
    weights: Mapping[str, float]
    """Of its terms. The rarer in the project, the heavier."""
    nearness: Callable[[str], float] | None
    """A text's cosine to it, if there is a model."""

    def share(self, text: str) -> float:
        """How much of the prompt the text covers. No one sentence can cover a long prompt."""
        held = sum(self.weights.get(term, 0) for term in index_terms(text))
        whole = sum(self.weights.values()) * min(_FULL_TERMS / max(len(self.weights), 1), 1)
        return min(held / max(whole, 1e-9), 1)


def bearing_on(
    topic: Topic, quotes: Sequence[Quote], turns: Mapping[int, float]
) -> list[Quotation]:
    """The quotes that bear on the topic, best first. Each turn comes with its relevance."""
    asked = set(index_terms(topic.prompt))
    news = [q for q in quotes if set(query_terms(q.text)) - asked and not q.text.endswith("?")]
    worded = {q: share + turns[q.turn] for q in news if (share := topic.share(q.text))}
    # Embedding is slow, so the wording chooses what is worth it.
    likeliest = sorted(worded, key=lambda quote: -worded[quote])[:MOST_EMBEDDED]
    scores = {q: (worded[q] + (topic.nearness or topic.share)(q.text)) / 3 for q in likeliest}
    best: dict[int, Quote] = {}
    for quote in sorted(scores, key=lambda quote: (-scores[quote], -quote.at)):
        if scores[quote] >= LEAST_SCORE:
            best.setdefault(quote.turn, quote)
    return [quotations(with_needs(quote, quotes))[0] for quote in best.values()]


def is_about_file(memory: Memory, path: str) -> bool:
    """Whether a memory applies to this file, or names it by the end of its path."""
    whole = "/" + path.replace("\\", "/").lstrip("/")
    named = [*memory.paths.splitlines(), *find_identifiers(memory.text)]
    return any(whole.endswith("/" + name.removeprefix("./").lstrip("/")) for name in named)


def errors_of(output: str) -> list[str]:
    """The last few lines that say why a command failed."""
    if _SUCCEEDED.search(output, 0, 300):
        return []
    return error_lines(clip(output, _LONGEST_OUTPUT))[-_MOST_ERRORS:]


def describes(memory: str, errors: Iterable[str]) -> bool:
    """Whether a memory has one of these errors.

    This goes by words: two missing modules mean much the same, but differ in their fix.
    """
    known = _words(memory)
    return any(len(words) >= _LEAST_WORDS and words <= known for words in map(_words, errors))


def _words(text: str) -> set[str]:
    """Of an absolute path only the last part counts, since a checkout can move."""
    parts = [file_name(p) if p.lstrip("'\"(").startswith(("/", "…/")) else p for p in text.split()]
    return set(query_terms(without_numbers(" ".join(parts))))
