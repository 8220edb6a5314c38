"""Commands for memories: storing, listing, rating and correcting them."""

import json
import sys
from typing import Annotated, Literal

import typer

from memoryd.cli import output
from memoryd.cli.common import Everywhere, ItemId, Json, Project, call, current_project, scope
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError, LimitError
from memoryd.schemas.records import MemoryType, ReflectionKind
from memoryd.schemas.replies import Remembered
from memoryd.schemas.requests import MemoryFilter
from memoryd.text.marks import user_word
from memoryd.text.quoting import one_line

commands = typer.Typer()


@commands.command()
def remember(
    text: Annotated[
        list[str], typer.Argument(metavar="TEXT", help="What to keep. `-` reads standard input.")
    ],
    project: Project = None,
    memory_type: Annotated[
        MemoryType | None, typer.Option("--type", "-t", help="By default, a fact.")
    ] = None,
    reflection_kind: Annotated[
        ReflectionKind | None, typer.Option(help="Makes it a reflection of this kind.")
    ] = None,
    importance: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it was so. ISO 8601, UTC by default.")
    ] = None,
    replaces: Annotated[
        str | None, typer.Option(metavar="ID", help="A memory that this one supersedes.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Store a memory, and say what became of it."""
    reply = call(
        operations.REMEMBER,
        as_json,
        text=_read_stdin() if text == ["-"] else " ".join(text),
        project=current_project(project),
        type=memory_type,
        source="cli",
        reflection_kind=reflection_kind,
        importance=importance,
        at=at,
        replaces=replaces,
    )
    output.say(_outcome(reply), "green")
    if reply.conflicts_with:
        output.say(
            f"It may conflict with {', '.join(reply.conflicts_with)}. All are kept.", "yellow"
        )


@commands.command()
def pin(
    item_id: ItemId,
    undo: Annotated[bool, typer.Option("--undo", help="Let it decay again.")] = False,
    as_json: Json = False,
) -> None:
    """Keep a memory active, however long it goes unused."""
    memory = call(operations.PIN, as_json, id=item_id, pinned=not undo)
    output.say(f"{'Unpinned' if undo else 'Pinned'} {memory.id}. It is {memory.state}.")


@commands.command()
def hide(
    item_id: ItemId,
    undo: Annotated[bool, typer.Option("--undo", help="Bring it back.")] = False,
    as_json: Json = False,
) -> None:
    """Keep a memory out of recall and context, without deleting it."""
    memory = call(operations.HIDE, as_json, id=item_id, hidden=not undo)
    output.say(f"{memory.id} is {memory.state}.")


@commands.command()
def feedback(
    item_id: ItemId,
    verdict: Annotated[Literal["helpful", "wrong"], typer.Argument(metavar="helpful|wrong")],
    as_json: Json = False,
) -> None:
    """Say that an item helped, or that a memory or turn is wrong.

    What is wrong is no longer volunteered, and recall marks such a memory. `helpful` undoes that.
    """
    item = call(operations.FEEDBACK, as_json, id=item_id, verdict=verdict).item
    output.say(f"Marked {item.id} as {verdict}.")


def _outcome(reply: Remembered) -> str:
    match reply.outcome:
        case "stored":
            return f"Stored as {reply.id}."
        case "duplicate":
            alike = "" if reply.similarity is None else f" (similarity {reply.similarity:.3f})"
            return f"Already known: {reply.id} is a duplicate of {reply.duplicate_of}{alike}."
        case "queued":
            return f"Stored as {reply.id}, and queued for the duplicate check."


def _read_stdin() -> str:
    limit = load_settings(Home.locate()).limits.memory_bytes
    most = 4 * (limit + 1)  # No encoding takes more for a memory within the limit.
    data = sys.stdin.buffer.read(most + 1)
    if len(data) > most:
        raise LimitError("the memory's size in bytes", "memory_bytes", limit)
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").strip()
    except UnicodeDecodeError as error:
        raise InvalidInputError("standard input is not UTF-8 or UTF-16 text") from error


@commands.command()
def memories(
    view: Annotated[MemoryFilter, typer.Argument(metavar="[VIEW]", help="Which of them.")] = "all",
    project: Project = None,
    everywhere: Everywhere = False,
    memory_type: Annotated[
        list[str] | None,
        typer.Option("--type", "-t", help="Only memories of this type. May be repeated."),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", help="The most to list.")] = 50,
    before: Annotated[str | None, typer.Option(metavar="ID", help="Go on from this one.")] = None,
    as_json: Json = False,
) -> None:
    """List memories, newest first."""
    asked = {"view": view, "limit": limit, "before": before, "types": memory_type or None}
    reply = call(operations.MEMORIES, as_json, project=scope(project, everywhere), **asked)
    output.table(
        ("id", "when", "type", "state", "see", "text"),
        [
            (
                m.id,
                m.at,
                user_word(m.label),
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
