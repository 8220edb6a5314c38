"""The service's replies as compact text. Stored text is wrapped, so that capture strips it."""

from typing import get_args

from memoryd.schemas.records import ToldKind
from memoryd.schemas.replies import (
    Checked,
    Hit,
    MemoryView,
    Proposed,
    Recalled,
    Remembered,
    SessionReport,
    Sessions,
    Shown,
)
from memoryd.text.marks import ending, origin, user_word
from memoryd.text.quoting import defuse, one_line, wrap

# Well within what clients accept from one call.
PAGE_CHARS = 16_000
NEIGHBOUR_CHARS = 200
MOST_SOURCES = 10


def verdict(reply: Remembered) -> str:
    match reply.outcome:
        case "stored":
            text = f"Stored as {reply.id}."
        case "duplicate":
            alike = "" if reply.similarity is None else f" (similarity {reply.similarity:.3f})"
            text = f"Already known: {reply.id} is a duplicate of {reply.duplicate_of}{alike}."
        case "queued":
            text = f"{reply.id} is saved, and queued for the duplicate check: see check_memory."
    if reply.conflicts_with:
        text += f" It may conflict with {', '.join(reply.conflicts_with)}."
    if isinstance(reply, Checked) and reply.state not in ("pending", "active"):
        text += f" {reply.duplicate_of or reply.id} is now {reply.state}."
    return text


def proposed(reply: Proposed, subjects: list[str]) -> str:
    """It is wrapped, or a name that was refused would be in the session's record next time."""
    lines = []
    for outcome, subject in zip(reply.outcomes, subjects, strict=True):
        about = outcome.id or f'"{one_line(subject, 60)}"'
        result = "replaced it with" if outcome.result == "replaced" else outcome.result
        lines.append(f"{result} {about}" + (f": {outcome.reason}" if outcome.reason else ""))
    return wrap(defuse("\n".join(lines)), "What became of your notes.")


def recalled(reply: Recalled, *, with_project: bool) -> str:
    hits = [_hit(hit, with_project) for hit in reply.hits]
    found = "\n".join(filter(None, [reply.remark, wrap(defuse("\n".join(hits)))]))
    return "\n".join(filter(None, [found or "Nothing found.", reply.notice]))


def sessions(reply: Sessions, *, with_project: bool) -> str:
    lines = []
    for session in reply.sessions:
        notes = [f"{session.last_at.astimezone():%Y-%m-%d}", f"{session.turns} turns"]
        notes += ["a subagent's"] if session.parent else []
        notes += [f"project {session.project}"] if with_project else []
        lines.append(" ".join(f"{session.short_id} ({', '.join(notes)}) {session.title}".split()))
    return wrap(defuse("\n".join(lines))) or "No session found."


def session(reply: SessionReport) -> str:
    about, handoff = reply.session, reply.handoff
    notes = [f"{about.last_at.astimezone():%Y-%m-%d %H:%M %Z}", f"project {about.project}"]
    notes += [f"branch {handoff.branch}"] if handoff and handoff.branch else []
    lines = [f"{about.short_id} ({', '.join(notes)}) {about.title}"]
    kinds = get_args(ToldKind)
    told = sorted(handoff.lines if handoff else [], key=lambda line: kinds.index(line.kind))
    lines += [f"{line.kind}: {line.text} ({' '.join(line.turns[-1:])})" for line in told]
    return wrap(defuse("\n".join(" ".join(line.split()) for line in lines)))


def shown(reply: Shown, offset: int) -> str:
    item, end = reply.item, offset + PAGE_CHARS
    notes = [
        user_word(item.label),
        f"{item.at.astimezone():%Y-%m-%d %H:%M %Z}",
        f"project {item.project}",
    ]
    if isinstance(item, MemoryView):
        notes += _standing(item)
    lines = [f"{item.id} ({', '.join(notes)})", item.text[offset:end]]
    if end < len(item.text):
        lines.append(f"[{len(item.text) - end} more characters: show it with offset={end}]")
    around = [("before", turn) for turn in reply.before] + [("after", turn) for turn in reply.after]
    sources = [("from", source) for source in reply.sources[:MOST_SOURCES]]
    lines += [
        f"{place}: {other.id} ({user_word(other.label)}) {one_line(other.text, NEIGHBOUR_CHARS)}"
        for place, other in (*around, *sources)
    ]
    return wrap(defuse("\n".join(lines)))


def _hit(hit: Hit, with_project: bool) -> str:
    notes = [user_word(hit.label), f"{hit.at.astimezone():%Y-%m-%d}"]
    if with_project:
        notes.append(f"project {one_line(hit.project, NEIGHBOUR_CHARS)}")
    if hit.sources:
        notes.append(origin(hit.writer, hit.sources))
    if hit.ended:
        notes.append(f"no longer stands: {ending(hit.ended, hit.ended_by)}")
    if hit.newer:
        notes.append(f"may be outdated by {' '.join(hit.newer)}")
    if hit.doubted:
        notes.append("marked wrong")
    # Indented, so that stored text cannot pass for another hit.
    return f"{hit.id} ({', '.join(notes)}) " + "\n  ".join(hit.text.splitlines())


def _standing(memory: MemoryView) -> list[str]:
    links = {
        "of": memory.duplicate_of,
        "replaced by": memory.superseded_by,
        "may conflict with": " ".join(memory.conflicts_with),
    }
    notes = [memory.state, *(f"{link} {ids}" for link, ids in links.items() if ids)]
    return [*notes, "marked wrong"] if memory.doubted else notes


def confirmed(rule: MemoryView) -> str:
    retired = rule.state == "superseded"
    done, undo = ("Retired", "accept") if retired else ("Kept", "retire")
    return (
        f"{done} the rule {rule.id}:\n{wrap(defuse(rule.text))}\n"
        f"Tell the user so, and that `memoryd rules {undo} {rule.id}` undoes it."
    )
