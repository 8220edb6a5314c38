"""Commands that move history in and out: import and export."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from memoryd.cli import output
from memoryd.cli.calls import open_connection, request
from memoryd.cli.output import count
from memoryd.client.connection import Connection
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.schemas import operations
from memoryd.schemas.errors import NotFoundError
from memoryd.schemas.replies import MemoryView
from memoryd.schemas.requests import Export, ExportKind, ListSessions

if TYPE_CHECKING:
    from memoryd.capture.importer import ImportReport

MOST_KEYS = 16  # As many as a ProjectIdentity takes.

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
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Import transcripts, rules files or an export. Importing again adds only what is new.

    Each unreadable file or line is named, and the rest goes in. It fails if that leaves nothing.
    """
    from memoryd.capture.formats import rules
    from memoryd.capture.importer import find_files

    request(ListSessions, project=project)  # A bad name is refused once, not for every turn.
    files = find_files(paths, also=rules.NAMES) if paths else find_files(_usual_folders())
    report, to_daemon = asyncio.run(_import(files, paths or [], project, dry_run))
    if as_json:
        output.say_json(report)
    else:
        _print_report(report, dry_run)
        if (report.stored or report.memories) and not (dry_run or to_daemon):
            output.note("Keywords find them now. `memoryd wait` encodes and distils them.")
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


def _usual_folders() -> list[Path]:
    from memoryd.capture.folders import usual_folders

    usual = usual_folders(os.environ)
    present = {agent: folder for agent, folder in usual.items() if folder.is_dir()}
    if not present:
        tried = ", ".join(map(str, usual.values()))
        raise NotFoundError(f"no agent's transcripts were found; name a path. Looked in {tried}")
    for agent, folder in present.items():
        output.note(f"Found {agent} in {folder}")
    return list(present.values())


async def _import(
    files: list[Path], named: list[Path], project: str | None, dry_run: bool
) -> tuple["ImportReport", bool]:
    from memoryd.capture.importer import ImportReport, import_files
    from memoryd.capture.markdown_files import is_export
    from memoryd.capture.memory_files import holds_memories, import_memory_file, is_store_export
    from memoryd.capture.store_export import load_export
    from memoryd.capture.transcripts import Unreadable

    limits = load_settings(Home.locate()).limits
    stores = [file for file in files if is_store_export(file)]
    files = [file for file in files if file not in stores]
    # An export sets rules for every project, which a file found in a folder must not do.
    whole = next((file for file in stores if file in named), None)
    if whole and (len(named) > 1 or project):
        raise typer.BadParameter("an export is imported by itself, and without --project")
    notes = [file for file in files if holds_memories(file)]
    async with open_connection(writes=True) as connection:
        if whole:
            report = ImportReport()
            load = partial(connection.call, operations.LOAD)
            await load_export(whole, load, report, limits, dry_run=dry_run)
            return report, connection.to_daemon
        with output.progress() as bar:
            task = bar.add_task(f"Importing {count(len(files), 'file')}", total=len(files))
            report = await import_files(
                [file for file in files if file not in notes],
                partial(connection.call, operations.ADD_TURNS),
                limits=limits,
                project=project,
                dry_run=dry_run,
                on_progress=lambda _: bar.advance(task),
            )
            send = partial(connection.call, operations.ADD_MEMORIES)
            exports = {file for file in notes if is_export(file, limits)}
            stored = await _memories(connection) if exports else []
            held = {(m.project, m.type, m.reflection_kind, m.text) for m in stored}
            for file in notes:
                await import_memory_file(
                    file,
                    send,
                    report,
                    limits,
                    project,
                    dry_run=dry_run,
                    named=file in named,
                    held=held if file in exports else (),
                )
                bar.advance(task)
        reason = "an export is imported only when it is named"
        report.unreadable += [Unreadable(file=str(file), reason=reason) for file in stores]
        return report, connection.to_daemon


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
    if report.excluded:
        output.say(f"Left out {count(report.excluded, 'turn')}, as capture.exclude asks.", "dim")
    if report.skipped_files:
        skipped = count(len(report.skipped_files), "file")
        output.say(f"Skipped {skipped} with no conversation; --json names them.", "dim")


async def _export() -> None:
    async with open_connection(writes=False) as connection:
        wanted: Export | None = Export()
        while wanted:
            page = await connection.call(operations.EXPORT, wanted)
            # As JSON first, so that a row is the same from a daemon and from this process.
            for row in page.model_dump(mode="json")["rows"]:
                output.say_json(row)
            wanted = page.next


async def _export_markdown(project: str | None) -> None:
    from memoryd.capture.formats import markdown_export

    async with open_connection(writes=False) as connection:
        keys = {row["name"]: row["keys"][:MOST_KEYS] async for row in _rows(connection, "project")}
        if project is not None and project not in keys:
            raise NotFoundError(f"there is no project {project}; `memoryd projects` lists them")
        memories = [m for m in await _memories(connection) if project in (None, m.project)]
    for line in markdown_export.write(memories, keys):
        sys.stdout.buffer.write(f"{line}\n".encode())  # UTF-8, whatever the locale.
    sys.stdout.buffer.flush()


async def _memories(connection: Connection) -> list[MemoryView]:
    return [MemoryView.model_validate(row) async for row in _rows(connection, "memory")]


async def _rows(connection: Connection, kind: ExportKind) -> AsyncIterator[dict[str, Any]]:
    wanted: Export | None = Export(kind=kind)
    while wanted and wanted.kind == kind:
        page = await connection.call(operations.EXPORT, wanted)
        for row in page.rows:
            yield row
        wanted = page.next
