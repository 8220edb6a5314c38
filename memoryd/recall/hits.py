"""Marking the passages that no longer stand, and giving each passage as a hit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from memoryd.recall import ranking
from memoryd.recall.answering import Answer
from memoryd.recall.corrections import find_corrections
from memoryd.recall.leads import Item, Lead, LeadFinder
from memoryd.schemas.records import GLOBAL_PROJECT, Memory, Passage, Ref
from memoryd.schemas.replies import Hit
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.conflicts import singles_out
from memoryd.text.passages import label
from memoryd.text.times import moment

_LEAD_MARGIN = 0.1
_MOST_SOURCES = 3


@dataclass
class Marker:
    """Finds what has become of one recall's passages."""

    finder: LeadFinder
    answer: Answer
    memories: dict[Ref, Memory] = field(default_factory=dict)
    newer: dict[Ref, list[Ref]] = field(default_factory=dict)
    """What may outdate a memory, or a value or an explanation in a turn or a work log."""
    successors: dict[Ref, Ref] = field(default_factory=dict)
    """For each note that was replaced, the last of its replacements."""

    async def mark(self, passages: Sequence[Passage]) -> None:
        tables, scope = self.finder.tables, self.finder.scope
        until = math.inf if scope.until is None else scope.until
        if ids := [passage.ref.id for passage in passages if passage.ref.kind == "memory"]:
            await self._mark_memories(ids, until)
        self.newer |= {p.ref: [denial.passage.ref] for p, denial in self.answer.retracted.items()}
        quoted = [passage for passage in passages if passage.ref.kind != "memory"]
        for project in {passage.project_id for passage in quoted}:
            corrections = await find_corrections(tables, [project, GLOBAL_ID], until)
            for passage in quoted if corrections.known else ():
                if passage.project_id == project and (by := corrections.of(passage.text)):
                    self.newer[passage.ref] = [Ref("memory", by)]

    async def _mark_memories(self, ids: Sequence[int], until: float) -> None:
        table = self.finder.tables.memories
        links = await table.conflicts(ids)
        linked = await table.get([*chain(*links.values())]) if links else []
        rivals = {memory.id for memory in linked if not memory.doubted}
        times = await table.stated_at([*links, *rivals], until) if links else {}
        newest_first = sorted(times, key=lambda key: (times[key], key), reverse=True)
        for memory in await table.get(ids):
            ref, last, seen = Ref("memory", memory.id), memory, {memory.id}
            self.memories[ref] = memory
            later = newest_first[: newest_first.index(ref.id)] if ref.id in times else []
            own = rivals.intersection(links.get(ref.id, ()))
            self.newer[ref] = [Ref("memory", n) for n in later if n in own]
            while last.superseded_by and last.superseded_by not in seen:
                seen.add(last.superseded_by)
                last = next(iter(await table.get([last.superseded_by])), last)
                self.successors[ref] = Ref("memory", last.duplicate_of or last.id)

    def has_ended(self, passage: Passage) -> bool:
        memory = self.memories.get(passage.ref)
        return memory is not None and memory.state == "superseded"

    async def corrections_first(self, ranked: list[Passage], query: str) -> list[Passage]:
        """Put each correction before what it corrects, fetching it if it did not match.

        A memory that only conflicts with newer ones stays ahead if the query singles it out.
        """
        ends = self.successors | self.answer.abandoned
        if not (ends or self.newer):
            return ranked
        found = {passage.ref: passage for passage in reversed(ranked)}
        found |= {denial.passage.ref: denial.passage for denial in self.answer.retracted.values()}
        missing = sorted({*chain(*self.newer.values()), *ends.values()} - set(found))
        if missing and self.finder.scope.sessions is None:
            leads = await self.finder.leads([Item(ref, "") for ref in missing])
            projects = {GLOBAL_PROJECT, *(passage.project for passage in ranked)}
            fetched = [lead.passage for lead in leads if lead.passage.project in projects]
            await self.mark(fetched)
            found |= {passage.ref: passage for passage in fetched}
        ordered: dict[int, Passage] = {}
        seen, waiting = set[Ref](), ranked[::-1]
        while waiting:
            passage, ref = waiting[-1], waiting[-1].ref
            seen.add(ref)
            later = [ends[ref]] if ref in ends else self.newer.get(ref, [])
            due = [found[each] for each in later if each in found and each not in seen]
            may_stay = ref.kind == "memory" and ref not in ends
            if all(may_stay and singles_out(query, passage.text, rival.text) for rival in due):
                ordered.setdefault(passage.id, passage)
            if due:
                waiting.append(due[0])
            else:
                waiting.pop()
        return list(ordered.values())

    async def hits(self, chosen: list[Passage], parts: ranking.ScoreTable) -> list[Hit]:
        ids = [passage.ref.id for passage in chosen if passage.ref.kind == "memory"]
        evidence = await self.finder.tables.notes.evidence(ids) if ids else {}
        hits = [self._hit(*both, evidence) for both in zip(chosen, parts.of(chosen), strict=True)]
        return _lifted(hits, chosen, self.answer.leads)

    def _hit(
        self, passage: Passage, signals: dict[str, float], evidence: dict[int, list[int]]
    ) -> Hit:
        ref, memory = passage.ref, self.memories.get(passage.ref)
        ended: Literal["closed", "replaced", "abandoned"] | None = None
        by = self.successors.get(ref)
        if fix := self.answer.abandoned.get(ref):
            ended, by = "abandoned", fix
        elif self.has_ended(passage):
            ended = "replaced" if by else "closed"
        named = label(passage.category, passage.speaker, passage.detail)
        if memory and memory.kind and (memory.written_by or memory.note_kind):
            named = "open work" if memory.kind == "open" else memory.kind
        sources = evidence.get(ref.id, [])[:_MOST_SOURCES] if memory else []
        return Hit(
            id=str(ref),
            kind=ref.kind,
            text=passage.text,
            score=round(sum(signals.values()), 4),
            signals=signals,
            project=passage.project,
            session=passage.session,
            source_id=passage.source_id,
            at=moment(passage.at),
            label=named,
            doubted=passage.doubted,
            newer=list(map(str, self.newer.get(ref, []))),
            ended=ended,
            ended_by=str(by) if by else None,
            writer=memory.writer if memory else None,
            sources=[str(Ref("turn", turn)) for turn in sources],
        )


def _lifted(hits: list[Hit], chosen: list[Passage], leads: list[Lead]) -> list[Hit]:
    """Label the leads, and add the signal `asked`: what it takes to outscore all that follows."""
    labels = {lead.passage.id: lead.label for lead in leads}
    last = max((n for n, passage in enumerate(chosen) if passage.id in labels), default=-1)
    best = max((hit.score for hit in hits[last + 1 :]), default=0)
    for n in range(last, -1, -1):
        hit, best = hits[n], round(max(best + _LEAD_MARGIN, hits[n].score), 4)
        signals = hit.signals | {"asked": round(best - hit.score, 4)}
        named = labels.get(chosen[n].id) or hit.label
        hits[n] = hit.model_copy(update={"score": best, "signals": signals, "label": named})
    return hits
