"""Notice when two memories give different values for one thing.

Each English sentence is read as claims: a topic, and the value that it is given. In "the API port
is now 9443" the topic is {api, port} and the value 9443. Topics must be equal, not just alike, so
a fact about something narrower ("uses Redis for rate limits") contradicts nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LONGEST_SENTENCE = 30  # Words. Longer ones hardly ever share a topic.
_LONGEST_VALUE = 3
_DOCUMENT = 2000  # Characters.

_SENTENCE_END = re.compile(r"[.!;](?:\s|$)|[\n。]")
_NO_CLAIM = re.compile(r"\?\s*$|[{}\[\]]|\w\(|</?[a-z]")  # A question, code or markup.
_REASON = re.compile(r" (?:because|since|so that|due to) ")
_WORD = re.compile(r"[<>]=?|=|:(?= )|[-./~$]{0,3}\w(?:[\w+#%/@-]|[.:,'](?=\w))*")
_NEGATIVE = re.compile(r"n't\b|(?<=\bcan)not\b|\bno longer\b")
_NOISE = re.compile(
    r"\b(?:from (?:now|here) on|going forward|in (?:the )?future|as a rule|remember to|ever"
    r"|any more|make sure to|these days|ab jetzt|ab sofort|immer|bitte)\b,?"
)
# "Never use npm, use pnpm" gives two orders.
_SECOND_ORDER = re.compile(r",(?: but)? (?=(?:always|never|use|prefer) )")
_STOPPED = re.compile(r"\bstop (\w{2,})ing\b")
_UNIT_JOINED = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?)([a-z]{1,3})\b")
_NUMBER = re.compile(r"[$v]?\d[\d.,:]*%?")
_REPLACEMENT = re.compile(r" (?:instead of|rather than) |, not | over (?=\S+$)")

_NEGATIONS = _words("not never no avoid stop stopped nie niemals nicht")
_FILLERS = _words(
    "a an the i we you our my your it its please always now currently anymore today yesterday"
    " again still actually instead should must shall will wo can ca do does did has have had been"
    " just all any"
)
_COPULAS = _words("is are was were be = : equals")
_CHOICES = _words("use uses using used prefer prefers")
_CHANGES = _words(
    "set change changed switch switched moved migrated updated upgraded downgraded bumped raised"
    " lowered increased decreased reduced became"
)
_DECISIONS = _words("decided agreed pinned")
_PLANS = _words("need want plan try todo")
_DEEDS = _words("wrote ran made found added created fixed removed deleted failed passed")
_PLACES = _words("to on at in with from into as by under via every")
# These narrow what a sentence is about, so what follows them is never the value.
_SCOPES = _words("for of when if unless while during before after and or")
_LINKS = _COPULAS | _CHOICES | _CHANGES | _PLACES
_BOUNDARIES = _LINKS | _SCOPES
_ADJECTIVE = re.compile(r"(?!staging)\w{3,}(?:ed|ing|ble|ful|ous|ive|less)")
_QUALITIES = _words(
    "slow fast big large small old new good bad hard easy simple safe flaky broken ready done"
    " down up fine public internal important critical parallel"
)
_UNITS = {
    spelling: spellings.split()[0]
    for spellings in (
        "ms millisecond milliseconds",
        "s sec secs second seconds",
        "min mins minute minutes",
        "h hr hrs hour hours",
        "d day days",
        "kb", "mb", "gb", "tb", "kib", "mib", "gib", "times", "percent", "am", "pm",
    )
    for spelling in spellings.split()
}  # fmt: skip
# Each word on the left is read as the denial of the word on the right.
_OPPOSITES = {
    "disable": "enable",
    "disabled": "enabled",
    "dislike": "like",
    "hate": "like",
    "unsafe": "safe",
    "forbidden": "allowed",
    "optional": "required",
    "exclude": "include",
    "false": "true",
    "off": "on",
}
# A bare "use X" has no topic, so it competes only with what does the same job.
_RIVALS = {
    name: job
    for job, names in {
        "indentation": "tabs spaces",
        "node packages": "npm pnpm yarn bun",
        "python packages": "pip uv poetry pipenv pdm",
        "python tests": "pytest unittest",
        "node tests": "jest vitest mocha",
    }.items()
    for name in names.split()
}

_Topic = tuple[str, frozenset[str] | tuple[str, ...]]
_Value = tuple[str, ...]


def may_conflict(a: str, b: str) -> bool:
    """Whether one text gives another value to something in the other, or denies it."""
    first, second = _claims(a), _claims(b)
    # Two long documents share a short topic ("color") by chance.
    fewest_terms = 3 if min(len(a), len(b)) > _DOCUMENT else 1
    shared = (topic for topic in first.keys() & second.keys() if len(topic[1]) >= fewest_terms)
    return any(_disagree(first[topic], second[topic]) for topic in shared)


def _disagree(first: set[_Value], second: set[_Value]) -> bool:
    if len(first) == len(second) == 1:
        # "Postgres 16" only adds detail to "Postgres".
        (one,), (other,) = first, second
        return not (set(one) <= set(other) or set(other) <= set(one))
    return first.isdisjoint(second)


@lru_cache(maxsize=2)  # A new memory is compared with many neighbours in a row.
def _claims(text: str) -> dict[_Topic, set[_Value]]:
    text = _NEGATIVE.sub(" not", _NOISE.sub("", text.lower().replace("’", "'")))
    text = _SECOND_ORDER.sub(". ", _STOPPED.sub(_as_denial, text))
    claims: dict[_Topic, set[_Value]] = defaultdict(set)
    for sentence in set(_SENTENCE_END.split(_UNIT_JOINED.sub(r"\1 \2", text))):
        if not _NO_CLAIM.search(sentence):
            for topic, value in _read(_REASON.split(sentence, maxsplit=1)[0]):
                claims[topic].add(value)
    return claims


def _as_denial(stopped: re.Match[str]) -> str:
    return "never " + ("use" if stopped[1] == "us" else stopped[1])


def _read(sentence: str) -> Iterator[tuple[_Topic, _Value]]:
    sentence, *rejected = _REPLACEMENT.split(sentence, maxsplit=1)
    written = _WORD.findall(sentence)
    if len(written) > _LONGEST_SENTENCE or "also" in written:
        return
    denied = sum(word in _NEGATIONS or word in _OPPOSITES for word in written) % 2 == 1
    words = [_OPPOSITES.get(word, word) for word in written]
    words = [word for word in words if word not in _FILLERS and word not in _NEGATIONS]
    words, former = _without_former_value(words)
    if statement := _terms(words):
        yield ("holds", statement), ("no" if denied else "yes",)
    if denied or not words or _reports_work(words):
        return
    if len(words) == 2 and words[0] in _CHOICES and words[1] in _RIVALS:
        yield ("rival", (_RIVALS[words[1]],)), (words[1],)
    former = former or [word for part in rejected for word in _WORD.findall(part)]
    for start, end in _value_spans(words):
        before, after = words[:start], words[end:]
        if former:
            yield ("holds", _terms(before + former + after)), ("no",)
        value = tuple(_UNITS.get(word) or _stem(word) for word in words[start:end])
        if topic := frozenset(_terms(before + after)):
            yield (_kind(words, start, end), topic), value


def _without_former_value(words: list[str]) -> tuple[list[str], list[str]]:
    """Part "changed from 30 to 90" into "changed to 90" and "30"."""
    if "from" in words and not _CHANGES.isdisjoint(words):
        start = words.index("from")
        if "to" in words[start:]:
            end = words.index("to", start)
            return words[:start] + words[end:], words[start + 1 : end]
    return words, []


def _reports_work(words: list[str]) -> bool:
    """Whether the words report work done or planned. Two such reports never conflict."""
    verb = next((word for word in words if not word.endswith("ly")), "")
    past = verb.endswith("ed") and not verb.endswith("eed") and verb not in _CHANGES
    return (past and verb not in _DECISIONS) or verb in _PLANS or not _DEEDS.isdisjoint(words)


def _value_spans(words: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the word ranges that may be values. A number in the subject is a name, not one."""
    linked = placed = False
    for index, word in enumerate(words):
        following = words[index + 1] if index + 1 < len(words) else ""
        if word in _SCOPES and word != "of":
            linked, placed = False, True
        if word in ("before", "after"):
            yield index, index + 1
        if _NUMBER.fullmatch(word):
            if following in _UNITS:
                yield index, index + 2
            elif _COPULAS.isdisjoint(words[index:]) and (linked or word.endswith("%")):
                yield index, index + 1
        elif word in _LINKS and following and following not in _BOUNDARIES:
            linked = True
            end = index + 1
            while end < len(words) and words[end] not in _BOUNDARIES:
                end += 1
            # After the first value, a place is a scope: "use tabs in Go", "use tabs in Make".
            # So is one in the subject: "the bug in the parser is fixed".
            scope = word in _PLACES and (placed or not _COPULAS.isdisjoint(words[end:]))
            if end - index - 1 <= _LONGEST_VALUE and not scope:
                yield index + 1, end
            placed = True


def _kind(words: list[str], start: int, end: int) -> str:
    """Classify a value. Only values of one kind conflict: "30 s" and "configurable" do not."""
    if any(character.isdigit() for character in words[start]):
        return "number"
    link = words[start - 1]
    value = words[end - 1]
    if value in ("before", "after"):
        return "order"
    if value in _QUALITIES or (link in _COPULAS and _ADJECTIVE.fullmatch(value)):
        return value  # A thing may have many qualities at once.
    if link in _PLACES and _CHANGES.isdisjoint(words):
        return link
    return "name"


def _terms(words: list[str]) -> tuple[str, ...]:
    return tuple(_stem(word) for word in words if word not in _LINKS and word not in ("for", "of"))


def _stem(word: str) -> str:
    return word.removesuffix("s") if len(word) > 3 and word.isalpha() else word
