"""Holding a briefing against the repository as it is now.

Only what git told is claimed. Where it did not tell, a line is given as it was stored.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from memoryd.briefing.branches import Branches
from memoryd.briefing.files import from_top, is_uncommitted, moves, part_of
from memoryd.briefing.page import LONGEST_MEMORY, Entry, Line
from memoryd.briefing.recent import Recent
from memoryd.briefing.scope import Scope
from memoryd.recall.corrections import Corrections, find_corrections
from memoryd.schemas.records import Command, Memory, Session
from memoryd.schemas.repository import Repository
from memoryd.store.tables import Tables
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.documents import says
from memoryd.text.quoting import one_line
from memoryd.text.redaction import redact
from memoryd.text.times import day

MOST_COMMITS = 8
MOST_FILES = 5
MOST_REMARKS = 3
_LONGEST_LINE = 300
# A rule, a trap or a command holds whichever branch it came up on.
_OF_A_BRANCH = ("open", "decision", "done", "file")
_PATH = re.compile(r"[\w@+/.-]*\w")
_COMMIT_OR_PUSH = re.compile(
    r"\bgit (?:commit|push)\b|\b(?:un|not (?:yet |been )*)(?:committed|pushed)\b"
    r"|\b(?:commit|push)(?: and push| to origin| (?:\w+ ){0,2}(?:changes|commits?|branch))\b",
    re.IGNORECASE,
)


class Checkout:
    """The reader's checkout, and what it says of the project's sessions and notes."""

    def __init__(self, tables: Tables, scope: Scope, recent: Sequence[Recent]) -> None:
        """`recent` is newest first."""
        self._tables, self._scope = tables, scope
        self._git = scope.repository or Repository(root="/")
        own = [each for each in recent if self._is_of(each.session.project_id)]
        self._recent = {each.session.id: each for each in own}
        self._branches = Branches(self._git, own)

    def sessions(self, recent: Sequence[Recent]) -> list[Recent]:
        """The sessions with their files, commands and to-dos brought up to date."""
        return [self._updated(each) if each.session.id in self._recent else each for each in recent]

    def has_work_of(self, recent: Recent) -> bool:
        branch, session_id = recent.handoff.branch, recent.session.id
        return session_id not in self._recent or self._branches.is_here(branch, session_id)

    def may_quote(self, text: str, session: Session) -> bool:
        """Whether a session's work is here, and its words are news to the reader."""
        here = self._branches.is_here(session.branch, session.id)
        return (here or not self._is_of(session.project_id)) and not says(self._scope.loaded, text)

    async def memories(self, memories: Sequence[Memory]) -> list[Memory]:
        """Those that apply here and are news to the reader, each with what became of its files."""
        scope = self._scope
        news = [m for m in memories if m.id not in scope.unsaid and not says(scope.loaded, m.text)]
        news = await self._as_restated_here(news)
        ids = {m.session_id for m in news if m.session_id and self._is_of(m.project_id)}
        found = await self._tables.sessions.get(sorted(ids)) if ids else []
        sessions = {session.id: session for session in found}
        held = (self._held(m, sessions) if self._is_of(m.project_id) else m for m in news)
        return [memory for memory in held if memory]

    async def reopened(self) -> list[Memory]:
        """The notes that were closed or replaced only on branches whose work is not here."""
        tables, branches = self._tables, self._branches
        project_id = self._scope.projects[0]
        ended = await tables.notes.ended_on(
            project_id, branches.not_here(), but=branches.merged_sessions
        )
        if not ended:
            return []
        successors = await tables.memories.get([m.superseded_by for m in ended if m.superseded_by])
        # A successor still counts if it applies here, or if it was ended here in its turn.
        counting = {m.id for m in await self.memories(successors)}
        counting |= {m.id for m in successors if m.state == "superseded" and m not in ended}
        for note in ended:  # Newest first, so a chain of replacements is followed to its start.
            if note.superseded_by in counting:
                counting.add(note.id)
        return [
            replace(note, state="active")
            for note in ended
            if note.kind in _OF_A_BRANCH and note.superseded_by not in counting
        ]

    async def corrections(self) -> Corrections:
        """Without those that were made on a branch whose work is not here."""
        found = await find_corrections(self._tables, self._scope.projects, self._scope.until)
        if not (found.known and self._branches.not_here()):
            return found
        notes = await self._tables.memories.get([each.memory_id for each in found.known])
        elsewhere = {n.id for n in await self._as_restated_here(notes) if self._is_elsewhere(n)}
        return Corrections([each for each in found.known if each.memory_id not in elsewhere])

    def entries(self) -> list[Entry]:
        """Where the checkout stands, where other work is, and what was committed unseen."""
        doubts: list[Entry] = [[Line(f"- {one_line(text, 1000)}")] for text in self._scope.doubts]
        if not (self._recent and self._git.commits):
            return doubts
        sentences = [self._status(), *self._branches.told(self._scope.zone)]
        return [*doubts, *([_item(text)] for text in sentences), *self._new_commits()]

    def _is_of(self, project_id: int) -> bool:
        """Whether this is a checkout of that project."""
        return bool(self._scope.repository) and project_id == self._scope.projects[0] != GLOBAL_ID

    def _is_elsewhere(self, note: Memory) -> bool:
        of_a_branch = self._is_of(note.project_id) and note.kind in _OF_A_BRANCH
        here = self._branches.is_here(note.branch, note.session_id)
        return of_a_branch and not note.is_persons and not here

    async def _as_restated_here(self, notes: list[Memory]) -> list[Memory]:
        """A note of another branch applies here once a session here has said the same."""
        if not (elsewhere := [note.id for note in notes if self._is_elsewhere(note)]):
            return notes
        places: dict[int | None, Memory] = {
            again.duplicate_of: again
            for again in await self._tables.memories.duplicates(elsewhere)
            if not self._is_elsewhere(again)
        }
        return [
            replace(note, branch=again.branch, session_id=again.session_id, at=again.at)
            if (again := places.get(note.id))
            else note
            for note in notes
        ]

    def _files(self, recent: Recent) -> list[str]:
        return from_top(self._git, recent.session, recent.handoff.files)

    def _status(self) -> str:
        git = self._git
        said = [f"On branch {git.branch}." if git.branch else "HEAD is detached."]
        if git.uncommitted:
            edited = {file for each in self._recent.values() for file in self._files(each)}
            files = sorted(git.uncommitted, key=lambda file: file not in edited)
            said.append(f"Not committed: {_some(files)}.")
        elif git.uncommitted is not None:
            said.append("Everything is committed.")
        if git.unpushed:
            said.append(f"Not pushed: {self._count(len(git.unpushed))}.")
        elif git.unpushed is not None:
            said.append("Every commit is pushed.")
        return " ".join(said)

    def _new_commits(self) -> Iterator[Entry]:
        """Those since the last session that changed anything here, whose lines they may outdate."""
        every = list(self._recent.values())
        here = [each for each in every if self.has_work_of(each)] or every
        worked = (r for r in here if r.session.noted_to or r.handoff.proved("files", "commit"))
        last = next(worked, here[0])
        own = self._recent.get(self._scope.own or 0, last)
        since, zone = max(last.handoff.ended_at, own.handoff.ended_at), self._scope.zone
        told = tuple(c.text.partition(" ")[0] for r in here for c in r.handoff.proved("commit"))
        new = [c for c in self._git.commits if c.at > since and not c.id.startswith(told)]
        order = ", newest first" if len(new) > 1 else ""
        heading = Line(f"Since the session of {day(since, zone)}, {self._count(len(new))}{order}:")
        for commit in new[:MOST_COMMITS]:
            who = f"{commit.author}, {day(commit.at, zone)}"
            yield heading, _item(f"{commit.id[:7]} {commit.subject} ({who})")

    def _count(self, commits: int) -> str:
        """Git was asked only for the newest, so all of those may not be all."""
        at_least = "at least " if commits == len(self._git.commits) > MOST_COMMITS else ""
        return f"{at_least}{commits} commit{'' if commits == 1 else 's'}"

    def _awaits_in_vain(self, text: str, files: Sequence[str], session: Session | None) -> bool:
        """Whether the text waits for a commit or a push, and git has none to make."""
        git = self._git
        if session and session.ran_elsewhere:  # It may still wait there.
            return False
        if git.uncommitted is None or not _COMMIT_OR_PUSH.search(text):
            return False
        waiting = any(is_uncommitted(git, file) for file in files) if files else git.uncommitted
        return not waiting and ("push" not in text.lower() or git.unpushed == ())

    def _updated(self, recent: Recent) -> Recent:
        session, handoff, files = recent.session, recent.handoff, self._files(recent)
        remarks = list(moves(self._git, files, handoff.ended_at))
        if self._branches.lacks_edits(recent):
            remarks.insert(0, "on another machine; this checkout lacks those edits")
        moved = _remark(remarks)

        def from_the_top(names: str) -> str:
            """In a list such as "a.py, b.py and 3 more"."""
            now = {f: top for f in handoff.files for top in from_top(self._git, session, [f])}
            return "".join(now.get(name, name) for name in re.split("(, | and )", names))

        def placed(command: Command) -> Command:
            folders = from_top(self._git, session, [command.folder])
            return command._replace(folder=folders[0]) if folders else command

        handoff = replace(
            handoff,
            proofs=tuple(
                p._replace(text=from_the_top(p.text) + moved) if p.kind == "files" else p
                for p in handoff.proofs
            ),
            quotes=tuple(
                q._replace(to_do=False)
                if q.to_do and self._awaits_in_vain(q.text, files, session)
                else q
                for q in handoff.quotes
            ),
            commands=tuple(map(placed, handoff.commands)),
        )
        return recent._replace(handoff=handoff, part=_plain(part_of(self._git, session, files)))

    def _held(self, memory: Memory, sessions: Mapping[int, Session]) -> Memory | None:
        session = sessions.get(memory.session_id or 0)
        paths = from_top(self._git, session, memory.paths.splitlines())
        are_gone = paths and all(self._git.moved.get(path, path) is None for path in paths)
        describes_nothing = memory.kind == "file" and are_gone and not memory.is_persons
        if describes_nothing or self._is_elsewhere(memory):
            return None
        standing = self._branches.standing(memory.branch, memory.session_id)
        if self._git.branches and standing == "merged":  # It need not say where it began.
            memory = replace(memory, branch=None)
        if not (remark := _remark(list(self._remarks(memory, session, paths)))):
            return memory
        room = LONGEST_MEMORY - len(remark)
        text = memory.text if memory.kind == "rule" else one_line(memory.text, room)
        return replace(memory, text=text + remark)

    def _remarks(self, memory: Memory, session: Session | None, paths: list[str]) -> Iterator[str]:
        git, recent = self._git, self._recent.get(memory.session_id or 0)
        named = list(dict.fromkeys([*paths, *_PATH.findall(memory.text)]))
        yield from moves(git, named, memory.at)
        if memory.kind == "open":
            if self._awaits_in_vain(memory.text, paths, session):
                yield "git shows that commit or push as done"
            after = max(recent.handoff.ended_at if recent else 0, memory.at)
            if later := [p for p in named if git.changed.get(p, 0) > after and p not in git.moved]:
                yield f"a later commit changed {_some(later)}"
        standing = self._branches.standing(memory.branch, memory.session_id)
        if memory.kind == "decision" and standing == "unknown":
            yield f"made on {memory.branch}, which is gone"
        part = part_of(git, session, paths or (self._files(recent) if recent else []))
        if part and part not in memory.text and memory.kind != "rule":
            yield f"in {part}"


def _item(text: str) -> Line:
    return Line(f"- {_plain(text)}")


def _some(files: Sequence[str]) -> str:
    more = f" and {len(files) - MOST_FILES} more" if len(files) > MOST_FILES else ""
    return ", ".join(files[:MOST_FILES]) + more


def _remark(remarks: Sequence[str]) -> str:
    return f" [{_plain('; '.join(remarks[:MOST_REMARKS]))}]" if remarks else ""


def _plain(text: str) -> str:
    """What comes from git has not been through capture, and anyone may have written it."""
    return one_line("".join(c if c.isprintable() else " " for c in redact(text)), _LONGEST_LINE)
