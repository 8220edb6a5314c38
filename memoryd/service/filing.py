"""Keeping work filed under the right project while repositories move and sessions wander."""

from memoryd.capture.folders import place_of
from memoryd.capture.projects import may_be, merge_command
from memoryd.schemas.records import GLOBAL_PROJECT, Session
from memoryd.schemas.requests import ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.lookup import without_secrets
from memoryd.service.runtime import Runtime
from memoryd.store.project_keys import of_kind, plain_folder
from memoryd.store.tables import Tables

# Whoever has been told so often, and has not merged, means the projects to stay apart.
DOUBTED_SESSIONS = 5
MOST_DOUBTS = 2


async def refile(grant: Grant, tables: Tables, session: Session, ref: ProjectRef) -> Session:
    """Move a session that began in a plain folder to the repository below it that `ref` names."""
    if grant.limited or isinstance(ref, str) or not (session.folder and of_kind(ref.keys, "git")):
        return session
    above = place_of(session.folder).as_posix().rstrip("/")
    if not any(path.startswith(f"{above}/") for path in of_kind(ref.keys, "path")):
        return session
    if not plain_folder(await tables.projects.keys_of(session.project_id)):
        return session
    repository = await tables.projects.ensure(without_secrets(ref))
    parents = await tables.sessions.known_as(0, session.agent, session.parent or session.name)
    for member in await tables.sessions.family(next(iter(parents), session), [session.project_id]):
        if member.project_id == session.project_id:
            await tables.projects.move_session(member, repository)
    return (await tables.sessions.get([session.id]))[0]


async def learn_keys(runtime: Runtime, grant: Grant, ref: ProjectRef) -> None:
    """Note where a known project now lives, so that it is still found after the next change."""
    if grant.limited or isinstance(ref := without_secrets(ref), str):
        return
    projects = runtime.store.read.projects
    if (project := await projects.find(ref)) and {*ref.keys} - {
        *await projects.keys_of(project.id)
    }:
        async with runtime.store.write() as tables:
            await tables.projects.ensure(ref)


async def doubts(grant: Grant, tables: Tables, ref: ProjectRef) -> list[str]:
    """A sentence for each project that may be the same as a folder's, with the way to join them."""
    if grant.limited or isinstance(ref := without_secrets(ref), str):
        return []
    own = await tables.projects.find(ref)
    if own:
        sessions = await tables.sessions.newest([own.id], DOUBTED_SESSIONS, top_level=True)
        if len(sessions) == DOUBTED_SESSIONS:
            return []
    keys = await tables.projects.keys()
    found = [
        f"This may be the same project as {other.name}, which {reason}. Its memory is not given"
        f" here. If the user says that they are one, `{merge_command('.', other.name)}` joins them."
        for other in await tables.projects.in_use()
        if other != own
        and other.name != GLOBAL_PROJECT
        and (reason := may_be(ref.keys, other.name, keys[other.id]))
    ]
    return found[:MOST_DOUBTS]
