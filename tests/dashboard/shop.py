"""A few days of made-up work on a web shop, for the tests and the manual's picture."""

import json
import uuid
from datetime import UTC, datetime

from memoryd.schemas.records import DAY
from tests.support.service import turn

RULE = "Always keep money in integer cents, never in floats."
SUGGESTION = "We write one migration per pull request in this repo."
OPEN_WORK = "Refunds of part of an order still round each line separately."
DONE = "Invoice totals are right: `invoice_total` now rounds VAT once per invoice, not per line."
OLDER = "The staging database listens on port 5432."
NEWER = "The staging database listens on port 6543."


def run(command, output="", failed=False):
    return "Bash", command, output, failed


def edit(path):
    return "Edit", path, f"The file {path} has been updated.", False


SESSIONS = [
    (
        "5b0c7a52-3f1e-4c59-9a41-0d6f2e8b7c13",
        "main",
        [
            "Make the product search tolerate typos.",
            edit("shop/search.py"),
            run("uv run pytest tests/test_search.py", "12 passed in 1.4s"),
            "Product search now falls back to trigram matching when nothing matches exactly, so "
            '"tshrit" finds T-shirts. I chose `pg_trgm` over Elasticsearch because it needs no '
            "new service.",
        ],
    ),
    (
        "c41e9d07-8a2b-4f60-b3d5-71a9e4c2f058",
        "webhooks",
        [
            "Stop the payment webhook from charging an order twice.",
            edit("shop/webhooks.py"),
            run("uv run ruff check .", "All checks passed!"),
            "Payment webhooks are now idempotent: each event's id is stored in `webhook_events`, "
            "and a repeat is acknowledged without a charge.",
        ],
    ),
    (
        "9e27f6b4-d15c-4a83-8c0e-3b5a1d7f9264",
        "invoice-rounding",
        [
            "Fix the invoice totals that are a cent off.",
            edit("shop/invoices.py"),
            edit("tests/test_invoices.py"),
            run("uv run pytest", "214 passed in 9.8s"),
            run(
                'git commit -am "Round VAT once per invoice"',
                "[invoice-rounding 4f2a9c1] Round VAT once per invoice",
            ),
            "Fixed the totals: `invoice_total` rounded VAT on every line, and now rounds it once "
            "per invoice. " + OPEN_WORK,
        ],
    ),
]


def turns_of(session, branch, steps, start, first=0):
    said = [("user", steps[0], {})]
    for n, (tool, call, output, failed) in enumerate(steps[1:-1]):
        same = {"tool": tool, "call_id": f"{session}-{n}"}
        said.append(("tool", call, same | {"form": "call"}))
        said.append(("tool", output, same | {"failed": failed}))
    said.append(("assistant", steps[-1], {}))
    place = {"session": session, "branch": branch, "agent": "claude-code"}
    return [
        turn(
            first + n,
            text,
            role,
            at=datetime.fromtimestamp(start + 150 * n, UTC),
            **place,
            **fields,
        )
        for n, (role, text, fields) in enumerate(said)
    ]


async def fill(memory):
    """Three sessions, the last with its agent's notes. A rule, a suggestion, a trap, a conflict."""
    now = memory.clock.now
    for age, (session, branch, steps) in zip((4, 1.1, 0.9), SESSIONS, strict=True):
        await memory.add(*turns_of(session, branch, steps, now - age * DAY))
    aside = [SUGGESTION, "Understood, I'll keep to that."]
    await memory.add(*turns_of(*SESSIONS[1][:2], aside, now - 1.05 * DAY, first=100))
    trap = "The tests hang unless Redis is up: run `docker compose up -d redis` first."
    for age, text, fields in [
        (9, RULE, {"reflection_kind": "inherit"}),
        (4, trap, {"type": "error"}),
        (20, OLDER, {}),
        (2, NEWER, {}),
    ]:
        await memory.remember(text, at=datetime.fromtimestamp(now - age * DAY, UTC), **fields)
    notes = [{"kind": "done", "text": DONE}, {"kind": "open", "text": OPEN_WORK}]
    proposed = await memory.call("propose", project="shop", proposals=notes)
    assert [outcome.result for outcome in proposed.outcomes] == ["added", "added"]
    await memory.wait()


async def hook(memory, name, session="new", agent="claude-code", **fields):
    """What the hook adds to the agent's context."""
    event = {"hook_event_name": name, "session_id": session, "cwd": "/gone/shop"} | fields
    reply = await memory.call("hook", agent=agent, id=uuid.uuid4().hex, event=event)
    return (
        json.loads(reply.output or "{}").get("hookSpecificOutput", {}).get("additionalContext", "")
    )
