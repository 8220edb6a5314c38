"""Finding this store's project for another's, and following its renames and merges."""

from memoryd.schemas.parcels import ProjectRecord
from memoryd.schemas.records import GLOBAL_PROJECT, Project
from memoryd.schemas.requests import ProjectIdentity
from memoryd.store.project_keys import of_kind
from memoryd.store.tables import Tables
from memoryd.store.tables.projects import GLOBAL_ID

_AFTER_THE_REMOTE = ("git:", "path:", "checkout:", "history:")


async def merge_project(tables: Tables, record: ProjectRecord) -> None:
    projects, identities = tables.projects, tables.identities
    absorbed = [each for each in await identities.projects(record.absorbed) if each != GLOBAL_ID]
    known = await identities.projects(record.identities)
    project = (
        (await projects.get(known[0]) if known else await _recognised(tables, record))
        or (await projects.get(absorbed[0]) if absorbed else None)
        or await projects.add(record.name)
    )
    for other in absorbed:
        if other != project.id:
            await projects.merge(await projects.get(other), project)
    await identities.add_to_project(project.id, record.identities)
    await identities.add_to_project(project.id, record.absorbed, absorbed=True)
    was_renamed = f"name:{project.name}" in record.keys and project.id != GLOBAL_ID
    if was_renamed and not await projects.named(record.name):
        await projects.rename(project, record.name)
    await projects.add_free_keys(project, record.keys)


async def _recognised(tables: Tables, record: ProjectRecord) -> Project | None:
    """By the signs that find a folder's project, though two machines may reuse one path."""
    places = [key for kind in _AFTER_THE_REMOTE for key in record.keys if key.startswith(kind)]
    remotes = [[key] for key in record.keys if key.startswith("remote:")]
    if record.name == GLOBAL_PROJECT or not (places or remotes):
        return await tables.projects.find(record.name)
    for remote in remotes or [[]]:
        folder = ProjectIdentity.model_construct(name=record.name, keys=(*remote, *places))
        if project := await tables.projects.find(folder):
            keys = await tables.projects.keys_of(project.id)
            ours, theirs = of_kind(keys, "history"), of_kind(record.keys, "history")
            if not (ours and theirs) or ours & theirs or set(remote) & set(keys):
                return project
    return None
