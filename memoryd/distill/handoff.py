"""Putting together what a session passes on, and giving its quotations as lines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from memoryd.distill.classifier import Classifier
from memoryd.distill.commands import commands_of
from memoryd.distill.proofs import MOST_COMMITS, MOST_FILES, edited_files, proofs_of
from memoryd.distill.quoting import KEPT_CHARS, quotes_of
from memoryd.reading.exchanges import Message, Reading
from memoryd.reading.sentences import shorten, word_count
from memoryd.reading.statements import COLONS, read_statements
from memoryd.schemas.records import Command, Handoff, ProofKind, Quote, Session, Speaker, ToldKind

_TITLE_CHARS = 90
_TITLE_WORDS = 4
_TITLE_PROMPTS = 5
_FULL_STOPS = (".", "。", "!", "！", "?", "？", "…", ";")
_QUOTED: dict[Speaker, ToldKind] = {
    "user": "asked",
    "sender": "asked",
    "agent": "reported",
    "summary": "reported",
}
_PROVED: dict[ProofKind, ToldKind] = {
    "commit": "commit",
    "files": "files",
    "failing": "left",
    "plan": "left",
}


class Quotation(NamedTuple):
    """Some of one turn's statements, joined in order."""

    text: str
    quotes: tuple[Quote, ...]

    @property
    def first(self) -> Quote:
        return self.quotes[0]


def write_handoff(session: Session, reading: Reading, model: Classifier | None = None) -> Handoff:
    quotes, proofs = quotes_of(reading, model), proofs_of(reading)
    branches = [session.branch, *(proof.branch for proof in reversed(proofs))]
    return Handoff(
        session_id=session.id,
        ended_at=session.last_at,
        branch=next(filter(None, branches), None),
        title=_title(reading, quotes),
        quotes=quotes,
        proofs=proofs,
        commands=commands_of(reading),
        files=edited_files(reading),
    )


def extend_handoff(earlier: Handoff, session: Session, recent: Reading, since: int) -> Handoff:
    """Bring a running session's handoff up to date from its last turns alone.

    Quotes from before the turn `since` keep their scores. Work that is left is stated only as far
    as the last turns prove it.
    """
    latest = write_handoff(session, recent)
    quotes = [quote for quote in earlier.quotes if quote.turn < since]
    quotes += [quote for quote in latest.quotes if quote.turn >= since]
    kept = (quote for each in best_quotations(quotes, KEPT_CHARS) for quote in each.quotes)
    quotes = sorted(kept, key=lambda quote: (quote.turn, quote.place))

    first = recent.events[0].turn.id if recent.events else since
    commits = [proof for proof in earlier.proved("commit") if proof.turns[-1] < first]
    # Changes to single steps cannot be followed without the plan that they change.
    whole_plan = any(action.call.kind == "plan" for action in recent.actions)
    proofs = (
        *[*commits, *latest.proved("commit")][-MOST_COMMITS:],
        *(latest.proved("files") or earlier.proved("files")),
        *latest.proved("failing"),
        *(latest.proved("plan") if whole_plan else ()),
    )
    commands = {(each.folder, each.job): each for each in (*earlier.commands, *latest.commands)}
    return replace(
        latest,
        branch=latest.branch or earlier.branch,
        title=earlier.title or latest.title,
        quotes=tuple(quotes),
        proofs=proofs,
        commands=tuple(commands.values()),
        files=tuple(dict.fromkeys([*latest.files, *earlier.files]))[:MOST_FILES],
    )


def _title(reading: Reading, quotes: Sequence[Quote]) -> str:
    """The first request that reads as a sentence, or for want of one the best such quote."""
    for exchange in reading.exchanges[:_TITLE_PROMPTS]:
        if exchange.prompt and (asked := list(filter(_is_sentence, _openings(exchange.prompt)))):
            # A short one, such as "An issue has been found.", seldom says what it is about.
            count = 2 if 2 * len(asked[0]) < _TITLE_CHARS else 1
            return shorten(" ".join(asked[:count]).rstrip(".:"), _TITLE_CHARS)
    said = (q.text for q in sorted(quotes, key=lambda q: (bool(q.needs), -q.score / (1 + q.place))))
    return shorten(next(filter(_is_sentence, said), "").rstrip(".:"), _TITLE_CHARS)


def _openings(prompt: Message) -> Iterator[str]:
    """What the person typed. A document that they only handed over goes by its heading."""
    yield from (statement.text for statement in prompt.statements)
    if prompt.turn.author in ("person", "paste"):
        yield from (s.text for s in read_statements(prompt.turn.text)[:3] if s.role == "heading")


def _is_sentence(text: str) -> bool:
    """Whether it has a subject, and is mostly words: not "go ahead", and not a piece of code."""
    words = [word.strip(".,:;!?") for word in text.split()]
    plain = sum(word.replace("'", "").isalpha() for word in words)
    is_code = text.count("(") > text.count(")") or "(" in "".join(words[:1])[1:]
    is_prose = 2 * plain >= len(words) or word_count(text) > 2 * len(words)
    return is_prose and not is_code and word_count(text) >= _TITLE_WORDS


def with_needs(quote: Quote, quotes: Iterable[Quote]) -> list[Quote]:
    """A quote, and those of the same turn that it cannot be read without."""
    return [q for q in quotes if q.turn == quote.turn and q.place in (quote.place, *quote.needs)]


def best_quotations(quotes: Sequence[Quote], room: int) -> list[Quotation]:
    """The best of one session's quotes that fit so many characters. The best turn comes first."""
    chosen: dict[Quote, None] = {}
    for quote in sorted((q for q in quotes if q.score), key=lambda q: -q.score):
        new = [each for each in with_needs(quote, quotes) if each not in chosen]
        if (cost := sum(len(each.text) + 2 for each in new)) <= room or not chosen:
            chosen |= dict.fromkeys(new)
            room -= cost
    return sorted(quotations(chosen), key=lambda each: -max(q.score for q in each.quotes))


def quotations(quotes: Iterable[Quote]) -> list[Quotation]:
    """Join the quotes of each turn, in order. An ellipsis stands for what is left out."""
    ordered = sorted(set(quotes), key=lambda quote: (quote.turn, quote.place))
    turns = (tuple(group) for _, group in groupby(ordered, key=lambda quote: quote.turn))
    return [Quotation(_joined(parts), parts) for parts in turns]


def _joined(parts: Sequence[Quote]) -> str:
    rest = "".join(_joint(before, after) + after.text for before, after in pairwise(parts))
    return parts[0].text + rest + (" …" if parts[-1].goes_on else "")


def _joint(before: Quote, after: Quote) -> str:
    if before.form == "lead" and (before.place in after.needs or after.place == before.place + 1):
        return " " if before.text.endswith(COLONS) else ": "
    if after.place > before.place + 1:
        return " … "
    return " " if before.text.endswith(_FULL_STOPS) else "; " if after.form == "item" else ". "


class Told(NamedTuple):
    """A line of a handoff, as it is shown to someone who asks about the session."""

    kind: ToldKind
    text: str
    at: float
    turns: tuple[int, ...]


def told(handoff: Handoff, room: int) -> list[Told]:
    """The best quotations in so many characters, the best first, and then all that is proved."""
    quoted = [
        Told(_QUOTED[each.first.speaker], each.text, each.first.at, (each.first.turn,))
        for each in best_quotations(handoff.quotes, room)
    ]
    proved = [Told(_PROVED[p.kind], p.text, p.at, p.turns) for p in handoff.proofs]
    return [*quoted, *proved, *(told_command(c) for c in handoff.commands if not c.gone)]


def told_command(command: Command) -> Told:
    place = f" in {command.folder}/" if command.folder else ""
    return Told("command", f"`{command.text}`{place}", command.at, command.turns[:1])
