"""Commands that go through memories and put them right: memories, edit, unmerge and resolve."""

from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.calls import Everywhere, ItemId, Json, Project, call, scope
from memoryd.schemas import operations
from memoryd.schemas.requests import MemoryFilter
from memoryd.text.quoting import one_line

commands = typer.Typer()


@commands.command()
def memories(
    view: Annotated[MemoryFilter, typer.Argument(metavar="[VIEW]", help="Which of them.")] = "all",
    project: Project = None,
    everywhere: Everywhere = False,
    limit: Annotated[int, typer.Option("--limit", "-n", help="The most to list.")] = 50,
    before: Annotated[str | None, typer.Option(metavar="ID", help="Go on from this one.")] = None,
    as_json: Json = False,
) -> None:
    """List memories, newest first."""
    asked = {"view": view, "limit": limit, "before": before}
    reply = call(operations.MEMORIES, as_json, project=scope(project, everywhere), **asked)
    output.table(
        ("id", "when", "type", "state", "see", "text"),
        [
            (
                m.id,
                m.at,
                m.label,
                m.state,
                m.duplicate_of or " ".join(m.conflicts_with) or None,
                one_line(m.text, 200),
            )
            for m in reply.memories
        ],
    )
    if reply.next:
        output.note(f"There are more: add --before {reply.next}")


@commands.command()
def edit(
    item_id: ItemId,
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="What it should say.")],
    as_json: Json = False,
) -> None:
    """Reword a memory. The old wording stays on record, as superseded."""
    reply = call(operations.EDIT, as_json, id=item_id, text=" ".join(text), source="cli")
    output.say(f"Replaced {item_id} by {reply.duplicate_of or reply.id}.")


@commands.command()
def unmerge(item_id: ItemId, as_json: Json = False) -> None:
    """Make a duplicate a memory of its own again."""
    output.say(f"{call(operations.UNMERGE, as_json, id=item_id).id} is a memory of its own.")


@commands.command()
def resolve(
    item_id: Annotated[str, typer.Argument(metavar="ID", help="The memory that is right.")],
    other: Annotated[str, typer.Argument(metavar="OTHER", help="The one that it supersedes.")],
    keep_both: Annotated[bool, typer.Option("--keep-both", help="They do not conflict.")] = False,
    as_json: Json = False,
) -> None:
    """Settle a conflict between two memories."""
    kept = call(operations.RESOLVE, as_json, id=item_id, other=other, keep_both=keep_both)
    output.say(
        f"{kept.id} and {other} both stand." if keep_both else f"{kept.id} supersedes {other}."
    )
