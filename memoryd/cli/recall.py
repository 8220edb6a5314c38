"""Commands that bring things back: recall, context and show."""

import os
import time
from pathlib import Path
from typing import Annotated, get_args

import typer

from memoryd.cli import output
from memoryd.cli.common import (
    Everywhere,
    Json,
    Project,
    call,
    current_project,
    request,
    scope,
)
from memoryd.cli.handoffs import print_session
from memoryd.cli.hits import heading_of, print_hits
from memoryd.client.http import named_daemon
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Kind
from memoryd.schemas.replies import DistillationView, Hit, MemoryView, TurnView
from memoryd.schemas.requests import Recall
from memoryd.text.ids import is_item_id
from memoryd.text.times import local_zone

commands = typer.Typer()

Item = Hit | TurnView | MemoryView | DistillationView
Budget = Annotated[int | None, typer.Option(help="The most tokens, at four characters each.")]
NEIGHBOUR_CHARACTERS = 400


def _check_time(value: str | None) -> str | None:
    """Make a time that cannot be read a usage error. The service is what reads it."""
    if value is not None and isinstance(request(Recall, query="", since=value).since, str):
        from memoryd.text.periods import read_time

        try:
            read_time(value, time.time())
        except InvalidInputError as error:
            raise typer.BadParameter(str(error)) from error
    return value


@commands.command()
def recall(
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="A question, or keywords.")],
    project: Project = None,
    everywhere: Everywhere = False,
    limit: Annotated[int, typer.Option("--limit", "-n", help="The most hits.")] = 10,
    budget: Budget = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(help=f"Only this kind: {', '.join(get_args(Kind))}. May be repeated."),
    ] = None,
    memory_type: Annotated[
        list[str] | None,
        typer.Option("--type", "-t", help="Only memories of this type. May be repeated."),
    ] = None,
    session: Annotated[str | None, typer.Option(help="A session's id, or `latest`.")] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            callback=_check_time,
            help='From then on: ISO 8601 (UTC by default), or words such as "May" or "7 days".',
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            callback=_check_time,
            help="Up to then. A date or a period is included whole.",
        ),
    ] = None,
    file: Annotated[
        str | None, typer.Option(metavar="PATH", help="Only passages that name this file.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Print each signal's part of the score.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Search turns, memories and distillations."""
    reply = call(
        operations.RECALL,
        as_json,
        query=" ".join(query),
        project=scope(project, everywhere),
        limit=limit,
        budget=budget,
        kinds=kind or None,
        types=memory_type or None,
        session=session,
        since=since,
        until=until,
        timezone=local_zone(),
        file=file,
    )
    print_hits(reply.model_dump(mode="json"), everywhere=everywhere, explain=explain)


@commands.command()
def context(
    project: Project = None,
    session: Annotated[str | None, typer.Option(help="A session's id, or `latest`.")] = None,
    budget: Budget = 2500,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="As it stood on that day. ISO 8601.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print what an agent should know as it starts work."""
    from memoryd.git.state import COMMAND_SECONDS, read_state

    where = current_project(project)
    is_unseen = project is None and named_daemon(os.environ)  # That daemon cannot read this disk.
    reply = call(
        operations.CONTEXT,
        as_json,
        project=where,
        repository=read_state(str(Path.cwd()), COMMAND_SECONDS) if is_unseen else None,
        session=session,
        budget=budget,
        as_of=as_of,
        timezone=local_zone(),
    )
    if reply.text:
        output.say(reply.text.rstrip())
    else:
        output.note("Nothing is known of this project. `memoryd projects` lists those that exist.")


@commands.command()
def show(
    item_id: Annotated[
        str, typer.Argument(metavar="ID", help="An item, such as m12, or a session.")
    ],
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Print an item with its sources or neighbours, or a session with its handoff."""
    if not is_item_id(item_id):
        where = current_project(project) if project or item_id == "latest" else None
        print_session(call(operations.SESSION, as_json, session=item_id, project=where))
        return
    reply = call(operations.SHOW, as_json, id=item_id, revive=False)
    for turn in reply.before:
        print_briefly(turn)
        output.say()
    output.say(heading(reply.item), "cyan")
    output.say(", ".join(_details(reply.item)), "dim")
    if isinstance(reply.item, DistillationView):
        for line in reply.item.lines:
            output.say(f"{' '.join(line.turns)} {line.kind}: {line.text}")
    else:
        output.say(reply.item.text.rstrip())
    if reply.sources:
        output.say("\nSources:")
    for other in (*reply.after, *reply.sources):
        output.say()
        print_briefly(other)


def heading(item: Item) -> str:
    return heading_of(item.id, item.at, item.project, item.label)


def print_briefly(item: Item) -> None:
    text = item.text.rstrip()
    if len(text) > NEIGHBOUR_CHARACTERS:
        text = f"{text[:NEIGHBOUR_CHARACTERS]}… (`memoryd show {item.id}` has the rest)"
    output.say(f"{heading(item)}\n{text}", "dim")


def _details(item: TurnView | MemoryView | DistillationView) -> list[str]:
    details: dict[str, object] = {"session": item.session}
    match item:
        case TurnView():
            details |= {"agent": item.agent, "speaker": item.speaker}
        case MemoryView():
            details |= {
                "state": item.state,
                "marked": "wrong" if item.doubted else "pinned" if item.pinned else None,
                "source": item.source,
                "importance": f"{item.importance:.2f}",
                "uses": item.uses,
                "duplicate of": item.duplicate_of,
                "superseded by": item.superseded_by,
                "may conflict with": " ".join(item.conflicts_with) or None,
            }
        case DistillationView():
            details |= {
                "generation": item.generation,
                "turns": f"{item.first_turn} to {item.last_turn}",
                "state": "archived" if item.archived else None,
            }
    return [f"{name} {value}" for name, value in details.items() if value is not None]
