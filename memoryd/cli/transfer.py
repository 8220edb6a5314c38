"""Commands that move data in and out: import, export and migrate."""

import asyncio
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from memoryd.cli import output
from memoryd.cli.common import local_home, open_connection, request
from memoryd.cli.output import count
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.cpu import lower_priority
from memoryd.daemon.fleet import live_nodes
from memoryd.schemas import operations
from memoryd.schemas.errors import NotFoundError
from memoryd.schemas.requests import ListSessions

if TYPE_CHECKING:
    from memoryd.capture.importer import ImportReport

commands = typer.Typer()


@commands.command("import")
def import_(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            readable=False,  # The report names what cannot be read, and the rest goes in.
            help="Files or folders. By default, the agents' usual folders.",
        ),
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(
            "--project", "-p", help="File it all here. By default, where each session ran."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and store nothing.")] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Let an export forget here what it had forgotten.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Import transcripts, rules files or an export. Importing again adds only what is new.

    Each unreadable file or line is named, and the rest goes in. It fails if that leaves nothing.
    """
    from memoryd.capture.finding import find_files
    from memoryd.capture.formats import notes, rules

    lower_priority()
    request(ListSessions, project=project)  # A bad name is refused once, not for every turn.
    also = (*rules.NAMES, *notes.PATTERNS) if paths else notes.PATTERNS
    files = find_files(paths or _usual_folders(), also)
    report, to_daemon = asyncio.run(_import(files, paths or [], project, dry_run, yes))
    if as_json:
        output.say_json(report)
    else:
        _print_report(report, dry_run)
        if (report.stored or report.memories) and not dry_run:
            rest = "The daemon does the rest, and `memoryd status` tells the time left."
            alone = "`memoryd wait` encodes and distils them."
            output.note(f"Keywords find them now. {rest if to_daemon else alone}")
    if report.unreadable and not (report.stored or report.memories or report.known):
        raise typer.Exit(1)


@commands.command()
def export(
    form: Annotated[
        Literal["jsonl", "markdown"], typer.Option("--format", help="Both import back.")
    ] = "jsonl",
    project: Annotated[
        str | None, typer.Option("--project", "-p", help="For Markdown: only this project.")
    ] = None,
) -> None:
    """Print everything that is stored as JSON lines, or the standing memories as Markdown."""
    if form == "jsonl" and project is not None:
        raise typer.BadParameter("--project needs --format markdown")
    asyncio.run(_export_markdown(project) if form == "markdown" else _export())


@commands.command()
def migrate(
    to: Annotated[
        str,
        typer.Option(
            metavar="URL", help="An empty store: `postgresql://…` or `sqlite:///ABSOLUTE/PATH`."
        ),
    ],
) -> None:
    """Copy the store into another, and check the copy. Stop every daemon first.

    The store stays as it is. If the copy is interrupted, run this again to resume it.
    """
    from memoryd.config.log import configure_command_logging
    from memoryd.service.transfer.migrate import migrate_store

    configure_command_logging()
    home = local_home("store")
    settings = load_settings(home)
    with output.progress() as bar:
        task = bar.add_task("Copying", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        target, counts = asyncio.run(migrate_store(home, settings, to, live_nodes, show))
    output.say(
        f"Copied {count(counts['turn'], 'turn')}, {count(counts['memory'], 'memory', 'memories')},"
        f" {count(counts['distillation'], 'distillation')} and {count(counts['token'], 'token')}"
        f" to {target}. Counts and checksums agree."
    )
    output.say("Vectors are made again once a daemon runs; keywords find everything meanwhile.")
    output.say(
        f"To use it, set `store.url` in {home.config_file}, or MEMORYD_STORE__URL, to that URL."
    )


def _usual_folders() -> list[Path]:
    from memoryd.capture.formats import usual_places

    usual = usual_places(os.environ)
    present = {place: agent for agent in usual for place in usual[agent] if place.exists()}
    if not present:
        tried = ", ".join(str(places[0]) for places in usual.values())
        raise NotFoundError(f"no agent's transcripts were found; name a path. Looked in {tried}")
    for folder, agent in present.items():
        output.note(f"Found {agent} in {folder}")
    return list(present)


async def _import(
    files: list[Path], named: list[Path], project: str | None, dry_run: bool, may_forget: bool
) -> tuple["ImportReport", bool]:
    """Returns the report, and whether a daemon took the import."""
    from memoryd.capture.importer import import_all
    from memoryd.capture.memory_files import is_store_export
    from memoryd.service.transfer import file as export_file

    settings = load_settings(Home.locate())
    limits = settings.limits
    store = next((file for file in files if file in named and is_store_export(file)), None)
    if store and (len(named) > 1 or project):
        raise typer.BadParameter("an export is imported by itself, and without --project")
    async with open_connection(writes=True) as connection:
        if store:
            load = partial(connection.call, operations.LOAD)
            report = await export_file.load_export(store, load, limits, dry_run=dry_run)
            if report is None:
                from memoryd.service.transfer.merge import merge_export

                report = await merge_export(
                    store, connection.call, limits, dry_run=dry_run, may_forget=may_forget
                )
            return report, connection.to_daemon
        sizes = {file: _size(file) for file in files}
        with output.progress() as bar:
            task = bar.add_task(f"Importing {count(len(files), 'file')}", total=sum(sizes.values()))
            report = await import_all(
                files,
                connection.call,
                named=named,
                stored_memories=partial(export_file.stored_memories, connection.call),
                limits=limits,
                exclude=settings.capture.exclude,
                project=project,
                dry_run=dry_run,
                on_progress=lambda file: bar.advance(task, sizes[file]),
            )
        return report, connection.to_daemon


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:  # The report says why.
        return 0


def _print_report(report: "ImportReport", dry_run: bool) -> None:
    for fault in report.unreadable:
        place = f"{fault.file}:{fault.line}" if fault.line else fault.file
        output.say(f"Unreadable: {place}: {fault.reason}", "yellow")
    for warning in report.warnings:
        output.say(warning, "yellow")
    memories = f" and {count(report.memories, 'memory', 'memories')}" if report.memories else ""
    output.say(
        f"{count(report.files, 'file')}: {count(report.stored, 'turn')}{memories} "
        f"{'would be stored' if dry_run else 'stored'}, {report.known:,} already known, "
        f"{len(report.unreadable):,} unreadable."
    )
    if report.retired:
        retired = count(report.retired, "memory", "memories")
        output.say(f"Retired {retired} that the files no longer hold.")
    if report.forgotten:
        items = count(report.forgotten, "item")
        verb = "With --yes, would forget" if dry_run else "Forgot"
        output.say(f"{verb} what the export's store had forgotten, in {items}.")
    if report.excluded:
        output.say(f"Left out {count(report.excluded, 'turn')}, as capture.exclude asks.", "dim")
    if report.skipped_files:
        skipped = count(len(report.skipped_files), "file")
        output.say(f"Skipped {skipped} with no conversation; --json names them.", "dim")


async def _export() -> None:
    from memoryd.service.transfer import file as export_file

    async with open_connection(writes=False) as connection:
        async for row in export_file.rows(connection.call):
            output.say_json(row)


async def _export_markdown(project: str | None) -> None:
    from memoryd.service.transfer import file as export_file

    async with open_connection(writes=False) as connection:
        lines = await export_file.markdown_lines(connection.call, project)
    for line in lines:
        sys.stdout.buffer.write(f"{line}\n".encode())  # UTF-8, whatever the locale.
    sys.stdout.buffer.flush()
