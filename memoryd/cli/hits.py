"""Printing a recall's reply, from its JSON."""

from datetime import datetime
from typing import Any

from memoryd.cli import output
from memoryd.text.marks import ending, origin


def print_hits(reply: dict[str, Any], *, everywhere: bool, explain: bool) -> None:
    if reply.get("notice"):
        output.note(reply["notice"], "yellow")
    if reply.get("remark"):
        output.note(reply["remark"], "yellow")
    elif not reply["hits"]:
        output.note("Nothing found." if everywhere else "Nothing found. --all tries every project.")
    for position, hit in enumerate(reply["hits"]):
        if position:
            output.say()
        at = datetime.fromisoformat(hit["at"])
        heading = heading_of(hit["id"], at, hit["project"], hit["label"])
        source = origin(hit.get("writer"), hit.get("sources", []))
        output.say(f"{heading}  ({source})" if source else heading, "cyan")
        if explain:
            parts = ", ".join(f"{name} {part:.3f}" for name, part in hit["signals"].items())
            output.say(f"score {hit['score']:.3f}: {parts}", "dim")
        if hit.get("ended"):
            output.say(f"No longer stands: {ending(hit['ended'], hit['ended_by'])}.", "yellow")
        if hit.get("newer"):
            output.say(f"Newer, and may conflict: {', '.join(hit['newer'])}", "yellow")
        if hit.get("doubted"):
            output.say("Marked as wrong.", "yellow")
        output.say(hit["text"].rstrip())


def heading_of(item_id: str, at: datetime, project: str, label: str) -> str:
    return "  ".join((item_id, output.when(at), *project.split("\n"), label))
