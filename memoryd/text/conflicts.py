"""Notice when two memories may give different values for one thing, by aligning their sentences.

The words that two sentences share are their topic. They may conflict if nothing else is left and
one denies the other, or if each has one short value left, in the same role. A sentence with more
left over is about something narrower ("uses Redis for rate limits"), and contradicts nothing.

The only words known here are those of grammar, mostly English. What other words mean is asked of
the embedder.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

from memoryd.text.terms import STOP_WORDS

Kinship = Callable[[str, str], float]
"""How much closer in meaning two phrases are than unrelated ones: 0 is chance, and 1 the same."""

_LONGEST_SENTENCE = 30  # Words. Longer ones hardly ever align.
_LONGEST_VALUE = 3
_MOST_SENTENCES = 40
_DOCUMENT = 2000  # Characters.
# The kinship needed by values that are both chosen ("use X"), and by any others.
_RELATED, _CLOSE = 0.0, 0.2

_SENTENCE_END = re.compile(
    r"[.!;](?:\s|$)|[\n。]|,(?: but)? (?=(?:always|never|use|prefer) )", re.IGNORECASE
)
_NO_CLAIM = re.compile(r"\?\s*$|[{}\[\]]|\w\(|</?[a-z]")  # A question, code or markup.
_REASON = re.compile(r" (?:because|since|so that|due to) ", re.IGNORECASE)
_HAN = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_HAN}]|[<>]=?|=|:(?= )|[-./~$]{{0,3}}\w(?:[^\W{_HAN}]|[+#%/@-]|[.:,'](?=\w))*"
)
_NUMBER = re.compile(r"[$v]?\d[\d.,:]*%?")
_UNIT_JOINED = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?)([A-Za-z]{1,3})\b")
_NEGATIVE = re.compile(r"n't\b|(?<=\bcan)not\b|(?<=\bdo)nt\b|\bno longer\b", re.IGNORECASE)
_WHEN = re.compile(
    r"\b(?:from (?:now|here) on|going forward|in (?:the )?future|any ?more|these days)\b,?",
    re.IGNORECASE,
)
_REJECTED = re.compile(
    r" (?:instead of|rather than) (\S+)|, not (\S+)| over (\S+)$| from (\S+(?: \S+)?)(?= to )",
    re.IGNORECASE,
)
_ENDING = re.compile(r"(?<=\w\w)(?:ing|ed|es|e|s)$")
_OPPOSING_PREFIX = re.compile(r"^(?:un|dis|non-?|en|de|in|ex)(?=\w{3})")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEGATIONS = _words("not never no avoid stop stopped nie niemals nicht jamais nunca не")
_ADVERBS = _words(
    "always ever please now currently today yesterday still instead must wo ca let's off"
    " immer bitte toujours siempre всегда"
)
_COPULAS = _words("is are was were be = :")
_CHOOSING = _words("use uses used using prefer prefers with via")
_LINKING = _COPULAS | _CHOOSING - {"with", "via"}
_PLACES = _words("to on at in into from as by under every")
# What follows one of these narrows the topic, and is not a value.
_SCOPES = _words("for of when if unless while during before after and or")
_GRAMMAR = (STOP_WORDS - _words("s m d")) | _NEGATIONS | _ADVERBS | _COPULAS | _CHOOSING | _PLACES
_ARTICLES = _words("the a an")
_OPPOSITES = (("before", "after"), ("on", "off"))
# "VERB to X" gives a new value if the verb is closer to the first of these than to the second.
_CHANGES = ("changed", "switched", "moved", "increased", "reduced", "upgraded", "replaced")
_DEEDS = ("added", "sent", "wrote", "needs")


@dataclass(frozen=True)
class _Word:
    """A word that carries meaning."""

    text: str
    stem: str
    lead: tuple[str, ...]
    """The words of grammar just before it."""
    first: bool

    @property
    def is_number(self) -> bool:
        return bool(_NUMBER.fullmatch(self.text))

    @property
    def is_name(self) -> bool:
        """Whether it is written as names and identifiers are."""
        cased = self.text[1:] if self.first else self.text
        return cased != cased.lower() or not self.text.replace("-", "").isalpha()

    def follows(self, words: frozenset[str]) -> bool:
        return not words.isdisjoint(self.lead)


@dataclass(frozen=True)
class _Sentence:
    words: tuple[_Word, ...]
    stems: frozenset[str]
    grammar: frozenset[str]
    denied: bool
    rejected: frozenset[str]
    """The stems of what it turns down: "instead of npm", "from 30 to 90"."""

    def runs_outside(self, topic: frozenset[str]) -> list[range]:
        """The stretches of words that are not in the topic. A word of grammar ends one."""
        runs: list[range] = []
        for n, word in enumerate(self.words):
            if word.stem not in topic:
                joins = runs and runs[-1].stop == n and not word.lead
                runs.append(range(runs.pop().start if joins else n, n + 1))
        return runs


@dataclass(frozen=True)
class _Value:
    """What is left of a sentence beside its topic: a value, and perhaps a verb that gives it."""

    sentence: _Sentence
    place: range
    verb: _Word | None = None

    @property
    def head(self) -> _Word:
        return self.sentence.words[self.place.start]

    @property
    def text(self) -> str:
        return " ".join(self.sentence.words[n].text for n in self.place)

    @property
    def is_number(self) -> bool:
        return any(self.sentence.words[n].is_number for n in self.place)

    @property
    def is_chosen(self) -> bool:
        return self.head.follows(_CHOOSING)

    @property
    def narrows(self) -> bool:
        """Whether it says which thing is meant, and not what holds of that thing."""
        before, after = (
            self.sentence.words[: self.place.start],
            self.sentence.words[self.place.stop :],
        )
        if self.is_number:  # "Migration 41 adds an index", but not "retry 3 times".
            verb_follows = bool(after) and (
                after[0].follows(_COPULAS) or (len(after) > 1 and set(after[1].lead) <= _ARTICLES)
            )
            return bool(before) and not self.head.lead and verb_follows
        if self.is_chosen:
            return False
        if any(word.follows(_LINKING) for word in after):
            return True  # It is part of the subject.
        chosen_already = any(word.follows(_CHOOSING) for word in before)
        return (
            not before
            or self.head.follows(_SCOPES)
            or (chosen_already and self.head.follows(_PLACES))
        )


def may_conflict(a: str, b: str, kinship: Kinship | None = None) -> bool:
    """Whether one text gives another value to something in the other, or denies it.

    Without `kinship`, only what the wording shows is found.
    """
    first, second = _sentences(a), _sentences(b)
    # Two long documents share a short topic ("color") by chance.
    fewest = 3 if min(len(a), len(b)) > _DOCUMENT else 0
    alignment = _Alignment(kinship or (lambda _one, _other: -1))
    return any(
        len(one.stems & other.stems) >= fewest and alignment.conflicts(one, other)
        for one in _apart(first, second)
        for other in _apart(second, first)
    )


def singles_out(query: str, text: str, rival: str) -> bool:
    """Whether the query names what only `text` says, and nothing that only its rival says."""
    asked = set(map(_stem, _WORD.findall(query)))
    return bool(asked & _own_stems(text, rival)) and not asked & _own_stems(rival, text)


def _own_stems(text: str, rival: str) -> set[str]:
    """A verb is left out: "which port does it listen on?" asks for neither value."""
    topic = frozenset(map(_stem, _WORD.findall(rival)))
    stems: set[str] = set()
    for sentence in _sentences(text):
        value = next(_values(sentence, topic), None)
        stems |= sentence.stems - topic - ({value.verb.stem} if value and value.verb else set())
    return stems


def _apart(these: Sequence[_Sentence], those: Sequence[_Sentence]) -> list[_Sentence]:
    """Leave out what both texts say."""
    said = {(sentence.stems, sentence.denied, sentence.grammar) for sentence in those}
    return [s for s in these if (s.stems, s.denied, s.grammar) not in said]


@dataclass(frozen=True)
class _Alignment:
    kinship: Kinship

    def conflicts(self, one: _Sentence, other: _Sentence) -> bool:
        if one.stems == other.stems:
            return (one.denied != other.denied) != _are_opposed(one.grammar, other.grammar)
        if len(odd := one.stems ^ other.stems) == 2 and _differ_by_prefix(*odd):
            return one.denied == other.denied
        if one.denied or other.denied or "also" in one.grammar | other.grammar:
            return False
        if _turns_down(one, other) or _turns_down(other, one):
            return True
        topic = one.stems & other.stems
        return any(
            self._compete(mine, theirs, len(topic))
            for mine in _values(one, topic)
            for theirs in _values(other, topic)
        )

    def _compete(self, one: _Value, other: _Value, shared: int) -> bool:
        if one.narrows or other.narrows or one.is_number != other.is_number:
            return False
        if not shared:  # "Use tabs", "use spaces": only their meaning says what they are for.
            chosen = all(v.is_chosen if not v.verb else self._is_change(v) for v in (one, other))
            return chosen and self.kinship(one.text, other.text) > _RELATED
        changed = self._is_change(one) or self._is_change(other)
        if not changed and not self._say_the_same(one, other):
            return False
        if one.is_number or changed or (one.is_chosen and other.is_chosen):
            return True
        if _is_unit(one) and _is_unit(other):
            return not _abbreviates(*sorted((one.head.stem, other.head.stem), key=len))
        if one.head.lead and one.head.is_name and other.head.is_name:
            return True
        # "The default branch is main", but a thing may be both slow and public.
        given = all(v.head.follows(_COPULAS | {"to"}) for v in (one, other)) and shared > 1
        return self.kinship(one.text, other.text) > (_RELATED if given else _CLOSE)

    def _is_change(self, value: _Value) -> bool:
        """Whether the sentence says that something is now this value, and was another."""
        if not value.verb:
            return "now" in value.head.lead
        verb = value.verb.text.lower()
        if not value.head.follows(frozenset(("to", "with"))):
            return "now" in value.verb.lead
        change, deed = (max(self.kinship(verb, v) for v in verbs) for verbs in (_CHANGES, _DEEDS))
        return verb in _CHANGES or change > max(deed, _CLOSE)

    def _say_the_same(self, one: _Value, other: _Value) -> bool:
        """Whether the two values are given in the same way, and not as reports of work."""
        if _reports_work(one.sentence) or _reports_work(other.sentence):
            return False
        if one.verb and other.verb:
            return self.kinship(one.verb.text, other.verb.text) > _CLOSE
        if one.verb or other.verb:  # "The limit is 5", "the limit is set to 9".
            given, plain = (one, other) if one.verb else (other, one)
            linked = plain.head.follows(_COPULAS | _CHOOSING)
            return linked and bool(given.head.lead) and (one.is_number or given.is_chosen)
        return one.is_number or _role(one.head) == _role(other.head)


def _values(sentence: _Sentence, topic: frozenset[str]) -> Iterator[_Value]:
    runs = sentence.runs_outside(topic)
    if not runs or len(runs[-1]) > _LONGEST_VALUE:
        return
    if len(runs) == 1:
        yield _Value(sentence, runs[0])
    elif len(runs) == 2 and len(runs[0]) == 1:
        verb = sentence.words[runs[0].start]
        is_subject = sentence.words[runs[0].stop].follows(_LINKING)
        is_noun = verb.is_name or verb.follows(_SCOPES | _PLACES | _CHOOSING | _ARTICLES)
        if not is_subject and not is_noun:
            yield _Value(sentence, runs[1], verb)


def _role(word: _Word) -> frozenset[str]:
    return frozenset("is" if w in _COPULAS else w for w in word.lead if w in _COPULAS | _PLACES)


def _reports_work(sentence: _Sentence) -> bool:
    """Whether it has a past tense and no subject to speak of: "Closed issue 12"."""
    words = [word for word in sentence.words if not word.text.endswith("ly")][:2]
    return any(
        word.text.endswith("ed") and not word.text.endswith("eed") and not word.follows(_COPULAS)
        for word in words
        if word is words[0] or not word.lead
    )


def _turns_down(one: _Sentence, other: _Sentence) -> bool:
    left = other.stems - one.stems
    return bool(left) and left <= one.rejected


def _are_opposed(one: frozenset[str], other: frozenset[str]) -> bool:
    return any({a, b} <= one ^ other and (a in one) != (b in one) for a, b in _OPPOSITES)


def _differ_by_prefix(one: str, other: str) -> bool:
    """As "safe" and "unsafe" do, or "enable" and "disable"."""
    bare = _OPPOSING_PREFIX.sub("", one), _OPPOSING_PREFIX.sub("", other)
    return bare[0] == bare[1] or bare[0] == other or bare[1] == one


def _is_unit(value: _Value) -> bool:
    start = value.place.start
    ends = value.place.stop == len(value.sentence.words) and len(value.place) == 1
    return ends and start > 0 and not value.head.lead and value.sentence.words[start - 1].is_number


def _abbreviates(short: str, long: str) -> bool:
    letters = iter(long + "s")
    return short[0] == long[0] and all(letter in letters for letter in short)


@lru_cache(maxsize=2)  # A new memory is compared with many neighbours in a row.
def _sentences(text: str) -> list[_Sentence]:
    text = _WHEN.sub("", _NEGATIVE.sub(" not", text.replace("’", "'")))
    parts = dict.fromkeys(_SENTENCE_END.split(_UNIT_JOINED.sub(r"\1 \2", text)))
    read = (_read(_REASON.split(part)[0]) for part in parts if not _NO_CLAIM.search(part))
    return [s for s in read if 0 < len(s.words) <= _LONGEST_SENTENCE][:_MOST_SENTENCES]


def _read(sentence: str) -> _Sentence:
    rejected = " ".join("".join(groups) for groups in _REJECTED.findall(sentence))
    written = _WORD.findall(_REJECTED.sub("", sentence))
    words: list[_Word] = []
    grammar: list[str] = []
    lead: tuple[str, ...] = ()
    for is_grammar, group in groupby(written, _is_grammar):
        if is_grammar:
            lead = tuple(word.lower() for word in group)
            grammar += lead
        else:
            head, *rest = (_Word(word, _stem(word), (), first=False) for word in group)
            words += [replace(head, lead=lead, first=not words and not lead), *rest]
    return _Sentence(
        words=tuple(words),
        stems=frozenset(word.stem for word in words),
        grammar=frozenset(grammar),
        denied=sum(word in _NEGATIONS for word in grammar) % 2 == 1,
        rejected=frozenset(map(_stem, _WORD.findall(rejected))),
    )


def _is_grammar(word: str) -> bool:
    return word.lower() in _GRAMMAR


def _stem(word: str) -> str:
    word = word.lower()
    return _ENDING.sub("", word) if word.isalpha() and len(word) > 3 else word
