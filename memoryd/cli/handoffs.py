"""Printing a session: its handoff, and what memoryd gave it."""

from itertools import groupby

from memoryd.cli import output
from memoryd.schemas.replies import SessionReport

PARTS = {
    "asked": "Asked",
    "reported": "The agent reported",
    "commit": "Commits",
    "files": "Edited",
    "left": "Left open",
    "command": "Commands that worked",
}
OCCASIONS = {
    "start": "as it started or resumed",
    "compaction": "after a compaction",
    "subagent": "to a subagent",
    "prompt": "as it bore on a prompt",
    "file": "before a file was edited",
    "failure": "as a command failed",
}


def print_session(report: SessionReport) -> None:
    session, handoff = report.session, report.handoff
    output.say((handoff and handoff.title) or session.title, "cyan")
    branch = f"on {handoff.branch}" if handoff and handoff.branch else None
    facts = (session.id, session.project, session.agent, branch, output.when(session.last_at))
    output.say(", ".join([*filter(None, facts), f"{session.turns:,} turns"]), "dim")
    if not handoff:
        output.say("\nIt has no handoff: nothing was done in it, or `memoryd wait` will write one.")
    for kind, heading in PARTS.items():
        notes = handoff.lines if handoff else []
        if lines := [f"- {note.text} ({note.turns[-1]})" for note in notes if note.kind == kind]:
            output.say("\n".join([f"\n{heading}:", *lines]))
    if not report.given:
        output.say("\nmemoryd gave it nothing.", "dim")
    for (at, why), given in groupby(report.given, lambda line: (line.at, line.why)):
        output.say(f"\nGiven {OCCASIONS[why]}, {output.when(at)}:", "cyan")
        output.say("\n".join(f"- {line.text} ({line.id})" for line in given))
