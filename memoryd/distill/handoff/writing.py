"""Putting a handoff together from a session's exchanges."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath

from memoryd.distill.handoff.commands import commands
from memoryd.distill.handoff.exchanges import Exchange
from memoryd.distill.handoff.hindsight import Hindsight, overlap
from memoryd.distill.handoff.outcomes import commits, outcomes
from memoryd.distill.handoff.unfinished import left_open
from memoryd.distill.worklog.statements import sentences, shorten, without_folders
from memoryd.distill.worklog.tools import is_shell
from memoryd.schemas.records import Handoff, Note, Session
from memoryd.text.terms import query_terms

MOST_FILES = 40
CENTRAL_FILES = 5
_TITLE_CHARS = 90
_FEWEST_TERMS = 3
_GOAL_TERMS = 7
_NEW_TERMS = 6
_GOAL_CHARS = 300
# With more exchanges than this, no one request stands for the session.
_ONE_TOPIC = 20
_NEARLY_ALL = 0.9

_POLITENESS = re.compile(
    r"^(?:(?:hey|hi|hello)(?: \w+)?[,!] |(?:ok(?:ay)?|please|so|now|oh|yes|yeah|alright|also|and)"
    r",? |please |(?:can|could|would) (?:you|we) |help (?:me )?(?:to )?|let['’]?s "
    r"|i(?:['’]d| would)? (?:like|want|need) (?:you to |to |your help with )?)+",
    re.IGNORECASE,
)
_INCIDENTAL = re.compile(r"(?:^|/)(?:[A-Z]+\.md|\.gitignore)$|[.-]lock(?:\.\w+)?$")
_POINTS = re.compile(r"://|\b(?:these|those)\b")
_NO_VERB = re.compile(r"(?:we|i|it|in|the|this|that|there|you|new|my|a)\b", re.IGNORECASE)
_CLAUSE_END = re.compile(
    r"[,;:] | [-–—(]| (?:at http|which|so|by|instead|while|because|to include) "
)


def write_handoff(session: Session, exchanges: Sequence[Exchange], hindsight: Hindsight) -> Handoff:
    relative = partial(relative_to, root := session.folder or _likely_root(exchanges))
    done, committed = outcomes(exchanges, hindsight), commits(exchanges, hindsight, root)
    left = left_open(exchanges) if exchanges else []
    edits = [edit for exchange in exchanges for edit in exchange.edits]
    counts = Counter(relative(edit.path) for edit in edits)
    # A file that is written whole takes one call, but is more work than an edit.
    counts.update(relative(e.path) for e in edits if "write" in (e.call.tool or "").lower())
    files = [path for path, _ in counts.most_common(MOST_FILES) if not _is_scratch(path, root)]
    outcome_notes = [note for note in done if note.kind == "outcome"]
    notes = [*done, *committed, *left, *commands(exchanges, relative)]
    if central := ([path for path in files if not _INCIDENTAL.search(path)] or files)[
        :CENTRAL_FILES
    ]:
        last = sorted(
            {relative(e.path): e.call.id for e in edits if relative(e.path) in central}.values()
        )
        names = ", ".join(without_folders(path) for path in central)
        notes.append(Note("files", names, edits[-1].call.at, 1, tuple(last)))
    if done or committed or left or files:
        notes += _title(exchanges, outcome_notes, committed)
        notes += _goal(exchanges, notes)
    else:
        notes += _opening(exchanges)
    branch = committed[-1].key if committed and not session.branch else session.branch
    return Handoff(session.id, session.last_at, branch, tuple(notes), tuple(files))


def relative_to(root: str | None, path: str) -> str:
    """A path as seen from the session's folder, if it is inside that."""
    path = path.replace("\\", "/").removeprefix("./").rstrip("/")
    root = (root or "").replace("\\", "/").rstrip("/")
    if root and f"{path}/".startswith(f"{root}/"):
        return path[len(root) + 1 :]
    return "" if path == "." else path


def _likely_root(exchanges: Sequence[Exchange]) -> str | None:
    """Where the transcript names no folder: the deepest that holds nearly all that was touched."""
    files = [
        call.text.partition("\n")[0]
        for e in exchanges
        for call in e.calls
        if not is_shell(call.tool)
    ]
    folders = [step.folder for e in exchanges for run in e.runs for step in run.steps]
    places = [*(PurePosixPath(file).parent for file in files), *map(PurePosixPath, folders)]
    places = [place for place in places if place.is_absolute()]
    counts = Counter(folder for place in places for folder in (place, *place.parents))
    holding = [folder for folder, count in counts.items() if count >= _NEARLY_ALL * len(places)]
    root = max(holding, key=lambda folder: len(folder.parts), default=None)
    return str(root) if root and len(root.parts) > 2 else None


def _is_scratch(path: str, root: str | None) -> bool:
    """Whether a file lies outside the project, as an agent's plans and throwaway scripts do."""
    return path.startswith(("/tmp/", "~")) or bool(root and path.startswith("/"))


def _title(exchanges: Sequence[Exchange], done: list[Note], committed: list[Note]) -> list[Note]:
    """What names the most work: its commit, its request or its outcome, whichever is brief."""
    main = next(
        (e for e in exchanges if done and e.closing and e.closing.id in done[0].turns), None
    )
    told = set(query_terms(done[0].text if done else ""))
    candidates = [
        note._replace(text=note.text.partition(" ")[2])
        for note in reversed(committed)
        if not done or (len(committed) == 1 and overlap(told, query_terms(note.text)) >= 0.4)
    ]
    for exchange in [main] if main else sorted(exchanges, key=lambda e: -e.size):
        for sentence in exchange.request[:2] if exchange.prompt else []:
            text = _POLITENESS.sub("", without_folders(sentence))
            terms = set(query_terms(text))
            order = (text != sentence or not text.endswith("?")) and not _NO_VERB.match(text)
            if exchange.prompt and order and len(terms & told if done else terms) >= _FEWEST_TERMS:
                candidates.append(Note("title", text, exchange.prompt.at, 1, (exchange.prompt.id,)))
    candidates += [note._replace(text=_first_clauses(sentences(note.text)[0])) for note in done[:1]]
    clauses = [note._replace(text=_first_clauses(note.text)) for note in candidates]
    brief = [note for note in (*candidates, *clauses) if len(note.text) <= _TITLE_CHARS]
    return [_titled(note.text, note.at, note.turns) for note in (*brief, *candidates)][:1]


def _goal(exchanges: Sequence[Exchange], notes: Sequence[Note]) -> list[Note]:
    """The request behind the most work, if it says more than the title and the open work do."""
    largest = max(range(len(exchanges)), key=lambda n: exchanges[n].size)
    # The prompt that set the work off may only say "yes", or hand over a link.
    first = next(filter(_states_a_goal, reversed(exchanges[: largest + 1])), None)
    if not (first and first.prompt) or first.overturned or len(exchanges) > _ONE_TOPIC:
        return []
    text = without_folders(first.request[0])
    told = [note.text for note in notes if note.kind in ("title", "left")]
    new = set(query_terms(text)) - set(query_terms(" ".join(told)))
    if len(new) < _NEW_TERMS or len(text) > _GOAL_CHARS:
        return []
    return [Note("goal", text, first.prompt.at, 1, (first.prompt.id,))]


def _opening(exchanges: Sequence[Exchange]) -> list[Note]:
    """Of a session that changed nothing, there is only what it was asked.

    A rule is no request: it has a place of its own, which it leaves when it is retired.
    """
    for exchange in exchanges:
        if exchange.prompt and exchange.request:
            text = shorten(without_folders(exchange.request[0]), _GOAL_CHARS)
            return [Note("goal", text, exchange.prompt.at, 1, (exchange.prompt.id,))]
    return []


def _states_a_goal(exchange: Exchange) -> bool:
    opening = "".join(exchange.request[:1])
    return len(set(query_terms(opening))) >= _GOAL_TERMS and not (_POINTS.search(opening))


def _first_clauses(text: str) -> str:
    if len(text) <= _TITLE_CHARS:
        return text
    ends = [m.start() for m in _CLAUSE_END.finditer(text, 35, _TITLE_CHARS)]
    return text[: ends[0]] if ends else text


def _titled(text: str, at: float, turns: tuple[int, ...]) -> Note:
    text = shorten(text.rstrip(".?!:"), _TITLE_CHARS)
    return Note(
        "title", text[0].upper() + text[1:] if text.split()[0].isalpha() else text, at, 1, turns
    )
