"""Telling a project's recent sessions in order: by their notes, or else in their own words."""

from collections.abc import Iterator, Sequence

from memoryd.briefing.choosing import Said, choose_quotes
from memoryd.briefing.page import REMARKS, SESSIONS, Entry, Line, Page, line, memory_line
from memoryd.briefing.recent import Recent, since_last_edit
from memoryd.distill.handoff import Quotation, quotations
from memoryd.recall.corrections import Corrections
from memoryd.schemas.records import Memory, Proof, Quote, Ref, Speaker
from memoryd.text.quoting import one_line
from memoryd.text.times import day

MOST_COMMITS = 3
_LAST = float("inf")
_SPEAKERS: dict[Speaker, str] = {
    "user": "User",
    "agent": "Agent",
    "sender": "Automatic prompt",
    "summary": "Agent's summary",
}


def quotation_text(quotation: Quotation) -> str:
    first = quotation.first
    opening = f'Asked "{first.question}", the user' if first.question else _SPEAKERS[first.speaker]
    return f'{opening}: "{quotation.text}"'


def quotation_line(quotation: Quotation) -> Line:
    return line(quotation_text(quotation), Ref("turn", quotation.first.turn), quotation.first.at)


def proof_line(proof: Proof, opening: str = "") -> Line:
    return line(opening + proof.text, Ref("turn", proof.turns[-1]), proof.at)


class Story:
    """Fills the block of recent sessions, which is printed oldest first, each under a heading."""

    def __init__(self, page: Page, recent: Sequence[Recent], corrections: Corrections) -> None:
        """`recent` is newest first."""
        self._page, self._recent, self._corrections = page, recent, corrections
        self._ages = {each.session.id: age for age, each in enumerate(recent)}

    def add_proofs(self, share: float) -> None:
        """The last commits, and the edits after them. Notes say more than a list of files does."""
        self._page.add(SESSIONS, self._proofs(), share)

    def add_notes(self, done: Sequence[Memory], share: float) -> None:
        entries = (
            self._entry(self._ages[note.session_id], memory_line(note), note.id)
            for note in done
            if note.session_id in self._ages
        )
        self._page.add(SESSIONS, entries, share)

    def add_quotations(self, given: Sequence[Quote]) -> None:
        """Fill the room that is left with what no note stands for, and no other block has."""
        ages = {q.turn: age for age, each in enumerate(self._recent) for q in each.handoff.quotes}

        remarked = {each.at for each in self._page.lines(REMARKS)}

        def wanted(quote: Quote) -> bool:
            elsewhere = quote in given or (quote.speaker == "user" and quote.at in remarked)
            return not (elsewhere or self._recent[ages[quote.turn]].is_noted(quote.turn))

        handoffs, page = [each.handoff for each in self._recent], self._page
        chosen = choose_quotes(handoffs, page.room_inside(SESSIONS), Said(page.texts()), wanted)
        ranks = {quote: rank for rank, quote in enumerate(chosen)}
        # The best go first, in case their dates and marks leave no room for the last.
        best = sorted(quotations(chosen), key=lambda each: min(map(ranks.__getitem__, each.quotes)))
        page.add(
            SESSIONS,
            (self._entry(ages[q.first.turn], quotation_line(q), q.first.turn) for q in best),
        )

    def _proofs(self) -> Iterator[Entry]:
        for age, each in enumerate(since_last_edit(self._recent)):
            commits, edits = each.handoff.proved("commit"), each.handoff.proved("files")
            if commits:
                text = "; ".join(commit.text for commit in commits[-MOST_COMMITS:])
                joined = commits[-1]._replace(text=text)
                yield self._entry(age, proof_line(joined, "Committed "), _LAST)
            for files in (files for files in edits if not commits or files.at > commits[-1].at):
                if not each.is_noted(files.turns[-1]):
                    yield self._entry(age, proof_line(files, "Edited "), _LAST)

    def _entry(self, age: int, told: Line, place: float) -> Entry:
        _, handoff, name, part = self._recent[age]
        date = day(handoff.ended_at, self._page.zone)
        branch = f" on {one_line(handoff.branch, 60)}" if handoff.branch else ""
        branch += f", in {one_line(part, 60)}" if part else ""
        state = "" if handoff.final else ", still running"
        heading = Line(f"{date}{branch}{state}", session=one_line(name, 80), order=(-age, -_LAST))
        same_day = told.at is not None and day(told.at, self._page.zone) == date
        return heading, told._replace(
            text=self._corrections.mark(told.text),
            at=None if same_day else told.at,
            order=(-age, _LAST if place == _LAST else told.at or 0, place),
        )
