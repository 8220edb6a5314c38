"""The command that tells a file's story."""

import os
from pathlib import Path
from typing import Annotated

import typer

from memoryd import git
from memoryd.cli import output
from memoryd.cli.common import Everywhere, Json, Project, call, scope
from memoryd.schemas import operations

commands = typer.Typer()


@commands.command()
def history(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A path, or the end of one.")],
    project: Project = None,
    everywhere: Everywhere = False,
    limit: Annotated[int, typer.Option("--limit", "-n", help="The most changes.")] = 20,
    as_json: Json = False,
) -> None:
    """Tell when agents changed a file, why, and in which commit, newest first."""
    where = scope(project, everywhere)
    names = _in_repository(file)
    reply = call(operations.HISTORY, as_json, project=where, limit=limit, **names)
    if not reply.changes:
        output.note("No session is known to have edited it. `recall --file` finds mentions of it.")
    for position, change in enumerate(reply.changes):
        session = change.session
        place = [session.project, change.path] if everywhere else [change.path]
        parts = (change.edits[-1], output.when(change.at), *place, f"session {session.short_id}")
        gap = "\n" if position else ""
        output.say(gap + " ".join("  ".join(parts).splitlines()), "cyan")
        for name, text in ("Why", change.why), ("Done", change.outcome), ("Commit", change.commit):
            if text:
                output.say(f"{name}: {text}")
    if reply.more:
        output.note("There are older ones: raise --limit.")


def _in_repository(file: str) -> dict[str, object]:
    """The path from the repository's top, as in every clone and worktree, and its earlier ones."""
    from memoryd.git.state import former_names

    if not (file.startswith(("/", "./", "../")) or Path(file).is_file()):
        return {"file": file}
    path = Path(os.path.realpath(Path(file).parent), Path(file).name)
    if not (root := git.find_root(str(path.parent))):
        return {"file": file}
    file = path.relative_to(root).as_posix()
    return {"file": file, "former_names": former_names(root, file)}
