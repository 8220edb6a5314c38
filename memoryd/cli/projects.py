"""Commands for how things are filed: projects and sessions."""

import sys
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Everywhere, Json, Project, call, scope
from memoryd.schemas import operations
from memoryd.text.times import local_zone

commands = typer.Typer()
projects = typer.Typer()
commands.add_typer(projects, name="projects")

Name = Annotated[str, typer.Argument(metavar="PROJECT", help="A project's name.")]


@projects.callback(invoke_without_command=True)
def _projects(context: typer.Context, as_json: Json = False) -> None:
    """List, rename or merge projects."""
    if context.invoked_subcommand is None:
        list_projects(as_json)
    elif as_json:
        context.default_map = {context.invoked_subcommand: {"as_json": True}}


@projects.command("list")
def list_projects(as_json: Json = False) -> None:
    """List the projects."""
    from memoryd.capture.projects import likely_merges, merge_command
    from memoryd.store.project_keys import doubts_among

    found = call(operations.PROJECTS, as_json).projects
    output.table(
        ("project", "sessions", "turns", "memories", "last active"),
        [(each.name, each.sessions, each.turns, each.memories, each.last_at) for each in found],
    )
    keys = {each.name: each.keys for each in found}
    for name, into in likely_merges(keys).items():
        merge = merge_command(name, into)
        output.note(f"{name} may have been a worktree of {into}. If so, run `{merge}`.")
    for name, into, reason in doubts_among(keys):
        merge = merge_command(name, into)
        output.note(f"{name} may be {into}, which {reason}. If so, run `{merge}`.")


@projects.command()
def rename(
    project: Name,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its new name.")],
    as_json: Json = False,
) -> None:
    """Give a project another name."""
    renamed = call(operations.RENAME_PROJECT, as_json, project=project, name=name)
    output.say(f"Renamed {project} to {renamed.name}.")


@projects.command()
def merge(
    project: Annotated[
        str, typer.Argument(metavar="PROJECT", help="A project's name, or `.` for this folder's.")
    ],
    into: Annotated[str, typer.Argument(metavar="INTO", help="The project that remains.")],
    as_json: Json = False,
) -> None:
    """Move everything in one project into another."""
    here = project == "."
    which = scope(None, everywhere=False) if here else project
    merged = call(operations.MERGE_PROJECTS, as_json, project=which, into=into)
    output.say(f"Merged {'this folder' if here else project} into {merged.name}.")


@commands.command()
def sessions(
    query: Annotated[
        list[str] | None,
        typer.Argument(metavar="[QUERY]", help="What they were about, or when they were."),
    ] = None,
    project: Project = None,
    everywhere: Everywhere = False,
    limit: Annotated[int, typer.Option("--limit", "-n", help="The most sessions.")] = 50,
    as_json: Json = False,
) -> None:
    """List sessions, newest first, or those that best match a query."""
    reply = call(
        operations.SESSIONS,
        as_json,
        project=scope(project, everywhere),
        limit=limit,
        query=" ".join(query or ()),
        timezone=local_zone(),
    )
    shorten = output.is_terminal(sys.stdout)  # A script may need the agent's own id.
    output.table(
        ("session", "project", "agent", "last active", "turns", "title"),
        [
            (s.short_id if shorten else s.id, s.project, s.agent, s.last_at, s.turns, s.title)
            for s in reply.sessions
        ],
    )
    if not reply.sessions and not everywhere:
        output.note(
            f"This project has no {'such ' if query else ''}sessions. --all tries every project."
        )
