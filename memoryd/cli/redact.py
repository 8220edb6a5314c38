"""The command that applies today's redaction to what is already stored."""

from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Json, call
from memoryd.schemas import operations
from memoryd.schemas.replies import Redacted

commands = typer.Typer()


@commands.command()
def redact(
    _: Annotated[
        bool, typer.Option("--scrub-backups", help="Rewrite the backups too, as is the default.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what holds any.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Redact the secrets that were stored before memoryd knew their shapes."""
    if not (yes or dry_run):
        if not output.can_ask():
            raise typer.BadParameter("there is no terminal to ask on, so add --yes")
        rehearsal = call(operations.REDACT, False, dry_run=True)
        _report(rehearsal)
        if not (_holders(rehearsal) or rehearsal.backups):
            return
        typer.confirm("Redact them for good?", abort=True)
    _report(call(operations.REDACT, as_json, dry_run=dry_run))


def _holders(reply: Redacted) -> str:
    counts = (
        (reply.turns, "turn", None),
        (reply.memories, "memory", "memories"),
        (reply.distillations, "distillation", None),
        (reply.edits, "gateway edit", None),
    )
    return ", ".join(output.count(*count) for count in counts if count[0])


def _report(reply: Redacted) -> None:
    if holders := _holders(reply):
        output.say(f"{'Would redact' if reply.dry_run else 'Redacted'} secrets in {holders}.")
    else:
        output.say("The store holds no secret that memoryd can recognise.")
    if reply.ids:
        output.say(f"Among them: {', '.join(reply.ids)}.", "dim")
    if reply.scrubbed:
        output.say("\n  ".join(["These backups were rewritten:", *reply.scrubbed]))
    if reply.backups:
        fate = "would be rewritten without secrets" if reply.dry_run else "still hold secrets"
        output.say("\n  ".join([f"These backups {fate}:", *reply.backups]), "yellow")
    if reply.warning:
        output.say(reply.warning, "yellow")
