"""Having a chat model write the notes of a finished session, or find rules in older prompts."""

from collections import Counter
from collections.abc import Sequence

import structlog

from memoryd.notes import questions
from memoryd.notes.checker import Checked
from memoryd.notes.evidence import terms_of
from memoryd.reading.digest import Row, digest
from memoryd.reading.exchanges import Reading, read_session
from memoryd.reading.sentences import without_middle, word_count
from memoryd.schemas.records import Memory, Session
from memoryd.schemas.requests import Proposal
from memoryd.workers import noting
from memoryd.workers.window import WINDOW_TURNS, read_window
from memoryd.workers.worker import Resources

MOST_PROMPTS = 400
_PROMPT_CHARS = 600
_FEWEST_WORDS = 3
# A session with less than this to tell is not worth a question. It is quoted.
_LEAST_DIGEST = 80

log = structlog.get_logger()


async def write_notes(resources: Resources, session: Session) -> None:
    """Ask about the turns that no writer has read, in as many parts as the model needs."""
    tables, observer = resources.store.read, resources.observer
    turns = await read_window(resources, session, max(session.asked_to, session.noted_to))
    reading = await resources.cpu.run(lambda: read_session(turns, session.folder))
    rows = await resources.cpu.run(lambda: digest(reading))
    # A script's run that changed nothing, such as a summariser's, is no work on the project.
    is_work = reading.edits or any(row.label == "user" for row in rows)
    rows = rows if is_work and sum(len(row.text) for row in rows) >= _LEAST_DIGEST else []
    handed_to = (await tables.handoffs.progress(session.id)).handed_to
    last = turns[-1].id if len(turns) == WINDOW_TURNS else max([handed_to, *(t.id for t in turns)])
    if not rows:
        await _apply(resources, session, reading, [], last)
    late = await tables.judging.has_later_notes(session)
    while rows and not (await tables.workers.states())["judging"].paused:
        notes = _most_relevant(await noting.standing_notes(tables, session.project_id), rows)
        question, taken = questions.about_session(rows, notes, observer.prompt_size, late=late)
        proposals = await observer.propose(question)
        proposals = [p for p in proposals if not late or (p.action == "add" and p.kind != "open")]
        part, rows = rows[:taken], rows[taken:]
        reached = min(max(row.turn for row in part), last - 1) if rows else last
        if not await _apply(resources, session, reading, proposals, reached):
            return


async def find_rules(resources: Resources, sessions: Sequence[Session]) -> None:
    """Ask one question about the typed prompts of as many of these sessions as fit in it."""
    tables, observer = resources.store.read, resources.observer
    read: list[tuple[Session, Reading, list[Row], int]] = []
    for session in sessions:
        handed_to = (await tables.handoffs.progress(session.id)).handed_to
        after = max(session.asked_to, session.noted_to)
        turns = await tables.judging.prompts(session.id, after, MOST_PROMPTS)
        reading = await resources.cpu.run(lambda: read_session(turns))  # noqa: B023
        last = turns[-1].id if len(turns) == MOST_PROMPTS else handed_to
        read.append((session, reading, _prompt_rows(reading), last))
    rows = [row for _, _, own, _ in read for row in own]
    proposals, asked = list[Proposal](), set[int]()
    if rows:
        question, taken = questions.about_prompts(rows, observer.prompt_size)
        proposals, asked = await observer.propose(question), {row.turn for row in rows[:taken]}
    for session, reading, own, last in read:
        shown = {row.turn for row in own} & asked
        mine = [p for p in proposals if p.kind == "rule" and shown.intersection(p.turns)]
        if shown or not own:
            reached = last if len(shown) == len(own) else max(shown)
            await _apply(resources, session, reading, mine, reached)


def _prompt_rows(reading: Reading) -> list[Row]:
    prompts = (message for exchange in reading.exchanges for message in exchange.messages)
    return [
        Row(prompt.turn.id, "user", without_middle(prompt.typed, _PROMPT_CHARS))
        for prompt in prompts
        if word_count(prompt.typed) >= _FEWEST_WORDS
    ]


def _most_relevant(notes: Sequence[Memory], rows: Sequence[Row]) -> list[Memory]:
    """Open work first, and then the notes that have most in common with the session."""
    said = terms_of(" ".join(row.text for row in rows))
    terms = {note.id: terms_of(note.text) for note in notes}
    uses = Counter(term for each in terms.values() for term in each)

    def shared(note: Memory) -> float:
        weights = {term: 1 / uses[term] for term in terms[note.id]}
        return sum(weights[term] for term in weights.keys() & said) / max(sum(weights.values()), 1)

    return sorted(notes, key=lambda note: (note.kind != "open", -shared(note)))


async def _apply(
    resources: Resources,
    session: Session,
    reading: Reading,
    proposals: Sequence[Proposal],
    reached: int,
) -> bool:
    """Store what passes the checker, together with how far the session has been asked about."""
    verdicts = await noting.check_all(resources, session, reading, proposals) if proposals else []
    async with resources.store.write() as tables:
        # It may have lost turns while the model was answering. It is then asked about again.
        if not await noting.is_unchanged(tables, session):
            return False
        if not await tables.judging.note_asked(session.id, reached):
            return False
        writing = noting.Writing(resources, tables, session, "chat model")
        outcomes = [await writing.apply(verdict) for verdict in verdicts]
        if noting.stands_for_session(verdicts):
            await tables.notes.cover(session.id, reached)
    noting.announce(resources, outcomes)
    if verdicts:
        taken = sum(isinstance(verdict, Checked) for verdict in verdicts)
        log.info("notes written", session=session.id, taken=taken, refused=len(verdicts) - taken)
    return True
