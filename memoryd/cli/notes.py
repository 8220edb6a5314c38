"""Commands for a project's notes: listing them, changing them, and undoing a change."""

from typing import Annotated, get_args

import typer

from memoryd.cli import output
from memoryd.cli.common import Json, Project, call, current_project
from memoryd.schemas import operations
from memoryd.schemas.records import NoteKind
from memoryd.schemas.replies import Notes, NoteView

commands = typer.Typer()
notes = typer.Typer()
commands.add_typer(notes, name="notes")

PAGE = 500
EVIDENCE_SHOWN = 4
HEADINGS: dict[NoteKind, str] = {
    "rule": "Rules",
    "open": "Open work",
    "done": "Done",
    "decision": "Decisions",
    "trap": "Traps",
    "command": "Commands",
    "file": "Central files",
}
Id = Annotated[str, typer.Argument(metavar="ID", help="Such as m12.")]
Text = Annotated[str, typer.Argument(metavar="TEXT", help="One statement.")]


@notes.callback(invoke_without_command=True)
def list_notes(
    context: typer.Context,
    project: Project = None,
    ended: Annotated[
        bool, typer.Option("--ended", help="Also those that were closed, replaced or hidden.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List a project's notes, each with its writer and the turns that it rests on."""
    if context.invoked_subcommand:
        return
    asked = {"project": current_project(project), "ended": ended, "limit": PAGE}
    found = (page := call(operations.NOTES, False, **asked)).notes
    while page.next:
        found += (page := call(operations.NOTES, False, before=page.next, **asked)).notes
    if as_json:
        output.say_json(Notes(notes=found, next=None))
    elif not found:
        output.note(
            "There are no notes yet. A connected agent writes them as it finishes its work."
        )
    for kind in () if as_json else get_args(NoteKind):
        if of_kind := [note for note in found if note.note == kind]:
            output.say(f"{HEADINGS[kind]}:", "cyan")
            for note in of_kind:
                _print(note)


@notes.command()
def add(
    kind: Annotated[NoteKind, typer.Argument(metavar="KIND", help="What kind of note.")],
    text: Text,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Add a rule, open work, a decision, a trap, a command or a file. Only you can change it."""
    asked = {"action": "add", "kind": kind, "text": text, "project": current_project(project)}
    output.say(f"Added {call(operations.CHANGE_NOTE, as_json, **asked).id}.")


@notes.command()
def replace(note_id: Id, text: Text, as_json: Json = False) -> None:
    """Put a new statement in a note's place. The old one stays on record."""
    note = call(operations.CHANGE_NOTE, as_json, action="replace", id=note_id, text=text)
    output.say(f"Replaced {note_id} by {note.id}.")


@notes.command()
def close(note_id: Id, as_json: Json = False) -> None:
    """Close a note that is finished, or no longer true."""
    note = call(operations.CHANGE_NOTE, as_json, action="close", id=note_id)
    output.say(f"Closed {note.id}. `memoryd notes undo {note.id}` brings it back.")


@notes.command()
def undo(note_id: Id, as_json: Json = False) -> None:
    """Undo the last change to a note, whoever made it."""
    note = call(operations.UNDO_NOTE, as_json, id=note_id)
    output.say(f"{note.id} is now hidden." if note.standing == "hidden" else f"{note.id} is back.")


def _print(note: NoteView) -> None:
    output.say(f"  {note.id}  {' '.join(note.text.split())}")
    ending = next((c for c in reversed(note.changes) if not c.undone), None)
    standing = {
        "current": "",
        "replaced": f"replaced by {note.superseded_by}",
        "closed": f"closed by the {ending.writer}"
        if ending and ending.action == "close"
        else "closed",
    }.get(note.standing, note.standing)
    more = len(note.evidence) - EVIDENCE_SHOWN
    evidence = " ".join(note.evidence[:EVIDENCE_SHOWN]) + (f" and {more} more" if more > 0 else "")
    facts = [
        standing,
        _written_by(note),
        output.when(note.at),
        f"on {note.branch}" if note.branch else "",
        "pinned" if note.pinned else "",
        "in every project" if note.project == "global" else "",
        f"from {evidence}" if evidence else "",
    ]
    output.say(f"  {' ' * len(note.id)}  {', '.join(filter(None, facts))}", "dim")


def _written_by(note: NoteView) -> str:
    if note.writer != "memoryd":
        return f"by the {note.writer}"
    return "in your words" if note.note == "rule" else "by memoryd"
