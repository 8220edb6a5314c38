"""The command that deletes."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Json, call, request
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.replies import Forgotten
from memoryd.schemas.requests import Forget, Remember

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
    text: Annotated[
        str | None,
        typer.Option(
            metavar="STRING", help="A string, everywhere and from now on. `-` reads standard input."
        ),
    ] = None,
    scrub_backups: Annotated[
        bool,
        typer.Option(
            "--scrub-backups", help="Wait until no backup holds anything that was forgotten."
        ),
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Delete an item, a string, a session, a project or an import, with what was made from it."""
    target: dict[str, object] = {"id": item_id, "session": session, "project": project}
    target |= {"text": _read_text() if text == "-" else text}
    target |= {"scrub_backups": scrub_backups}
    if file is not None:
        target |= _from_file(file, project)
    request(Forget, **target)  # A mistake is named before `--yes` is asked for.
    asks = not (yes or dry_run)
    if asks:
        if not output.can_ask():
            raise typer.BadParameter("there is no terminal to ask on, so add --yes")
        rehearsal = call(operations.FORGET, False, dry_run=True, **target)
        _report(rehearsal, listing=True)
        later = ", and keep it out of all that is stored later" if text else ""
        typer.confirm(f"Forget this for good{later}?", abort=True)
    reply = call(operations.FORGET, as_json, dry_run=dry_run, **target)
    _report(reply, listing=not asks)


def _read_text() -> str:
    """So that the string need not go into the shell's history."""
    if output.is_terminal(sys.stdin):
        return str(typer.prompt("The string to forget", hide_input=True))
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip()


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


def _report(reply: Forgotten, *, listing: bool) -> None:
    if reply.excerpt:
        output.say(reply.excerpt, "dim")
    for holder in reply.holders if listing else []:
        output.say(f"{holder.id}  {holder.project}  {holder.excerpt}", "dim")
    output.say(_summary(reply))
    if reply.promoted:
        kept = output.count(reply.promoted, "memory", "memories")
        output.say(f"Kept, as also said elsewhere: {kept}.")
    left = {
        "What it replaced is current again": reply.restored,
        "The turns that it came from stay": reply.sources,
        "The same text is also in": [each for each in reply.also_in if each not in reply.sources],
    }
    for what, ids in left.items():
        if ids:
            output.say(f"{what}: {', '.join(ids)}.", "yellow")
    if reply.also_in:
        output.say("`memoryd forget --text STRING` removes a string everywhere.")
    _report_copies(reply)


def _report_copies(reply: Forgotten) -> None:
    if reply.scrubbed:
        output.say("\n  ".join(["These backups were rewritten:", *reply.scrubbed]))
    if reply.backups:
        fate = "would be rewritten without it" if reply.dry_run else "still hold it"
        output.say("\n  ".join([f"These backups {fate}:", *reply.backups]), "yellow")
    if reply.travels:
        output.say(
            "At the next sync it also goes from the folder, and then from your other machines.",
            "yellow",
        )
    if reply.warning:
        output.say(reply.warning, "yellow")


def _summary(reply: Forgotten) -> str:
    counts = (
        (reply.sessions, "session", None),
        (reply.turns, "turn", None),
        (reply.memories, "memory", "memories"),
        (reply.distillations, "distillation", None),
    )
    parts = [output.count(*count) for count in counts if count[0]]
    if parts and len(reply.ids) == reply.turns + reply.memories + reply.distillations:
        parts[-1] += f" ({', '.join(reply.ids)})"
    if reply.masked:
        parts.insert(0, f"the string in {output.count(reply.masked, 'turn')}")
    if not parts:
        return "The store holds none of it."
    return f"{'Would forget' if reply.dry_run else 'Forgot'} {', '.join(parts)}."
