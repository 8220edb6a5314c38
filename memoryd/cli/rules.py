"""Commands for what should last: rules and review."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Everywhere, Json, Project, call, current_project, scope
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import GLOBAL_PROJECT
from memoryd.schemas.replies import Memories, MemoryView
from memoryd.schemas.requests import MemoryFilter, ProjectRef
from memoryd.text import rules_block
from memoryd.text.quoting import one_line

commands = typer.Typer()
rules = typer.Typer()
commands.add_typer(rules, name="rules")

PAGE = 200
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Such as m12.")]


@rules.callback(invoke_without_command=True)
def list_rules(
    context: typer.Context,
    project: Project = None,
    everywhere: Everywhere = False,
    write: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Merge the project's own rules into a block of this file."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the rules that every session is given."""
    if context.invoked_subcommand:
        return
    if write and everywhere:
        raise typer.BadParameter("--write takes one project's rules, so leave out --all")
    if write:
        _write(write, current_project(project))
        return
    found = [m for m in _every("rules", scope(project, everywhere)).memories if not m.doubted]
    if as_json:
        output.say_json(Memories(memories=found, related=[], next=None))
    elif found:
        rows = [(m.id, m.at, m.project, " ".join(m.text.split())) for m in found]
        output.table(("id", "when", "project", "rule"), rows)
    else:
        output.note("There are no rules yet. `memoryd rules add` adds one.")


@rules.command()
def add(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The rule.")],
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Add a rule. With `--project global` it holds in every project."""
    rule = {"text": text, "reflection_kind": "inherit", "source": "cli"}
    reply = call(operations.REMEMBER, as_json, project=current_project(project), **rule)
    known = reply.duplicate_of
    output.say(f"That is already the rule {known}." if known else f"Added the rule {reply.id}.")


@rules.command()
def retire(ids: Ids) -> None:
    """Retire rules, or dismiss suggestions. `accept` brings one back."""
    for item_id in ids:
        memory = _decide(item_id, "dismiss")
        done = "Dismissed" if memory.state == "hidden" else "Retired"
        output.say(f"{done} {memory.id}: {one_line(memory.text, 200)}")


@rules.command()
def accept(ids: Ids) -> None:
    """Make suggestions rules, or bring retired rules back."""
    for item_id in ids:
        memory = _decide(item_id, "accept")
        output.say(f"Accepted {memory.id}: {one_line(memory.text, 200)}")


@commands.command()
def review(
    project: Project = None,
    everywhere: Everywhere = False,
    as_json: Annotated[bool, typer.Option("--json", help="List them, and ask nothing.")] = False,
) -> None:
    """Go through suggested rules and possible conflicts, with one key for each.

    In a script it lists them, to be settled with `rules accept`, `rules retire` and `resolve`.
    """
    where = scope(project, everywhere)
    suggestions = _every("suggestions", where).memories
    suggestions.sort(key=lambda memory: (not memory.demoted, -memory.importance))
    conflicts = list(_pairs(_every("conflicts", where)))
    if as_json:
        listed = [[m.model_dump(mode="json") for m in pair] for pair in conflicts]
        suggested = [m.model_dump(mode="json") for m in suggestions]
        output.say_json({"suggestions": suggested, "conflicts": listed})
        return
    if not (suggestions or conflicts):
        output.say("There is nothing to review.")
    for suggestion in suggestions:
        _review_suggestion(suggestion)
    superseded = set[str]()
    for newer, older in conflicts:
        if not superseded & {newer.id, older.id}:
            superseded.update(_review_conflict(newer, older))
    if (suggestions or conflicts) and not output.is_terminal(sys.stdin):
        output.note("Settle these with `memoryd rules accept`, `rules retire` or `resolve`.")


def _review_suggestion(suggestion: MemoryView) -> None:
    place = "every project" if suggestion.project == GLOBAL_PROJECT else suggestion.project
    output.say(f"Suggested rule for {place}:", "cyan")
    _print(suggestion)
    if suggestion.demoted:
        output.say("  It was a rule until the upgrade, by its wording alone.", "yellow")
    if (key := _ask({"y": "keep as a rule", "n": "dismiss"})) in ("y", "n"):
        _decide(suggestion.id, "accept" if key == "y" else "dismiss")
        undo = f"`memoryd rules {'retire' if key == 'y' else 'accept'} {suggestion.id}` undoes it"
        output.say(f"{'Kept' if key == 'y' else 'Dismissed'}; {undo}.\n", "green")


def _review_conflict(newer: MemoryView, older: MemoryView) -> list[str]:
    """Returns the id of the memory that was superseded, if one was."""
    output.say("These may conflict:", "cyan")
    _print(newer, "1. ")
    _print(older, "2. ")
    key = _ask({"1": "keep only the first", "2": "keep only the second", "b": "keep both"})
    if key not in ("1", "2", "b"):
        return []
    kept, other = (older, newer) if key == "2" else (newer, older)
    call(operations.RESOLVE, False, id=kept.id, other=other.id, keep_both=key == "b")
    output.say("Both stand.\n" if key == "b" else f"{kept.id} supersedes {other.id}.\n", "green")
    return [] if key == "b" else [other.id]


def _print(memory: MemoryView, number: str = "") -> None:
    output.say(f"  {number}{' '.join(memory.text.split())}")
    where = f"in session {memory.session}" if memory.session else f"through {memory.source}"
    output.say(f"  {memory.id}, said {output.when(memory.at)} {where}", "dim")


def _ask(choices: dict[str, str]) -> str:
    """Read one key. Without a terminal, every item is skipped."""
    if not output.is_terminal(sys.stdin):
        output.say()
        return "s"
    choices = choices | {"s": "skip", "q": "quit"}
    output.say("  ".join(f"[{key}] {meaning}" for key, meaning in choices.items()), "yellow")
    while (key := typer.getchar().lower()) not in choices:
        pass
    if key == "q":
        raise typer.Exit
    return key


def _pairs(listed: Memories) -> Iterator[tuple[MemoryView, MemoryView]]:
    """Each conflict once, the newer memory first."""
    known = {memory.id: memory for memory in (*listed.related, *listed.memories)}
    for memory in listed.memories:
        for other in (known[key] for key in memory.conflicts_with if key in known):
            if (memory.at, int(memory.id[1:])) > (other.at, int(other.id[1:])):
                yield memory, other


def _every(view: MemoryFilter, project: ProjectRef | None) -> Memories:
    every, before = Memories(memories=[], related=[], next=None), None
    while True:
        page = call(
            operations.MEMORIES, False, project=project, view=view, limit=PAGE, before=before
        )
        every.memories.extend(page.memories)
        every.related.extend(page.related)
        if not (before := page.next):
            return every


def _decide(item_id: str, verdict: str) -> MemoryView:
    return call(operations.DECIDE, False, id=item_id, verdict=verdict)


def _write(path: Path, project: ProjectRef) -> None:
    from memoryd.connect.files import SettingsFile  # Slow to import, for a list of rules.

    file = SettingsFile.read(path)
    file.check_writable()
    lines = rules_block.lines_in(file.text or "")
    block = call(operations.MERGE_RULES, False, project=project, lines=lines)
    try:
        text = rules_block.with_block(file.text or "", block.lines)
    except ValueError as error:
        raise InvalidInputError(f"{path} was not changed: {error}") from None
    file.replace(text, file.mode or 0o644)
    changes = f"{block.added:,} added, {block.removed:,} removed"
    output.say(f"Wrote {output.count(len(block.lines), 'rule')} to {path} ({changes}).")
