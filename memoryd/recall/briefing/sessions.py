"""Telling a project's recent sessions from their handoffs. The newest gets the most room."""

import re
from collections.abc import Iterator, Mapping, Sequence

from memoryd.distill.handoff.hindsight import Said, overlap
from memoryd.distill.worklog import cues
from memoryd.recall.briefing.page import Page, line, note_line
from memoryd.recall.corrections import Corrections
from memoryd.schemas.records import DAY, Handoff, Memory, Note, Ref, Session
from memoryd.text.quoting import one_line
from memoryd.text.terms import query_terms
from memoryd.text.times import day

TAG = "recent-sessions"
SHORT_ID = 8
# The outcomes and commits of the newest session, of the one before it, and so on.
ALLOWANCE = ((5, 4), (4, 1), (2, 1), (1, 1), (1, 0))
# An outcome that is this small beside the best is a detail of the work, not news of it.
_LEAST_SHARE = 0.4
# One edit, late in a session, scores about this.
_LEAST_WORK = 2
# Of an older session, a piece of work must be more than an edit or two.
_WORTH_RECALLING = 2.7
_NEWEST_SHARE = 0.62
_REPEATS = 0.8
_STALE_AFTER = 21 * DAY
_HOUSEKEEPING = re.compile(r"^\w+ (?:chore|style)\b|\bREADME\b")


def add_sessions(
    page: Page,
    handoffs: Sequence[Handoff],
    sessions: Mapping[int, Session],
    corrections: Corrections,
    share: float,
) -> None:
    room, said = page.room_inside(TAG, share), Said()
    # Sessions that changed nothing are told only for want of any other.
    told = [handoff for handoff in handoffs if handoff.title] or handoffs[:2]
    age, files_told = 0, False
    for handoff in told:
        stale = age > 2 and told[0].ended_at - handoff.ended_at > _STALE_AFTER
        if stale or age == len(ALLOWANCE):
            break
        session = sessions[handoff.session_id]
        own = room * _NEWEST_SHARE if age < 2 and handoff is not told[-1] else room
        lines = [
            (note, corrections.mark(text))
            for note, text in _lines(handoff, *ALLOWANCE[age], recent=age < 2)
            if not (note.kind == "files" and files_told)
        ]
        kept = _fitting(lines, own - len(_heading(handoff, session, handoff.title)) - 1, said)
        age += bool(kept)
        files_told = files_told or any(note.kind == "files" for note, _ in kept)
        # What the reader knows is left out last, or lesser lines would take its place.
        if new := [text for _, text in kept if not page.is_known(text)]:
            repeats = not handoff.by_model and _says_nothing_new(handoff.title, new)
            heading = _heading(handoff, session, "" if repeats else handoff.title)
            page.add(TAG, [entry := "\n".join([heading, *new])], share)
            room -= len(entry) + 1


def _fitting(lines: Sequence[tuple[Note, str]], room: float, said: Said) -> list[tuple[Note, str]]:
    """Those that fit and add something, in the order in which they are told."""
    kept: list[tuple[Note, str]] = []
    for note, text in lines:
        if len(text) < room - 1 and _adds(note, [earlier for earlier, _ in kept], said):
            kept.append((note, text))
            room -= len(text) + 1
    return sorted(kept, key=lambda pair: (_PLACES[pair[0].kind], pair[0].turns[-1]))


_PLACES = {"goal": 0, "outcome": 1, "detail": 1, "commit": 2, "files": 3}


def _adds(note: Note, kept: Sequence[Note], said: Said) -> bool:
    """Whether a line tells anything that the others do not. The last commit's hash always does."""
    if note.kind == "files":
        told = " ".join(earlier.text for earlier in kept)
        return any(name not in told for name in note.text.split(", "))
    if note.kind == "commit" and any(earlier.kind == "commit" for earlier in kept):
        return not _HOUSEKEEPING.search(note.text) and said.is_news(note.text)
    return note.kind != "outcome" or said.is_news(note.text)


def _says_nothing_new(title: str, lines: Sequence[str]) -> bool:
    terms = query_terms(title)
    return any(overlap(terms, query_terms(text)) >= _REPEATS for text in lines)


def _heading(handoff: Handoff, session: Session, title: str) -> str:
    branch = f" on {one_line(handoff.branch, 60)}" if handoff.branch else ""
    state = "" if handoff.final else ", still running"
    name = one_line(session.name, 80)
    about = f": {title}" if title else ""
    return f"{day(handoff.ended_at)}{branch}{state}{about} (session {_short(name)})"


def _short(name: str) -> str:
    """A UUID is known by its start. Other names are as their owners chose them."""
    return name[:SHORT_ID] if len(name) == 36 and name.count("-") == 4 else name


def _lines(
    handoff: Handoff, outcomes: int, commits: int, *, recent: bool
) -> Iterator[tuple[Note, str]]:
    """The lines that it may have, the most needed first."""
    done = handoff.of_kind("outcome")[:outcomes]
    done[1:] = [n for n in done[1:] if n.score >= max(_LEAST_SHARE * done[0].score, _LEAST_WORK)]
    if done and not recent and done[0].score < _WORTH_RECALLING:
        return
    yield from ((note, note_line(note)) for note in done[:2])
    if recent or not done:
        yield from ((note, note_line(note, "Edited ")) for note in handoff.of_kind("files"))
    committed = handoff.of_kind("commit")[::-1][: commits or not done]
    yield from ((note, note_line(note, "Committed ")) for note in committed)
    if outcomes > 1:
        yield from ((note, note_line(note, "The user asked: ")) for note in handoff.of_kind("goal"))
    yield from ((note, note_line(note)) for note in done[2:])
    if recent:
        yield from ((note, note_line(note)) for note in handoff.of_kind("detail"))


def remark_lines(suggestions: Sequence[Memory]) -> list[str]:
    """Things that the person said, as quotations. They are not rules, and must not look it."""
    said = Said()
    return [
        line(f'The user said: "{memory.text}"', Ref("memory", memory.id), memory.at)
        for memory in suggestions
        if _stands_alone(memory.text) and said.is_news(memory.text)
    ]


def _stands_alone(remark: str) -> bool:
    """One that opens as a reply, or ends as a guess, makes sense only where it was said."""
    replies = cues.INTERJECTION.match(remark) or cues.DEPENDENT.match(remark)
    return not (replies or cues.HEDGE.search(remark.lower()) or "i think" in remark.lower())
