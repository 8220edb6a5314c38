"""The `forget` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Json, call
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.replies import Forgotten
from memoryd.schemas.requests import Remember

commands = typer.Typer()


@commands.command()
def forget(
    item_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="An id such as t12, m3 or d7.")
    ] = None,
    session: Annotated[str | None, typer.Option(help="A session, with its subagents'.")] = None,
    project: Annotated[
        str | None,
        typer.Option("--project", "-p", help="A whole project, or where to look for the others."),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A transcript, a folder of them, or a rules file."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Delete an item, a session, a project or an import for good, with what was made from it."""
    target: dict[str, object] = {"id": item_id, "session": session, "project": project}
    if file is not None:
        target |= _from_file(file, project)
    if not (yes or dry_run):
        if not (output.is_terminal(sys.stdin) and output.is_terminal(sys.stdout)):
            raise typer.BadParameter("there is no terminal to ask on, so add --yes")
        _report(call(operations.FORGET, False, dry_run=True, **target))
        typer.confirm("Forget this for good?", abort=True)
    _report(call(operations.FORGET, as_json, dry_run=dry_run, **target))


def _from_file(file: str, project: str | None) -> dict[str, object]:
    """What to forget for a file. A rules file is read again, since its ids hash its text."""
    from memoryd.capture.memory_files import is_markdown, read_markdown

    if not file:  # An unset shell variable must not stand for the current folder.
        raise typer.BadParameter("--file is empty")
    path = Path(file).absolute()
    if not is_markdown(path):
        return {"file": str(path)}
    items = list(read_markdown(path, load_settings(Home.locate()).limits, project, named=True))
    memories = [item for item in items if isinstance(item, Remember)]
    if not memories:
        raise InvalidInputError(f"{file} is missing or holds no rules, so none can be matched")
    if len({memory.project for memory in memories}) > 1:
        raise InvalidInputError(f"{file} has memories of several projects: add --project")
    return {"project": memories[0].project, "source_ids": [m.source_id for m in memories]}


def _report(reply: Forgotten) -> None:
    counts = (
        (reply.sessions, "session", None),
        (reply.turns, "turn", None),
        (reply.memories, "memory", "memories"),
        (reply.distillations, "distillation", None),
    )
    what = ", ".join(output.count(*count) for count in counts if count[0])
    if len(reply.ids) == reply.turns + reply.memories + reply.distillations:
        what += f" ({', '.join(reply.ids)})"
    if reply.excerpt:
        output.say(reply.excerpt, "dim")
    output.say(f"{'Would forget' if reply.dry_run else 'Forgot'} {what}.")
    if reply.promoted:
        kept = output.count(reply.promoted, "memory", "memories")
        output.say(f"Kept, as also said elsewhere: {kept}.")
    if reply.sources:
        output.say(f"The turns that it came from stay: {', '.join(reply.sources)}.", "yellow")
    if reply.backups:
        output.say("\n  ".join(["These backups still hold it:", *reply.backups]), "yellow")
    if reply.warning:
        output.say(reply.warning, "yellow")
