"""Stored records, as the doors show them."""

from collections.abc import Sequence

from memoryd.briefing.page import Briefing
from memoryd.distill.handoff import best_quotations
from memoryd.distill.worklog import as_text
from memoryd.schemas import replies
from memoryd.schemas.records import (
    Category,
    Change,
    Distillation,
    Handoff,
    Memory,
    Ref,
    Session,
    Turn,
)
from memoryd.store.tables import Tables
from memoryd.text.passages import label, turn_category
from memoryd.text.quoting import one_line
from memoryd.text.times import moment
from memoryd.workers.adoption import is_suggestion

TITLE_CHARS = 100
OUTCOME_CHARS = 200
NEIGHBOURING_TURNS = 2


class Views:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._project_names: dict[int, str] = {}
        self._sessions: dict[int, Session] = {}

    async def shown(self, item: Turn | Memory | Distillation) -> replies.Shown:
        """An item with its sources or neighbouring turns."""
        tables = self._tables
        if isinstance(item, Turn):
            before, after = await tables.turns.around(item, NEIGHBOURING_TURNS)
            [turn] = await self.turns([item])
            return replies.Shown(
                item=turn, before=await self.turns(before), after=await self.turns(after)
            )
        if isinstance(item, Memory):
            duplicates = await tables.memories.duplicates([item.id])
            sources = await tables.memories.sources([item.id, *(d.id for d in duplicates)])
            [memory, *restatements] = await self.memories([item, *duplicates])
            turns = await self.turns(await tables.turns.get(sources))
            return replies.Shown(item=memory, sources=[*turns, *restatements])
        return replies.Shown(item=await self._distillation(item))

    async def projects(self) -> dict[int, replies.ProjectView]:
        keys = await self._tables.projects.keys()
        return {
            project.id: replies.ProjectView(
                name=project.name,
                keys=keys.get(project.id, []),
                sessions=project.sessions,
                turns=project.turns,
                memories=project.memories,
                last_at=None if project.last_at is None else moment(project.last_at),
            )
            for project in await self._tables.projects.summaries()
        }

    async def sessions(
        self, sessions: Sequence[Session], *, with_handoffs: bool = True
    ) -> list[replies.SessionView]:
        ids = [session.id for session in sessions]
        openings = await self._tables.turns.openings(ids)
        handoffs = await self._tables.handoffs.get(ids) if with_handoffs else []
        titles = {handoff.session_id: handoff.title for handoff in handoffs}
        titles |= await self._tables.turns.titles(ids)
        outcomes = {handoff.session_id: _outcome(handoff) for handoff in handoffs}
        short = await self._tables.sessions.short_ids([session.name for session in sessions])
        return [
            replies.SessionView(
                id=session.name,
                short_id=short[session.name],
                project=await self._project_name(session.project_id),
                agent=session.agent or None,
                parent=session.parent,
                started_at=moment(session.started_at),
                last_at=moment(session.last_at),
                turns=session.turns,
                title=one_line(titles.get(session.id) or openings[session.id], TITLE_CHARS),
                outcome=outcomes.get(session.id),
                branch=session.branch,
                folder=session.folder,
                covered=session.noted_to > 0,
            )
            for session in sessions
        ]

    async def turns(self, turns: Sequence[Turn]) -> list[replies.TurnView]:
        doubted = await self._tables.accesses.doubted_turns([turn.id for turn in turns])
        return [await self._turn(turn, doubted=turn.id in doubted) for turn in turns]

    async def memories(self, memories: Sequence[Memory]) -> list[replies.MemoryView]:
        ids = [memory.id for memory in memories]
        conflicts = await self._tables.memories.conflicts(ids)
        uses = await self._tables.accesses.uses(ids)
        return [
            await self._memory(m, conflicts.get(m.id, []), uses.get(Ref("memory", m.id), 0))
            for m in memories
        ]

    async def distillations(
        self, distillations: Sequence[Distillation]
    ) -> list[replies.DistillationView]:
        return [await self._distillation(distillation) for distillation in distillations]

    async def _turn(self, turn: Turn, *, doubted: bool) -> replies.TurnView:
        session = await self._session(turn.session_id)
        return replies.TurnView(
            id=_turn_id(turn.id),
            project=await self._project_name(session.project_id),
            session=session.name,
            agent=session.agent or None,
            source_id=turn.source_id,
            role=turn.role,
            form=turn.form,
            speaker=turn.speaker,
            tool=turn.tool,
            call_id=turn.call_id,
            failed=turn.failed,
            author=turn.author,
            withdrawn=turn.withdrawn,
            declined=turn.declined,
            doubted=doubted,
            label=label(turn_category(turn.role, turn.form, turn.failed), turn.speaker, turn.tool),
            at=moment(turn.at),
            text=turn.text,
        )

    async def _memory(self, memory: Memory, conflicts: list[int], uses: int) -> replies.MemoryView:
        return replies.MemoryView(
            id=_memory_id(memory.id),
            project=await self._project_name(memory.project_id),
            session=(await self._session(memory.session_id)).name if memory.session_id else None,
            type=memory.type,
            reflection_kind=memory.reflection_kind,
            source=memory.source,
            state=memory.state,
            importance=memory.importance,
            pinned=memory.pinned,
            doubted=memory.doubted,
            suggestion=is_suggestion(memory) or await self._tables.changes.is_dismissed(memory),
            demoted=memory.demoted_at is not None and memory.state == "suggested",
            note=memory.kind,
            writer=memory.writer,
            branch=memory.branch,
            paths=memory.paths.splitlines(),
            fallback=memory.fallback,
            duplicate_of=_memory_id(memory.duplicate_of) if memory.duplicate_of else None,
            similarity=memory.similarity,
            superseded_by=_memory_id(memory.superseded_by) if memory.superseded_by else None,
            conflicts_with=[_memory_id(other) for other in conflicts],
            uses=uses,
            label=label(memory.category, detail=memory.reflection_kind),
            at=moment(memory.at),
            text=memory.text,
        )

    async def _distillation(self, distillation: Distillation) -> replies.DistillationView:
        session = await self._session(distillation.session_id)
        return replies.DistillationView(
            id=str(Ref("distillation", distillation.id)),
            project=await self._project_name(session.project_id),
            session=session.name,
            generation=distillation.generation,
            archived=distillation.archived,
            importance=distillation.importance,
            first_turn=_turn_id(distillation.first_turn),
            last_turn=_turn_id(distillation.last_turn),
            lines=[
                replies.LineView(
                    kind=line.kind,
                    text=line.text,
                    at=moment(line.at),
                    score=line.score,
                    turns=[_turn_id(turn) for turn in line.turns],
                )
                for line in distillation.lines
            ],
            ledger=distillation.ledger,
            label=label(Category.META if distillation.generation else Category.SEGMENT),
            at=moment(distillation.ended_at),
            text=as_text(distillation.lines),
        )

    async def _project_name(self, project_id: int) -> str:
        if project_id not in self._project_names:
            self._project_names[project_id] = (await self._tables.projects.get(project_id)).name
        return self._project_names[project_id]

    async def _session(self, session_id: int) -> Session:
        if session_id not in self._sessions:
            [self._sessions[session_id]] = await self._tables.sessions.get([session_id])
        return self._sessions[session_id]


def briefing_view(briefing: Briefing) -> replies.ContextText:
    blocks = {
        tag: [
            replies.BriefingLine(
                text=line.text,
                source=str(line.ref) if line.ref else None,
                at=None if line.at is None else moment(line.at),
                session=line.session or None,
            )
            for line in lines
        ]
        for tag, lines in briefing.blocks
    }
    return replies.ContextText(text=briefing.text, blocks=blocks)


def change_view(change: Change) -> replies.ChangeView:
    return replies.ChangeView(
        number=change.id,
        at=moment(change.at),
        writer=change.writer,
        action=change.action,
        id=str(change.ref),
        replaced=_memory_id(change.old_id) if change.old_id else None,
        undone=change.undone_at is not None,
        machine=change.machine,
    )


def _outcome(handoff: Handoff) -> str | None:
    """The best of what the agent reported, unless the title was cut from it."""
    reports = [q for q in handoff.quotes if q.speaker == "agent"]
    texts = (quotation.text for quotation in best_quotations(reports, OUTCOME_CHARS))
    start = handoff.title.removesuffix("…")
    return next((text for text in texts if not (start and text.startswith(start))), None)


def _turn_id(number: int) -> str:
    return str(Ref("turn", number))


def _memory_id(number: int) -> str:
    return str(Ref("memory", number))
