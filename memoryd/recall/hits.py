"""Marking the passages that no longer stand, and giving each passage as a hit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from memoryd.recall import ranking
from memoryd.recall.answering import Answer
from memoryd.recall.corrections import find_corrections
from memoryd.recall.leads import Item, Lead, LeadFinder
from memoryd.schemas.records import GLOBAL_PROJECT, Memory, Passage, Ref
from memoryd.schemas.replies import Hit
from memoryd.store.tables.projects import GLOBAL_ID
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
    newer: dict[Ref, list[int]] = field(default_factory=dict)
    """The memories by which a memory, or a value in a turn or a work log, may be outdated."""
    successors: dict[Ref, Ref] = field(default_factory=dict)
    """For each note that was replaced, the last of its replacements."""

    async def mark(self, passages: Sequence[Passage]) -> None:
        tables, scope = self.finder.tables, self.finder.scope
        until = math.inf if scope.until is None else scope.until
        ids = [p.ref.id for p in passages if p.ref.kind == "memory" and p.ref not in self.memories]
        for memory in await tables.memories.get(ids) if ids else []:
            ref, last, seen = Ref("memory", memory.id), memory, {memory.id}
            self.memories[ref] = memory
            while last.superseded_by and last.superseded_by not in seen:
                seen.add(last.superseded_by)
                last = next(iter(await tables.memories.get([last.superseded_by])), last)
                self.successors[ref] = Ref("memory", last.duplicate_of or last.id)
        for memory_id, later in (await ranking.newer_memories(tables, ids, until)).items():
            self.newer[Ref("memory", memory_id)] = later
        quoted = [passage for passage in passages if passage.ref.kind != "memory"]
        for name in {passage.project for passage in quoted}:
            if project := await self._project_id(name):
                corrections = await find_corrections(tables, [project, GLOBAL_ID], until)
                for passage in (each for each in quoted if each.project == name):
                    if by := corrections.of(passage.text):
                        self.newer[passage.ref] = [by]

    def has_ended(self, passage: Passage) -> bool:
        memory = self.memories.get(passage.ref)
        return memory is not None and memory.state == "superseded"

    async def corrections_first(self, ranked: list[Passage], query: str) -> list[Passage]:
        """Put each correction before what it corrects, fetching it if it did not match."""
        found = {passage.ref: passage for passage in reversed(ranked)}
        newer = (Ref("memory", memory) for later in self.newer.values() for memory in later)
        if self.finder.scope.sessions is None:
            missing = sorted({*newer, *self.successors.values()} - set(found))
            leads = await self.finder.leads([Item(ref, "") for ref in missing])
            projects = {GLOBAL_PROJECT, *(passage.project for passage in ranked)}
            fetched = [lead.passage for lead in leads if lead.passage.project in projects]
            await self.mark([passage for passage in fetched if passage.ref.kind == "memory"])
            found |= {passage.ref: passage for passage in fetched}
        ordered: dict[int, Passage] = {}
        for passage in ranked:
            by = self.successors.get(passage.ref)
            if passage.ref.kind != "memory" and passage.ref in self.newer:
                by = Ref("memory", self.newer[passage.ref][0])
            if correction := found.get(by) if by else self.answer.abandoned.get(passage.ref):
                ordered.setdefault(correction.id, correction)
            ordered.setdefault(passage.id, passage)
        rivals = {ref.id: later for ref, later in self.newer.items() if ref.kind == "memory"}
        ordered |= {p.id: p for p in found.values() if p.id not in ordered}
        return ranking.newer_first(list(ordered.values()), rivals, query)

    async def hits(self, chosen: list[Passage], parts: ranking.ScoreTable) -> list[Hit]:
        ids = [passage.ref.id for passage in chosen if passage.ref.kind == "memory"]
        evidence = await self.finder.tables.notes.evidence(ids) if ids else {}
        hits = [self._hit(passage, parts.of(passage), evidence) for passage in chosen]
        return _lifted(hits, chosen, self.answer.leads)

    def _hit(
        self, passage: Passage, signals: dict[str, float], evidence: dict[int, list[int]]
    ) -> Hit:
        ref, memory = passage.ref, self.memories.get(passage.ref)
        ended: Literal["closed", "replaced", "abandoned"] | None = None
        by = self.successors.get(ref)
        if fix := self.answer.abandoned.get(ref):
            ended, by = "abandoned", fix.ref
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
            newer=[str(Ref("memory", memory_id)) for memory_id in self.newer.get(ref, [])],
            ended=ended,
            ended_by=str(by) if by else None,
            writer=memory.writer if memory else None,
            sources=[str(Ref("turn", turn)) for turn in sources],
        )

    async def _project_id(self, name: str) -> int | None:
        """The id of a hit's project, read from the store only if the scope leaves it open."""
        scope = self.finder.scope
        others = set(scope.projects or ()) - {GLOBAL_ID}
        # A session's handoff can lead a recall even if a subagent wrote it in another project.
        if len(others) == 1 and name != GLOBAL_PROJECT and scope.sessions is None:
            return others.pop()
        project = await self.finder.tables.projects.named(name)
        return project.id if project else None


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
