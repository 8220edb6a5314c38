"""The work that a session leaves open, and whether later turns complete it."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from memoryd.distill.classifier import classifier
from memoryd.distill.handoff.exchanges import Exchange, Run
from memoryd.distill.handoff.hindsight import Said
from memoryd.distill.handoff.messages import Statement, finish
from memoryd.distill.handoff.shell import Step, read_steps
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.actions import PLAN_OPENING, is_plan, plan_steps
from memoryd.distill.worklog.statements import shorten, word_count
from memoryd.distill.worklog.tools import commit_in
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.records import Note, Turn
from memoryd.text.terms import query_terms

MOST_LEFT = 4
FAILING = "Still failing: "
UNANSWERED = "Unanswered request: "
UNBUILT = "Planned, but not built: "
UNPUSHED = "Not pushed when the session ended: "

_LONGEST = 300
_FEWEST_WORDS = 5
_READ_CHARS = 6000
_SHARED_TERMS = 0.7
_OPEN = 0.6
_CHECKS = ("test", "lint", "build")
_RELEASING = {"publish", "deploy", "release"}

_PLAN = re.compile(r"\b(?:plan|proposal|phase 1|approach)\b|计划|方案", re.IGNORECASE)
_TO_DO = re.compile(r"\b(?:next steps?|to ?do|remaining|follow-?ups?|checklist|not done)\b", re.I)
_FOR_THE_PERSON = re.compile(
    r"\byou(?:['’]ll| will| still) (?:still )?(?:need|have) to\b", re.IGNORECASE
)
_ABOUT_TO = re.compile(r"(?:now,? )?let(?: me|['’]s) ", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!](?:\s|$)|[\n。]")
_DONE = re.compile(
    r"\b(?:done|completed?|finished|fixed|resolved|implemented|added|updated|wrote|written|removed"
    r"|created|migrated|merged|now|pass(?:es|ed)?|erledigt|behoben|fertig)\b|\[x\]|完成|已修复|修复了"
)
_NOT_DONE = re.compile(
    r"\b(?:not|never|still|will|should|once|when|if|until|needs?|next|let me|nicht|noch)\b"
    r"|n't|'ll|\?|\[ \]|未|没"
)
_HOW_IT_FAILS = re.compile(r"(?<=\S) (?:is |are )?still fail(?:s|ing)?\b")
_FRAMING = re.compile(
    r"\b(?:next|steps?|still|needs?|to ?do|remaining|not|yet|failing|unanswered request|please"
    r"|planned|built|left|tomorrow|later)\b|下一步|还需要|尚未",
    re.IGNORECASE,
)


def left_open(exchanges: Sequence[Exchange]) -> list[Note]:
    """What the end of a session leaves undone, the most pressing first."""
    last_work = max((n for n, exchange in enumerate(exchanges) if exchange.edits), default=0)
    ending = exchanges[max(last_work, len(exchanges) - 3) :]
    failing = list(_failing(exchanges[last_work:]))
    notes = [
        *failing,
        *_unreleased(exchanges[last_work:]),
        # Once work on a request has got as far as a check, that check is what is left of it.
        *(() if failing and exchanges[-1].edits else _cut_short(exchanges[-1])),
        *_plan_left(ending),
        *(note for exchange in reversed(ending) for note in _said_to_be_left(exchange)),
        *_unpushed(exchanges),
    ]
    done = completed([(note.text, note.at) for note in notes], exchanges[last_work:])
    said = Said()
    left = (note for note, closed in zip(notes, done, strict=True) if not closed)
    return [note for note in left if said.is_news(note.text)][:MOST_LEFT]


def _note(text: str, *turns: Turn) -> Note:
    return Note("left", text, turns[-1].at, 1, tuple(turn.id for turn in turns))


def _failing(exchanges: Sequence[Exchange]) -> Iterator[Note]:
    """The last check of each kind, if it failed and nothing was done about that."""
    last: dict[str, tuple[Run, Step]] = {}
    for run in (run for exchange in exchanges for run in exchange.runs):
        last.update((s.purpose, (run, s)) for s in run.steps[-1:] if s.purpose in _CHECKS)
    edited = max((edit.call.id for exchange in exchanges for edit in exchange.edits), default=0)
    for run, step in sorted(last.values(), key=lambda pair: -pair[0].call.id):
        if run.error and run.call.id > edited and "no such file" not in run.error.lower():
            error = shorten(run.error.partition(" | ")[0], 200)
            text = f"{FAILING}`{shorten(step.text, 100)}`: {error}"
            yield _note(text, run.call, run.result)
            return


def _unreleased(exchanges: Sequence[Exchange]) -> Iterator[Note]:
    """The last attempt to publish or deploy, if it failed. A commit or a tag suggests otherwise."""
    runs = (run for exchange in exchanges for run in exchange.runs)
    tried = [(r, s) for r in runs for s in r.steps[-1:] if _RELEASING & {*s.job[:2]}]
    for run, step in tried[-1:]:
        if run.result.failed and not step.is_utility:
            text = f"{FAILING}`{shorten(step.text, 100)}`: it has not yet gone through."
            yield _note(text, run.call, run.result)


def _cut_short(last: Exchange) -> Iterator[Note]:
    """A last request that got no answer, or only a plan."""
    prompt = last.steering[-1] if last.steering and not last.closing else last.prompt
    request = shorten(" ".join(typed_sentences(prompt)[:2]) if prompt else "", _LONGEST)
    if not prompt or word_count(request) < _FEWEST_WORDS or cues.DEPENDENT.match(request):
        return
    if not last.closing and classifier("prompt_kinds").judge(request)["other"] > 0.4:
        yield _note(UNANSWERED + request, prompt)
    elif (
        last.closing
        and not last.edits
        and last.calls
        and not request.endswith("?")
        and _is_a_plan(last)
    ):
        yield Note("left", UNBUILT + request, last.closing.at, 1, (prompt.id, last.closing.id))


def _is_a_plan(exchange: Exchange) -> bool:
    if exchange.edits or not exchange.calls:
        return False
    leads = [s.raw for s in exchange.report if s.role == "heading" or s.raw.endswith(":")]
    return any(map(_PLAN.search, leads)) or any(map(is_plan, exchange.calls))


def _plan_left(exchanges: Sequence[Exchange]) -> Iterator[Note]:
    plans = [call for exchange in exchanges for call in exchange.calls if is_plan(call)]
    for plan in plans[-1:]:
        if not any(map(_is_a_plan, exchanges[-1:])) and (
            steps := plan_steps(plan, "pending", "in_progress")
        ):
            yield _note(PLAN_OPENING + shorten("; ".join(steps), 400), plan)


def _said_to_be_left(exchange: Exchange) -> Iterator[Note]:
    """What a closing message calls unfinished, unless the person went on to something else."""
    if not exchange.closing or (exchange.following and exchange.following.edits):
        return
    lists: dict[str, list[str]] = {}
    for statement in exchange.report:
        if statement.role == "item" and _is_to_do_list(statement.lead):
            lists.setdefault(statement.lead.rstrip(":"), []).append(statement.text.rstrip("."))
        elif _is_open(statement):
            yield _note(finish(statement.text), exchange.closing)
    for lead, items in lists.items():
        yield _note(_listed(lead, items), exchange.closing)


def _is_to_do_list(lead: str) -> bool:
    return word_count(lead) <= _FEWEST_WORDS and bool(_TO_DO.search(lead))


def _listed(lead: str, items: list[str]) -> str:
    """As many whole items as fit."""
    ends = accumulate(len(item) + 2 for item in items)
    kept = [item for item, end in zip(items, ends, strict=True) if end <= _LONGEST] or items[:1]
    more = f"; and {len(items) - len(kept)} more" if len(kept) < len(items) else ""
    return finish(f"{lead}: {shorten('; '.join(kept), _LONGEST)}{more}")


def _is_open(statement: Statement) -> bool:
    text = statement.text
    if " may " in text or statement.role == "heading":
        return False
    whole = word_count(text) >= _FEWEST_WORDS and len(text) <= _LONGEST
    if not whole or text.endswith((":", "?")) or cues.DEPENDENT.match(text) or "push" in text:
        return False
    if _ABOUT_TO.match(text) or text.startswith("If "):  # The step in hand, or only perhaps one.
        return False
    likely = statement.role == "text" and statement.tells["open"] > _OPEN
    return likely or bool(cues.OPEN.search(text.lower()) or _FOR_THE_PERSON.search(text))


def _unpushed(exchanges: Sequence[Exchange]) -> Iterator[Note]:
    """Commits that the agent left to be pushed. Where it says nothing, nobody may want a push."""
    waiting: list[Run] = []
    for run in (run for exchange in exchanges for run in exchange.runs):
        waiting += [run] if commit_in(run.result.text) else []
        waiting = [] if _pushes(run) else waiting
    last = exchanges[-1]
    said = [s for s in last.report if re.search(r"\bpush\b", s.raw)]
    if waiting and said and last.closing:
        commit = (commit_in(waiting[-1].result.text) or "").partition("]")[0].split()[-1]
        text = f'{UNPUSHED}commits up to {commit} ("{shorten(said[-1].raw, 120)}")'
        yield _note(text, waiting[-1].call, waiting[-1].result, last.closing)


def _pushes(run: Run) -> bool:
    return run.passed and any(step.job[:2] == ("git", "push") for step in run.steps)


def completed(items: Sequence[tuple[str, float]], exchanges: Sequence[Exchange]) -> list[bool]:
    """For each item and its time, whether a later turn shows that it is done."""
    if not items:
        return []
    passes = [run for exchange in exchanges for run in exchange.runs if run.passed]
    reports = list(_reports(exchanges))

    def is_done(text: str, since: float) -> bool:
        later = [run for run in passes if run.result.at > since]
        if text.startswith(UNPUSHED):
            return any(map(_pushes, later))
        if any(_clears(step, text) for run in later for step in run.steps):
            return True
        # "X still fails with Y" is settled by "X passes", which need not repeat the error.
        parts = [text if text.startswith(FAILING) else _HOW_IT_FAILS.split(text, 1)[0]]
        if text.startswith(PLAN_OPENING):
            parts = text.removeprefix(PLAN_OPENING).split("; ")
        told = [terms for at, terms in reports if at > since]
        return all(_is_reported(_terms(part), told) for part in parts)

    return [is_done(text, since) for text, since in items]


def _clears(passed: Step, item: str) -> bool:
    """Whether a check that passed covers one that was left failing, however each is spelt."""
    if _RELEASING & {*passed.job[:2]}:
        return item.startswith(f"{FAILING}`{passed.text}`")
    if passed.purpose not in _CHECKS:
        return False
    if item.startswith(f"{FAILING}`") and (steps := read_steps(item.split("`")[1])):
        failed = steps[-1]
        # Linters do not stand in for each other, as two ways to run the tests do.
        alike = failed.purpose == passed.purpose != "lint" or failed.job == passed.job
    else:
        alike = passed.purpose == "test" and bool(_HOW_IT_FAILS.search(item))
    names = [target.rpartition("/")[2].partition("::")[0] for target in passed.targets]
    files = [name for name in names if "." in name.strip(".")]
    return alike and (not files or any(name in item for name in files))


def _is_reported(wanted: set[str], reports: Sequence[set[str]]) -> bool:
    needed = max(_SHARED_TERMS * len(wanted), 1)
    return any(len(wanted & terms) >= needed for terms in reports)


def _reports(exchanges: Sequence[Exchange]) -> Iterator[tuple[float, set[str]]]:
    """The terms of each thing that is called done, or was asked for and then worked on."""
    for exchange in exchanges:
        for plan in filter(is_plan, exchange.calls):
            yield from ((plan.at, _terms(step)) for step in plan_steps(plan, "completed"))
        for turn in filter(None, (exchange.prompt, exchange.closing)):
            for sentence in _SENTENCE_END.split(turn.text[:_READ_CHARS].lower()):
                if "[x]" in sentence or (_DONE.search(sentence) and not _NOT_DONE.search(sentence)):
                    yield turn.at, _terms(sentence)
        if exchange.edits and exchange.closing and not any(map(_is_open, exchange.report)):
            files = " ".join(edit.path for edit in exchange.edits)
            opening = " ".join(s.raw for s in exchange.report[:3])
            yield exchange.edits[0].call.at, _terms(" ".join([*exchange.request, files, opening]))


def _terms(text: str) -> set[str]:
    return set(query_terms(_FRAMING.sub(" ", text)))
