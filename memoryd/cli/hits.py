"""Printing a recall's reply, from its JSON."""

from datetime import datetime
from typing import Any

from memoryd.cli import output
from memoryd.text.marks import ending, origin, user_word
from memoryd.text.quoting import one_line

# A hit with less than this share of the best score is weak.
_WEAK = 0.5
_WEAK_CHARS = 80


def print_hits(reply: dict[str, Any], *, everywhere: bool, explain: bool) -> None:
    if reply.get("notice"):
        output.note(reply["notice"], "yellow")
    if reply.get("remark"):
        output.note(reply["remark"], "yellow")
    elif not reply["hits"]:
        output.note("Nothing found." if everywhere else "Nothing found. --all tries every project.")
    hits = reply["hits"]
    weak = [] if explain else [hit for hit in hits if _is_weak(hit, hits[0])]
    # The passages of one item stand under one heading, where the best of them ranked.
    items: dict[object, list[dict[str, Any]]] = {}
    for rank, hit in enumerate(hits):
        if hit not in weak:
            items.setdefault(rank if explain else (hit["id"], hit["label"]), []).append(hit)
    for position, passages in enumerate(items.values()):
        if position:
            output.say()
        _print_heading(passages[0], explain)
        output.say("\n…\n".join(passage["text"].rstrip() for passage in passages))
    if weak:
        output.say("\nWeaker matches, which `memoryd show ID` prints whole:", "dim")
    for hit in weak:
        output.say(f"{hit['id']}  {hit['label']}  {one_line(hit['text'], _WEAK_CHARS)}", "dim")


def heading_of(item_id: str, at: datetime, project: str, label: str) -> str:
    return "  ".join((item_id, output.when(at), *project.split("\n"), user_word(label)))


def _is_weak(hit: dict[str, Any], best: dict[str, Any]) -> bool:
    """Whether it is a tool's call or output, far behind the best hit and with fewer of the words.

    One that bears a mark is printed whole, so that the mark is seen.
    """
    words, most = (each["signals"].get("coverage", 0) for each in (hit, best))
    is_marked = any(map(hit.get, ("ended", "newer", "doubted")))
    is_tool = hit["kind"] == "turn" and hit["label"].endswith((" call", " result"))
    return is_tool and not is_marked and words < most and hit["score"] < _WEAK * best["score"]


def _print_heading(hit: dict[str, Any], explain: bool) -> None:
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
