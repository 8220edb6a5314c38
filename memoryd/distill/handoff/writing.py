"""Putting a handoff together from a session's exchanges."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

from memoryd.distill.handoff.commands import commands
from memoryd.distill.handoff.exchanges import Exchange
from memoryd.distill.handoff.hindsight import Hindsight
from memoryd.distill.handoff.outcomes import commits, outcomes
from memoryd.distill.handoff.unfinished import left_open
from memoryd.distill.worklog.statements import sentences, shorten, without_folders
from memoryd.schemas.records import Handoff, Note, Session
from memoryd.text.terms import query_terms

MOST_FILES = 40
CENTRAL_FILES = 4
_TITLE_CHARS = 90
_FEWEST_TERMS = 3

_POLITENESS = re.compile(
    r"^(?:(?:hey|hi|hello)(?: \w+)?[,!] |(?:ok(?:ay)?|so|now|oh|yes|yeah|alright|also|and|hm+),? "
    r"|please |(?:can|could|would) (?:you|we) |help (?:me )?(?:to )?|let['’]?s "
    r"|i(?:['’]d| would)? (?:like|want|need) (?:you to |to |your help with )?)+",
    re.IGNORECASE,
)


def write_handoff(session: Session, exchanges: Sequence[Exchange], hindsight: Hindsight) -> Handoff:
    relative = partial(relative_to, session.folder)
    done, committed = outcomes(exchanges, hindsight), commits(exchanges, hindsight)
    left = left_open(exchanges) if exchanges else []
    edits = [edit for exchange in exchanges for edit in exchange.edits]
    counts = Counter(relative(edit.path) for edit in edits)
    files = [path for path, _ in counts.most_common(MOST_FILES) if not _is_scratch(path, session)]
    notes = [*done, *committed, *left, *commands(exchanges, relative)]
    if central := files[:CENTRAL_FILES]:
        last = sorted(
            {relative(e.path): e.call.id for e in edits if relative(e.path) in central}.values()
        )
        names = ", ".join(without_folders(path) for path in central)
        notes.append(Note("files", names, edits[-1].call.at, 1, tuple(last)))
    if done or committed or left or files:
        notes += _title(exchanges, done, committed)
    branch = committed[-1].key if committed and not session.branch else session.branch
    return Handoff(session.id, session.last_at, branch, tuple(notes), tuple(files))


def relative_to(root: str | None, path: str) -> str:
    """A path as seen from the session's folder, if it is inside that."""
    path = path.replace("\\", "/").removeprefix("./").rstrip("/")
    root = (root or "").replace("\\", "/").rstrip("/")
    if root and f"{path}/".startswith(f"{root}/"):
        return path[len(root) + 1 :]
    return "" if path == "." else path


def _is_scratch(path: str, session: Session) -> bool:
    """Whether a file lies outside the project, as an agent's plans and throwaway scripts do."""
    return path.startswith(("/tmp/", "~")) or bool(session.folder and path.startswith("/"))


def _title(exchanges: Sequence[Exchange], done: list[Note], committed: list[Note]) -> list[Note]:
    """The request behind the most work if it names that work, and otherwise what came of it."""
    largest = sorted(exchanges, key=lambda exchange: -exchange.size)
    results = set(query_terms(" ".join(note.text for note in (*done, *committed))))
    for exchange in largest[:1] if done or committed else largest:
        for sentence in exchange.request[:2]:
            text = _POLITENESS.sub("", without_folders(sentence)).rstrip("?.!:")
            terms = set(query_terms(text))
            names_it = len(terms & results) >= 2 if results else len(terms) >= _FEWEST_TERMS
            if exchange.prompt and names_it and (len(text) <= _TITLE_CHARS or not results):
                return [_titled(text, exchange.prompt.at, (exchange.prompt.id,))]
    for note in (*done[:1], *committed[-1:]):
        text = note.text.partition(" ")[2] if note.kind == "commit" else sentences(note.text)[0]
        return [
            _titled(
                text.partition(": ")[0] if len(text) > _TITLE_CHARS else text, note.at, note.turns
            )
        ]
    return []


def _titled(text: str, at: float, turns: tuple[int, ...]) -> Note:
    text = shorten(text.rstrip("."), _TITLE_CHARS)
    return Note(
        "title", text[0].upper() + text[1:] if text.split()[0].isalpha() else text, at, 1, turns
    )
