"""How a person's sentence becomes a suggestion or a rule, and how a rule is taken back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from memoryd.distill.classifier import FITTED_ON, Floats
from memoryd.notes.rules import marks
from memoryd.notes.rules.likeness import DOUBTFUL, recurs, restates, takes_back
from memoryd.notes.rules.remarks import Embed, Remark, read_remarks
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.records import Memory, Ref, Session, Turn, default_importance
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.passages import cut_passages
from memoryd.workers.dedup.settling import revive
from memoryd.workers.worker import Resources

# How clearly a remark must take a rule back for that to be done unasked.
CLEARLY = 0.7
# Recurring alone is not enough: "run the tests" recurs too.
LEAST_TO_RECUR = 0.35
IN_FORCE = ("pending", "active")


def embedding(resources: Resources) -> Embed | None:
    """A way to embed sentences, if the model is loaded and is the one that the weights fit."""
    model = resources.embedder.model
    if model is None or resources.settings.embedding.model != FITTED_ON:
        return None
    return lambda text: _vector(model.embed, text)


@lru_cache(maxsize=4096)
def _vector(embed: Callable[[list[str]], Floats], text: str) -> Floats:
    vector: Floats = embed([text])[0]
    return vector


def is_suggestion(memory: Memory) -> bool:
    """Whether it waits to be taken up, or has lapsed."""
    lapsed = memory.state == "archived" and memory.closed_at is not None
    return memory.reflection_kind == "inherit" and (memory.state == "suggested" or lapsed)


@dataclass
class Relatives:
    """What is already known that makes the same point as a sentence."""

    same: Memory | None = None
    """A rule or suggestion to which it adds nothing."""
    rules: list[Memory] = field(default_factory=list)
    suggestions: list[Memory] = field(default_factory=list)
    refused: bool = False
    """A person has dismissed or retired the like."""


def find_relatives(text: str, known: list[Memory], embed: Embed | None) -> Relatives:
    relatives = Relatives()
    for memory in sorted(known, key=lambda memory: memory.state not in IN_FORCE):
        if memory.text != text and not recurs(text, memory.text, embed):
            continue
        if memory.state in IN_FORCE:
            relatives.rules.append(memory)
        elif is_suggestion(memory) and not memory.doubted:
            relatives.suggestions.append(memory)
        else:
            relatives.refused = True
            continue
        if not relatives.same and (memory.text == text or restates(text, memory.text, embed)):
            relatives.same = memory
    return relatives


@dataclass(frozen=True)
class Speaker:
    """Where a sentence was typed, and whether its token may write to `global`."""

    session: Session
    turn: Turn
    confined: bool


async def store_remark(
    tables: Tables, speaker: Speaker, remark: Remark, relatives: Relatives, repeats: int
) -> int | None:
    """Store a rule or a suggestion. Returns the id that stands for it, if any does."""
    session, explicit = speaker.session, remark.kind == "rule"
    key = harvest_key(speaker.turn.id, "inherit", remark.text)
    for project_id in (session.project_id, GLOBAL_ID):
        if known := await tables.memories.known_as(project_id, key):
            return known
    if relatives.refused and not explicit:
        return None
    everywhere = explicit and marks.holds_everywhere(remark.text) and not speaker.confined
    home = GLOBAL_ID if everywhere else session.project_id
    rules = [rule for rule in relatives.rules if rule.project_id == home]
    same = relatives.same if relatives.same and relatives.same.project_id == home else None
    if same and is_suggestion(same) and not explicit and same.text == remark.text:
        await tables.memories.add_source(same, speaker.turn.id, key)
        group = relatives.suggestions
    else:
        memory = await _add(tables, speaker, remark, home, key)
        # An explicit rule joins another only if it adds nothing. A mere reminder joins at once.
        if original := same if same in rules else next(iter(rules), None) if not explicit else None:
            await join(tables, memory, original)
            return original.id
        if explicit:
            await _join_all(tables, [same] if same else [], memory)
            return memory.id
        same, group = memory, [memory, *relatives.suggestions]
    group = [memory for memory in group if memory.project_id == home]
    best = max(group, key=lambda memory: (memory.importance, memory.at))
    recurred = await tables.rules.sessions_of([memory.id for memory in group]) >= repeats
    if not recurred or best.importance < LEAST_TO_RECUR or marks.is_passing(best.text):
        return same.id
    if any(change.undone_at for change in await tables.changes.of_memories([best.id])):
        return same.id  # It was adopted before, and a person took that back.
    await adopt(tables, best, max(memory.at for memory in group))
    await _join_all(tables, [memory for memory in group if memory.id != best.id], best)
    return best.id


async def adopt(tables: Tables, suggestion: Memory, at: float) -> None:
    """Make it a rule. It then passes the duplicate check, like any new memory."""
    await tables.memories.unshelve(suggestion.id)
    await tables.memories.mark(suggestion.id, pinned=suggestion.pinned, doubted=False)
    await revive(tables, suggestion)
    await tables.accesses.add(Ref("memory", suggestion.id), "confirmed", at)


async def suggest_everywhere(tables: Tables, rule: Memory, twin: Memory) -> None:
    """A rule that was given in two projects may hold in all. That is for a person to say."""
    sources = await tables.memories.sources([rule.id, twin.id])
    key = harvest_key(min(sources, default=0), "everywhere", "")
    if not await tables.memories.known_as(GLOBAL_ID, key):
        shared = replace(rule, project_id=GLOBAL_ID, state="suggested", at=max(rule.at, twin.at))
        await tables.memories.add(shared, [], sources, key)


async def apply_retractions(tables: Tables, project_id: int, since: float, now: float) -> None:
    """Retire each rule that a later prompt clearly takes back, unless it is pinned."""
    if not (retractions := await tables.rules.retractions(project_id, since)):
        return
    known = await tables.rules.of_projects([project_id, GLOBAL_ID])
    rules = [rule for rule in known if rule.state in IN_FORCE and not rule.pinned]
    affirmed = await tables.rules.affirmed_at([rule.id for rule in rules])
    for turn, confined in reversed(retractions):
        successors = await tables.memories.drawn_from([turn.id])
        earlier = [
            rule
            for rule in rules
            if affirmed[rule.id] <= turn.at
            and rule.id not in successors
            and (rule.project_id == project_id or not confined)
        ]
        for remark in _retracting(turn):
            clarity, rule = most_clearly_retracted(remark, earlier)
            if rule and clarity >= CLEARLY:
                heir = next(
                    (r for r in rules if r.id in successors and r.text == remark.text), None
                )
                await _retire(tables, rule, heir, turn.at, now)
                rules.remove(rule)
                earlier.remove(rule)


def most_clearly_retracted(remark: Remark, rules: list[Memory]) -> tuple[float, Memory | None]:
    """The rule that a remark most likely takes back, and how clearly.

    It is not clear if two are as likely, or if the rule is global and the remark may be meant only
    for the project in which it was made.
    """
    judged = ((takes_back(remark.text, rule.text), rule) for rule in rules)
    ranked = sorted(judged, key=lambda pair: -pair[0])
    if not ranked:
        return 0, None
    (clarity, rule), *others = ranked
    tied = bool(others) and others[0][0] == clarity
    wider = rule.project_id == GLOBAL_ID and not marks.holds_everywhere(remark.text)
    return min(clarity, DOUBTFUL) if tied or wider else clarity, rule


async def _retire(
    tables: Tables, rule: Memory, heir: Memory | None, said_at: float, now: float
) -> None:
    if heir:
        await tables.memories.supersede(rule.id, heir.id)
        await tables.changes.record(now, "memoryd", "supersede", heir, rule.id)
    else:
        await tables.memories.close(rule.id, said_at)
        await tables.changes.record(now, "memoryd", "close", rule)


@lru_cache(maxsize=1024)
def _retracting(turn: Turn) -> list[Remark]:
    remarks = read_remarks(typed_sentences(turn), None)
    return [remark for remark in remarks if remark.kind in ("rule", "retraction")]


async def _add(tables: Tables, speaker: Speaker, remark: Remark, home: int, key: str) -> Memory:
    explicit = remark.kind == "rule"
    memory = Memory(
        id=0,
        project_id=home,
        text=remark.text,
        type="reflection",
        source="distillation",
        state="pending" if explicit else "suggested",
        importance=default_importance("reflection", "distillation") if explicit else remark.score,
        at=speaker.turn.at,
        reflection_kind="inherit",
        session_id=speaker.session.id,
    )
    # A suggestion is not searched: its turn is, and does not pass for a rule.
    cuts = cut_passages(memory.text, memory.category) if explicit else []
    return await tables.memories.add(memory, cuts, [speaker.turn.id], key)


async def _join_all(tables: Tables, restatements: list[Memory], rule: Memory) -> None:
    for memory in restatements:
        await join(tables, memory, rule)


async def join(tables: Tables, restatement: Memory, rule: Memory) -> None:
    """Make a rule or a suggestion a duplicate of the rule that it restates."""
    await tables.memories.unshelve(restatement.id)
    await tables.memories.merge(
        restatement.id, rule.id, 1.0 if restatement.text == rule.text else 0.0
    )
    await tables.accesses.add(Ref("memory", rule.id), "restated", restatement.at)
