"""Invented facts to plant in a session, each with a question and the string that answers it."""

from itertools import product
from random import Random
from typing import Literal, NamedTuple

Teller = Literal["user", "agent", "tool"]


class Fact(NamedTuple):
    teller: Teller
    text: str
    question: str
    answer: str
    command: str = ""  # What printed the text, if a tool tells it.


_SUBJECTS = (
    "invoice", "thumbnail", "payroll", "geocoder", "newsletter", "warehouse", "loyalty", "telemetry"
)  # fmt: skip
_WORDS = ("amber", "birch", "cobalt", "dune", "ember", "fjord", "garnet", "heron", "indigo", "kelp")

# Every form is used for every subject, so each fact has near misses on both sides.
_FORMS = (
    Fact(
        "user",
        "Before I forget, ops moved {s} staging to {a} last week, so point things there.",
        "which host is {s} staging on?",
        "{w}-{n}.internal",
    ),
    Fact(
        "user",
        "the {s} stuff has to go out with ticket {a} or finance won't sign off",
        "what ticket does finance need for the {s} release?",
        "FIN-{n}",
    ),
    Fact(
        "user",
        "Hmm, that's not what I meant. Leave the layout alone. Our {s} backups live in the "
        "bucket {a}, and nothing else may write to it. Can you carry on with that in mind?",
        "where are the {s} backups stored?",
        "{w}-vault-{n}",
    ),
    Fact(
        "user",
        "FYI the vendor caps {s} calls at {a} an hour.",
        "what is the vendor's rate limit for {s}?",
        "{n} requests",
    ),
    Fact(
        "agent",
        "I'll use a batch size of {a} for the {s} import, because larger ones lock the table.",
        "how big are the batches when importing {s} data?",
        "{n} rows",
    ),
    Fact(
        "agent",
        "Good, that matches. I pinned the {s} client to {a} rather than upgrading: the next "
        "release drops streaming. Let me run the tests again.",
        "which version of the {s} client did we stay on?",
        "4.{n}.1",
    ),
    Fact(
        "agent",
        "Two things came out of that:\n\n- The {s} retries now go through the queue `{a}`, "
        "so a slow consumer can't block checkout\n- The old cron entry is gone",
        "what queue handles retries for {s}?",
        "{w}_retry_{n}",
    ),
    Fact(
        "agent",
        "Polling would be simpler, but it drains the battery. The {s} screen gets push updates "
        "instead, behind the flag {a}.",
        "what feature flag turns on push for the {s} screen?",
        "{w}_push_{n}",
    ),
    Fact(
        "tool",
        'Applying 3 migrations\nERROR: duplicate key value violates unique constraint "{a}"',
        "which constraint broke the {s} migration?",
        "uq_{w}_{n}",
        "./manage.py migrate {s}",
    ),
    Fact(
        "tool",
        'Traceback (most recent call last):\n  File "jobs/{s}.py", line 41, in load\n'
        "    value = os.environ[name]\nKeyError: '{a}'",
        "what environment variable was the {s} job missing?",
        "REGION_{n}_KEY",
        "python -m jobs.{s}",
    ),
    Fact(
        "tool",
        "compiled one more unit\n" * 300
        + "ld: error: undefined symbol: {a}\n"
        + "removed one more temporary file\n" * 300,
        "what symbol could the linker not find when building {s}?",
        "{w}_init_{n}",
        "make {s}",
    ),
    Fact(
        "tool",
        "Uploading bundle\nError: connect ECONNREFUSED {a}\n    at TCPConnectWrap.afterConnect",
        "what address refused the connection during the {s} deploy?",
        "10.4.0.7:{n}",
        "npm run deploy:{s}",
    ),
)


def invent_facts() -> list[Fact]:
    """The same facts each time, shuffled. No two have the same answer."""
    random = Random(0)
    pairs = list(product(_FORMS, _SUBJECTS))
    random.shuffle(pairs)
    facts = []
    for (form, subject), n in zip(pairs, random.sample(range(1000, 9999), len(pairs)), strict=True):
        answer = form.answer.format(w=random.choice(_WORDS), n=n)
        text, question, command = (
            part.format(s=subject, a=answer) for part in (form.text, form.question, form.command)
        )
        facts.append(Fact(form.teller, text, question, answer, command))
    return facts
