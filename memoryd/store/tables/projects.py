"""Projects, and how one is recognised by its name or by where it lives."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from memoryd.schemas.records import GLOBAL_PROJECT, Project, Session
from memoryd.schemas.replies import Counts
from memoryd.schemas.requests import ProjectIdentity, ProjectRef
from memoryd.store.project_keys import of_kind, recognise
from memoryd.store.sql import Table, as_record, in_projects

GLOBAL_ID = 1


@dataclass(frozen=True)
class ProjectSummary:
    id: int
    name: str
    sessions: int
    turns: int
    memories: int
    last_at: float | None


class Projects(Table):
    async def get(self, project_id: int) -> Project:
        [project] = await self._records(Project, "projects.get", id=project_id)
        return project

    async def find(self, ref: ProjectRef) -> Project | None:
        if isinstance(ref, str):
            return await self.named(ref) or await self._in_other_capitals(ref)
        return await self._by_keys(ref.keys) or await self._claimed_by(ref)

    async def named(self, name: str) -> Project | None:
        """The project that has, or once had, exactly this name."""
        found = await self._records(Project, "projects.named", name=name, alias=_alias(name))
        return found[0] if found else None

    async def ensure(self, ref: ProjectRef) -> Project:
        """Find the project or add it, and note any new place where it lives."""
        project = await self.find(ref)
        if project is None:
            project = await self.add(ref if isinstance(ref, str) else ref.name)
        if isinstance(ref, ProjectIdentity):
            await self._add_keys(project, list(ref.keys))
        return project

    async def add(self, name: str) -> Project:
        """If the name is taken, it gets a number."""
        [project] = await self._records(Project, "projects.add", name=await self._free_name(name))
        return project

    async def add_free_keys(self, project: Project, keys: Sequence[str]) -> None:
        """Add those that would not draw another project's work to this one."""
        rows = await self._db.run("projects.sharing_keys", keys=keys)
        taken = {row["key"] for row in rows if not row["key"].startswith("history:")}
        names = {_alias(name) for name in of_kind(keys, "name") if await self.named(name)}
        await self._add_keys(project, [key for key in keys if key not in taken | names])

    async def rename(self, project: Project, name: str) -> None:
        """The old name stays as an alias, so that clients which still use it are not split off."""
        await self._db.run("projects.drop_key", key=_alias(name))
        await self._db.run("projects.rename", id=project.id, name=name)
        await self._add_keys(project, [_alias(project.name)])

    async def move_passages(
        self, project: Project, into: Project, after: int, limit: int
    ) -> int | None:
        """Move the next passages ahead of a merge. Returns the last one's id, if there were any."""
        moved = await self._column(
            "id", "projects.move_next_passages", id=project.id, into=into.id, after=after, n=limit
        )
        return max(moved, default=None)

    async def merge(self, project: Project, into: Project) -> None:
        keys = await self.keys_of(project.id)
        for table in ("sessions", "memories", "memory_keys", "passages"):
            await self._db.run(f"projects.move_{table}", id=project.id, into=into.id)
        await self._db.run("identities.absorb", id=project.id, into=into.id)
        await self._db.run("projects.drop_keys", id=project.id)
        await self._db.run("projects.drop", id=project.id)
        await self._add_keys(into, [*keys, _alias(project.name)])

    async def move_session(self, session: Session, into: Project) -> None:
        """Move a session with what was drawn from it."""
        ids = {"id": session.id, "project_id": session.project_id, "into": into.id}
        for part in ("", "_memories", "_memory_keys", "_passages"):
            await self._db.run(f"projects.move_session{part}", **ids)

    async def worked_on_from(self, folder: str) -> list[int]:
        """The repositories below a folder that have sessions which began in it."""
        below = f"path:{folder.rstrip('/')}/"
        return await self._column(
            "id", "projects.worked_on_from", folder=folder, below=below, length=len(below)
        )

    async def in_use(self) -> list[Project]:
        """The projects that hold anything, newest first."""
        return await self._records(Project, "projects.in_use")

    async def keys_of(self, project_id: int) -> list[str]:
        return await self._column("key", "projects.keys", id=project_id)

    async def without_folder(self, name: str) -> Project | None:
        """The project of this name, if it has no folder yet."""
        project = await self.find(name)
        if project is None or project.name == GLOBAL_PROJECT:
            return None
        keys = await self.keys_of(project.id)
        return project if all(key.startswith(_alias("")) for key in keys) else None

    async def summaries(self) -> list[ProjectSummary]:
        return await self._records(ProjectSummary, "projects.summaries")

    async def keys(self) -> dict[int, list[str]]:
        keys = defaultdict(list)
        for row in await self._db.run("projects.all_keys"):
            keys[row["project_id"]].append(row["key"])
        return keys

    async def growth(self, projects: tuple[int, ...] | None) -> list[tuple[float, float, int, int]]:
        """For each day on which anything happened: its first and last time, turns and memories."""
        rows = await self._db.run("projects.growth", **in_projects(projects))
        return [(row["first_at"], row["last_at"], row["turns"], row["memories"]) for row in rows]

    async def counts(self) -> Counts:
        [row] = await self._db.run("projects.counts")
        return Counts(**{name: row[name] for name in Counts.model_fields})

    async def counts_in(self, projects: tuple[int, ...]) -> Counts:
        [row] = await self._db.run("projects.counts_in", projects=projects)
        return Counts(**{name: row[name] for name in Counts.model_fields})

    async def _in_other_capitals(self, name: str) -> Project | None:
        """The one project whose name differs only in case. SQL would fold only ASCII."""
        rows = await self._db.run("projects.names")
        wanted = _alias(name).casefold()
        found = {as_record(Project, row) for row in rows if row["key"].casefold() == wanted}
        return found.pop() if len(found) == 1 else None

    async def _by_keys(self, keys: tuple[str, ...]) -> Project | None:
        known: dict[Project, set[str]] = defaultdict(set)
        for row in await self._db.run("projects.sharing_keys", keys=keys):
            known[as_record(Project, row)].add(row["key"])
        return recognise(keys, known)

    async def _claimed_by(self, folder: ProjectIdentity) -> Project | None:
        """The project that has only the folder's name, unless its sessions all ran elsewhere."""
        if (project := await self.without_folder(folder.name)) is None:
            return None
        ran_in = await self._column("folder", "projects.session_folders", id=project.id)
        here = tuple(f"{path}/" for path in of_kind(folder.keys, "path"))
        return project if not ran_in or any(f"{f}/".startswith(here) for f in ran_in) else None

    async def _free_name(self, name: str) -> str:
        suffixes = count(2)
        free = name
        while await self.named(free):
            free = f"{name}-{next(suffixes)}"
        return free

    async def _add_keys(self, project: Project, keys: list[str]) -> None:
        await self._db.run_many("projects.add_key", [{"key": k, "id": project.id} for k in keys])


def _alias(name: str) -> str:
    return f"name:{name}"
