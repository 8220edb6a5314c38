"""What a session got done, in the words of the agent's closing messages and commits."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from memoryd.distill.handoff.exchanges import Exchange, Run
from memoryd.distill.handoff.hindsight import Hindsight, Said
from memoryd.distill.handoff.messages import Statement, finish
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import is_specific, sentences, word_count
from memoryd.distill.worklog.tools import commit_in
from memoryd.schemas.records import Note
from memoryd.text.terms import query_terms

MOST_OUTCOMES = 10
MOST_COMMITS = 6
MOST_DETAILS = 2
_WORTH_DETAIL = 3
_LONGEST = 400
_ROOM_PER_SIZE = 80
_LONGEST_ITEM = 110
_COLONS = (":", "：")
# Lists that sell or explain the work, and do not report it.
_ASIDE = re.compile(r"benefit|usage|how |example|next|check|option|result|best for", re.IGNORECASE)
_OPENING_STATEMENTS = 7
_REDONE = 0.4

# A count of tests is true only until the next change.
_TALLY = re.compile(r"\b\d+\+? (?:\w+ )?tests? (?:pass|with)|\d% (?:\w+ )?coverage")
_CHORE = re.compile(r"(?:readme|changelog)\.\w+$|\btests?[/_]|[._](?:test|spec)\.", re.IGNORECASE)
_LOOKS = re.compile(r"#[0-9a-f]{6}\b|\b\d+(?:px|r?em)\b")
_COMMIT = re.compile(r"\[(\S+) (?:\(root-commit\) )?(\w+)\] (.+)")
_DID = re.compile(r"(?:[A-Z][a-z]{2,}ed|Made|Built|Split|Rewrote|Wrote|Set up)\b(?![:-])")
_WAS_DONE = re.compile(r"\bha(?:s|ve) been [a-z]+ed\b")
_COUNTED = re.compile(r"\b\d+ [a-z]+s\b[^.]*:$")
_LABEL = re.compile(r": | [-–—] ")
# With only these, a sentence says that something is done, but not what.
_VAGUE = frozenset(
    query_terms(
        "all now everything done complete work fix change update implementation implement task"
        " issue summary success good great look ready go set up clean efficient perfect setup"
        " both feature test pass here made thing solution code file correctly properly run"
    )
)


def outcomes(exchanges: Sequence[Exchange], hindsight: Hindsight) -> list[Note]:
    """One note for each exchange that got something done that still stands, best first."""
    notes: list[Note] = []
    reports: dict[int, list[Statement]] = {}
    last_work = max((n for n, exchange in enumerate(exchanges) if exchange.edits), default=0)
    toolless = not any(exchange.calls for exchange in exchanges)  # Only messages were captured.
    for n, exchange in enumerate(exchanges):
        acted = exchange.edits or toolless or any(map(_publishes, exchange.runs))
        if (
            not (closing := exchange.closing)
            or exchange.overturned
            or exchange.answers
            or not acted
        ):
            continue
        report = [
            statement
            for statement in exchange.report
            if not hindsight.is_overtaken(statement.raw, closing.id)
            and (n >= last_work or not _TALLY.search(statement.raw))
        ]
        if text := summary(exchange, report, min(_LONGEST, _ROOM_PER_SIZE * (2 + exchange.size))):
            # What was done early in a long session has often been built over since.
            weighty = 0.7 * exchange.complains + any(map(_publishes, exchange.runs))
            lateness = 0.985 ** (len(exchanges) - n)
            score = round((1 + exchange.size + weighty) * lateness * _substance(exchange, text), 2)
            terms = query_terms(text)
            notes = [
                old for old in notes if old.score > 1.3 * score or _share(old.text, terms) < _REDONE
            ]
            doubted = exchange.following and exchange.following.complains
            reports[closing.id] = [] if doubted else report
            notes.append(Note("outcome", text, closing.at, score, (closing.id,)))
    notes = sorted(notes, key=lambda note: -note.score)[:MOST_OUTCOMES]
    details = [detail for note in notes[:2] for detail in _details(note, reports[note.turns[0]])]
    return notes + _final_state(exchanges[last_work:], notes) + details if notes else []


def _substance(exchange: Exchange, outcome: str) -> float:
    """Keeping docs and tests in step with the work is not the work, and nor is a tweak of looks."""
    chores = [_CHORE.search(edit.path) for edit in exchange.edits]
    return 0.7 if (chores and all(chores)) or _LOOKS.search(outcome) else 1


def _details(note: Note, report: Sequence[Statement]) -> list[Note]:
    """More of a large piece of work: whole statements of what it does now, and of why."""
    said, found = Said(), []
    said.is_news(note.text)
    for statement in report if note.score >= _WORTH_DETAIL else ():
        text, tells = statement.text, statement.tells
        told = tells["outcome"] + tells["decision"] + tells["trap"]
        stands = _is_whole(statement) and word_count(text) >= 7 and not text.endswith(_COLONS)
        if (
            stands
            and (statement.role == "text" or _DID.match(text))
            and is_specific(text)
            and not (
                _ASIDE.search(statement.lead or text.partition(": ")[0][:30]) or _TALLY.search(text)
            )
        ):
            found.append((told + 0.3 * bool(_DID.match(text)), finish(text)))
    best = [text for told, text in sorted(found, reverse=True) if told > 0.5 and said.is_news(text)]
    return [note._replace(kind="detail", text=text) for text in best[:MOST_DETAILS]]


def _share(text: str, terms: Sequence[str]) -> float:
    own = set(query_terms(text))
    return len(own.intersection(terms)) / max(len(own), 1)


def _publishes(run: Run) -> bool:
    return run.passed and any(step.job[:2] in _PUBLISHING for step in run.steps)


_PUBLISHING = (("git", "push"), ("git", "merge"), ("git", "tag"), ("gh", "pr"))


def _final_state(ending: Sequence[Exchange], told: Sequence[Note]) -> list[Note]:
    """How the tests stood at the end, if the agent said."""
    for exchange in reversed(ending):
        for statement in reversed(exchange.report):
            said = (
                statement.role == "text"
                and _TALLY.search(statement.raw)
                and word_count(statement.text) > 6
            )
            if said and exchange.closing and not any(statement.text[:30] in n.text for n in told):
                turn = exchange.closing
                return [
                    Note("outcome", finish(statement.text), turn.at, told[-1].score, (turn.id,))
                ]
    return []


def headline(exchange: Exchange, report: Sequence[Statement] | None = None) -> Statement | None:
    """The first statement of a closing message that names what was done.

    Agents lead with the result, so a statement's place counts for more than its wording.
    """
    about = set(query_terms(" ".join([*exchange.request, *(e.path for e in exchange.edits)])))
    best, most = None, 0.0
    statements = exchange.report if report is None else report
    for n, statement in enumerate(statements[:_OPENING_STATEMENTS]):
        tells, terms = statement.tells, set(query_terms(statement.text)) - _VAGUE
        if statement.text.startswith("Committed"):  # Commits have lines of their own.
            return best
        if statement.depth > 1 or not _is_whole(statement) or not terms:
            continue
        did = _DID.match(statement.text) or _WAS_DONE.search(statement.text)
        if not did and tells["outcome"] < (0.04 if exchange.edits else 0.2):
            continue
        if (
            statement.role == "item"
            and statement.depth == 1
            and n
            and not _DID.match(statement.text)
            and tells["outcome"] < 0.5
        ):
            continue
        named = (
            min(len(terms), 4) / 4
            + 0.5 * min(len(terms & about), 2)
            + 0.3 * is_specific(statement.text)
        )
        merit = (0.5 + tells["outcome"]) * named * 0.65**n * _ROLE_WEIGHTS[statement.role]
        if named >= 0.75 and merit > most:
            best, most = statement, merit
    return best


_ROLE_WEIGHTS = {"text": 1, "heading": 0.7, "item": 0.5}


def summary(exchange: Exchange, report: list[Statement], room: float) -> str:
    """The headline, and as many of the particulars after it as there is room for."""
    if not (first := headline(exchange, report)):
        return ""
    text = _without_echo(re.sub(r"^\d+\. ", "", first.text))
    room -= len(text)
    kept = []
    particulars = list(_particulars(first, report[report.index(first) + 1 :]))
    for item in particulars:
        if len(item) < room:
            kept.append(item)
            room -= len(item) + 2
    if len(kept) < len(particulars) and _COUNTED.search(" ".join([text, *kept[:1]])):
        kept.append("and more")
    if kept and kept[0].endswith(_COLONS):  # The list's own lead-in followed the headline.
        lead_in = kept.pop(0)
        text = f"{finish(text)} {lead_in}" if kept else text
    if text.endswith(_COLONS) and kept:
        return finish(f"{text} {'; '.join(kept)}")
    if text.endswith(_COLONS):  # Without its list, it must not promise one.
        text = re.sub(r",? (?:that|which|with|by|so|because)\b[^,.]*:$", "", text)
    whole = word_count(text) >= 4 or kept
    return " ".join(map(finish, filter(None, [text, "; ".join(kept)]))) if whole else ""


def _particulars(first: Statement, after: Sequence[Statement]) -> Iterator[str]:
    """The rest of its paragraph, the list that it leads into, and then items that report acts."""
    said, leads = Said(), first.raw.endswith(_COLONS)
    said.is_news(first.text)
    listed, later = [], []
    for n, statement in enumerate(after):
        text = re.sub(r"^\d+\. ", "", sentences(statement.text or ".")[0]).rstrip(".!")
        if statement.role == "text":
            near = n < 2 and statement.block == first.block and _informs(statement)
            leads = near and text.endswith(_COLONS)
            yield from [text] * near
        elif leads and statement.role == "item" and statement.depth == 1:
            listed.append(text)
        elif _DID.match(text) and not _ASIDE.search(statement.lead):
            later.append(text)
        leads = leads and statement.role != "heading"
    for text in (*listed, *later):
        whole = word_count(text) > 2 and not text.endswith(_COLONS) and not _TALLY.search(text)
        if whole and set(query_terms(text)) - _VAGUE and said.is_news(text):
            yield _brief(_without_echo(text))


def _without_echo(item: str) -> str:
    """Drop a label that only announces its item, as in "Added imports: Added `Mock`"."""
    label, _, rest = item.partition(": ")
    return rest if _DID.match(rest) and rest.split()[0] == label.split()[0] else item


def _brief(item: str) -> str:
    """A long item is cut back to its label, if that says something by itself."""
    label = _LABEL.split(item, 1)[0]
    stands = word_count(label) > 3 and label.count("`") % 2 == 0
    return label if len(item) > _LONGEST_ITEM and stands else item


def _informs(statement: Statement) -> bool:
    """Whether a sentence that follows the headline adds a reason, a name or a list of parts."""
    text = statement.text
    if cues.ANNOUNCEMENT.match(text) or cues.COURTESY.match(text) or text.endswith("?"):
        return False
    if text.endswith(_COLONS):
        return not text.startswith(("Here", "This", "The new"))
    adds = cues.REASON.search(text.lower()) or is_specific(text)
    return bool(adds) and statement.tells["open"] < 0.5


def _is_whole(statement: Statement) -> bool:
    text = statement.text
    leans = cues.DEPENDENT.match(text) or cues.ANNOUNCEMENT.match(text) or cues.COURTESY.match(text)
    leans = leans or cues.HEDGE.search(text.lower())
    return word_count(text) >= 3 and len(text) <= _LONGEST and not (leans or text.endswith("?"))


def commits(exchanges: Sequence[Exchange], hindsight: Hindsight, root: str | None) -> list[Note]:
    """The newest commits that were not taken back, each with its branch as the key."""
    notes: dict[str, Note] = {}
    folder = root or ""
    for exchange, run in ((e, run) for e in exchanges for run in e.runs):
        # A shell stays where it last went, which may be another repository.
        folder = next((s.folder for s in reversed(run.steps) if s.folder[:1] == "/"), folder)
        commit = _COMMIT.match(commit_in(run.result.text) or "")
        if commit and not exchange.overturned:
            branch, short_hash, subject = commit.groups()
            if not hindsight.is_overtaken(subject, run.result.id):
                away = root and not PurePosixPath(folder).is_relative_to(root)
                place = f" (in {PurePosixPath(folder).name}/)" if away else ""
                text = f"{short_hash} {subject}{place}"
                notes.pop(subject, None)  # It was amended.
                notes[subject] = Note("commit", text, run.result.at, 1, run.turns, branch)
    return list(notes.values())[-MOST_COMMITS:]
