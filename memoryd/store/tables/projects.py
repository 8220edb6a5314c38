"""Projects, and how one is recognised by its name or by where it lives."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

from memoryd.schemas.records import DAY, GLOBAL_PROJECT, Project
from memoryd.schemas.replies import Counts
from memoryd.schemas.requests import ProjectIdentity, ProjectRef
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
        return await self._by_keys(ref.keys) or await self._without_folder(ref.name)

    async def named(self, name: str) -> Project | None:
        """The project that has, or once had, exactly this name."""
        found = await self._records(Project, "projects.named", name=name, alias=_alias(name))
        return found[0] if found else None

    async def ensure(self, ref: ProjectRef) -> Project:
        """Find the project or add it, and note any new place where it lives."""
        project = await self.find(ref)
        if project is None:
            name = ref if isinstance(ref, str) else await self._free_name(ref.name)
            [project] = await self._records(Project, "projects.add", name=name)
        if isinstance(ref, ProjectIdentity):
            await self._add_keys(project, list(ref.keys))
        return project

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
        keys = await self._column("key", "projects.keys", id=project.id)
        for table in ("sessions", "memories", "memory_keys", "passages"):
            await self._db.run(f"projects.move_{table}", id=project.id, into=into.id)
        await self._db.run("projects.drop_keys", id=project.id)
        await self._db.run("projects.drop", id=project.id)
        await self._add_keys(into, [*keys, _alias(project.name)])

    async def summaries(self) -> list[ProjectSummary]:
        return await self._records(ProjectSummary, "projects.summaries")

    async def keys(self) -> dict[int, list[str]]:
        keys = defaultdict(list)
        for row in await self._db.run("projects.all_keys"):
            keys[row["project_id"]].append(row["key"])
        return keys

    async def growth(self, projects: tuple[int, ...] | None) -> list[tuple[float, int, int]]:
        """The start of each day on which anything happened, with its turns and memories."""
        rows = await self._db.run("projects.growth", **in_projects(projects))
        return [(row["day_number"] * DAY, row["turns"], row["memories"]) for row in rows]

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
        for strength, key in enumerate(keys):
            # A folder can be reused for another repository: a stronger key that differs says so.
            stronger = tuple(other.partition(":")[0] + ":" for other in keys[:strength])
            for project, its_keys in known.items():
                if key in its_keys and not any(k.startswith(stronger) for k in its_keys):
                    return project
        return None

    async def _without_folder(self, name: str) -> Project | None:
        """The project of this name, if it has no folder yet: the first such folder claims it."""
        project = await self.find(name)
        if project is None or project.name == GLOBAL_PROJECT:
            return None
        keys = await self._column("key", "projects.keys", id=project.id)
        return project if all(key.startswith(_alias("")) for key in keys) else None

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
