"""What a session got done, in the words of the agent's closing messages and commits."""

import re
from collections.abc import Iterator, Sequence

from memoryd.distill.handoff.exchanges import Exchange
from memoryd.distill.handoff.hindsight import Hindsight, Said
from memoryd.distill.handoff.messages import Statement, finish
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import is_specific, sentences, word_count
from memoryd.distill.worklog.tools import commit_in
from memoryd.schemas.records import Note
from memoryd.text.terms import query_terms

MOST_OUTCOMES = 10
MOST_COMMITS = 6
_LONGEST = 330
_LONGEST_ITEM = 130
_OPENING_STATEMENTS = 8
_LEAST_HEADLINE = 0.3
_LEAST_ITEM = 0.3
# Work of this size mostly stands, even if the next prompt finds a fault in it.
_FEATURE = 3.2

# A count of tests is true only until the next change.
_TALLY = re.compile(r"\b\d+\+? (?:\w+ )?tests?\b|\d% (?:\w+ )?coverage")
_PRESENTING = re.compile(r"[.!] (?:Here(?:['’]s| is| are)|Let me)\b.*")
_COMMIT = re.compile(r"\[(\S+) (?:\(root-commit\) )?(\w+)\] (.+)")


def outcomes(exchanges: Sequence[Exchange], hindsight: Hindsight) -> list[Note]:
    """One note for each exchange that got something done that still stands, best first."""
    notes = []
    last_work = max((n for n, exchange in enumerate(exchanges) if exchange.edits), default=0)
    for n, exchange in enumerate(exchanges):
        if not (closing := exchange.closing) or (exchange.rejected and exchange.size < _FEATURE):
            continue
        report = [
            statement
            for statement in exchange.report
            if not hindsight.is_overtaken(statement.raw, closing.id)
            and (n >= last_work or not _TALLY.search(statement.raw))
        ]
        if summary := _summary(exchange, report):
            lateness = (n + 1) / len(exchanges)
            score = (0.5 + exchange.size) * (0.6 + 0.4 * lateness) + (n == last_work)
            notes.append(Note("outcome", summary, closing.at, round(score, 2), (closing.id,)))
    said = Said()
    notes.sort(key=lambda note: -note.score)
    return [note for note in notes if said.is_news(note.text)][:MOST_OUTCOMES]


def headline(exchange: Exchange, report: Sequence[Statement] | None = None) -> Statement | None:
    """The statement near a closing message's start that best says what was done."""
    asked = set(query_terms(" ".join(exchange.request)))
    # Where nothing was seen to be done, the words alone must be convincing.
    least = _LEAST_HEADLINE if exchange.edits else 0.6
    best, most = None, 0.0
    for n, statement in enumerate(exchange.report if report is None else report):
        text = statement.text
        if n == _OPENING_STATEMENTS:
            break
        if statement.depth > 1 or not _is_whole(text) or statement.tells["outcome"] < least:
            continue
        terms = set(query_terms(text))
        substance = min(len(terms), 8) / 8 + 0.3 * is_specific(text) + 0.3 * bool(terms & asked)
        merit = statement.tells["outcome"] ** 0.5 * substance * 0.85**n
        if (merit := merit * (1 if statement.role == "text" else 0.7)) > most:
            best, most = statement, merit
    return best


def _summary(exchange: Exchange, report: list[Statement]) -> str:
    """The headline, and as many of the particulars after it as fit."""
    if not (first := headline(exchange, report)):
        return ""
    text = _PRESENTING.sub(".", first.text)
    after = report[report.index(first) + 1 :]
    items = _particulars(first, after)
    room = _LONGEST - len(text)
    kept = []
    for item in items:
        if len(item) < room:
            kept.append(item)
            room -= len(item) + 2
    if text.endswith((":", "：")):
        return finish(f"{text} {'; '.join(kept)}") if kept else _without_promise(text)
    return " ".join(map(finish, filter(None, [text, "; ".join(kept)])))


def _particulars(first: Statement, after: Sequence[Statement]) -> Iterator[str]:
    said, introduces = Said(), first.raw.endswith((":", "："))
    said.is_news(first.text)
    for n, statement in enumerate(after):
        introduces = introduces and statement.role == "item"
        listed = introduces and statement.depth == after[0].depth
        told = statement.tells["outcome"] + statement.tells["decision"]
        goes_on = n == 0 and statement.block == first.block and statement.tells["filler"] < 0.5
        text = re.sub(r"^\d+\. ", "", sentences(statement.text or ".")[0]).rstrip(".:!")
        if (
            goes_on and not statement.raw.endswith((":", "?")) and statement.tells["open"] < 0.5
        ) or (
            (listed or (told > _LEAST_ITEM and word_count(text) > 2 and statement.role != "text"))
            and len(text) <= _LONGEST_ITEM
            and said.is_news(text)
        ):
            yield text


def _without_promise(text: str) -> str:
    """A lead-in without its list. It is dropped if it says nothing by itself."""
    return (
        ""
        if word_count(text) < 6
        else finish(re.sub(r" (?:that|with|by|because)\b[^,.]*:$", "", text))
    )


def _is_whole(text: str) -> bool:
    leans = cues.DEPENDENT.match(text) or cues.ANNOUNCEMENT.match(text) or cues.COURTESY.match(text)
    return word_count(text) >= 4 and len(text) <= _LONGEST and not (leans or text.endswith("?"))


def commits(exchanges: Sequence[Exchange], hindsight: Hindsight) -> list[Note]:
    """The newest commits that were not taken back, each with its branch as the key."""
    notes: dict[str, Note] = {}
    for run in (run for exchange in exchanges for run in exchange.runs):
        if commit := _COMMIT.match(commit_in(run.result.text) or ""):
            branch, short_hash, subject = commit.groups()
            if not hindsight.is_overtaken(subject, run.result.id):
                text = f"{short_hash} {subject}"
                notes.pop(subject, None)  # It was amended.
                notes[subject] = Note("commit", text, run.result.at, 1, run.turns, branch)
    return list(notes.values())[-MOST_COMMITS:]
