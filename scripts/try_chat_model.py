"""Ask a chat model about a short session, and print what the checking kept and dropped.

It makes two calls and opens no store. A key is read from MEMORYD_LLM__API_KEY.
"""

import argparse
import asyncio
import os
import sys
import time

from pydantic import ValidationError

from memoryd.distill import prompts, worklog
from memoryd.distill.checks import check
from memoryd.models.chat import complete, prompt_size
from memoryd.models.completion import ChatError
from memoryd.notes.checker import Checker, RefusedError
from memoryd.notes.evidence import Record
from memoryd.notes.questions import about_session, read_proposals
from memoryd.reading.digest import digest
from memoryd.reading.exchanges import read_session
from memoryd.schemas.records import Form, Role, Turn
from memoryd.schemas.settings import LlmSettings

BUDGET = 256
SESSION: list[tuple[Role, Form, str]] = [
    ("user", "message", "The nightly export fails since we moved to pandas 2.2.0. Please fix it."),
    ("tool", "call", "pytest tests/test_export.py"),
    ("tool", "result", "AttributeError: 'DataFrame' object has no attribute 'append'"),
    ("assistant", "message", "The cause is that build_rows in src/export.py still calls append."),
    ("user", "message", "Don't pin pandas, that blocks upgrades. We never pin to dodge a bug."),
    (
        "assistant",
        "message",
        "The export works again: build_rows now uses pd.concat. I left test_empty_month failing,"
        " since it is not clear whether an empty month should give a file.",
    ),
]
TURNS = [
    Turn(n, 1, str(n), role, form, text, at=n, failed=form == "result")
    for n, (role, form, text) in enumerate(SESSION, 1)
]


def show(label: str, text: str) -> None:
    print(f"  {label:10}{''.join(c if c.isprintable() else ' ' for c in text[:300])}")


async def try_notes(settings: LlmSettings) -> None:
    reading = read_session(TURNS)
    question, _ = about_session(digest(reading), [], prompt_size(settings), late=False)
    reply = await complete(settings, question, time.time)
    print(f"Notes ({reply.tokens or 'uncounted'} tokens)")
    checker = Checker(Record(reading), {})
    proposals = read_proposals(reply.text, cut_short=reply.cut_short)
    for proposal in proposals:
        try:
            checked = checker.check(proposal)
            show("suggested" if checked.doubtful else "kept", f"{checked.kind}: {checked.text}")
        except RefusedError as refusal:
            show("dropped", f"({refusal}) {proposal.text}")
    if not proposals:
        show("fallback", "the reply has no note, so the session is quoted")
        show("reply", reply.text)


async def try_work_log(settings: LlmSettings) -> None:
    lines = worklog.distil(TURNS, BUDGET)
    prompt = prompts.to_observe(TURNS, lines, BUDGET, prompt_size(settings))
    reply = await complete(settings, prompt, time.time)
    checked = check(reply.text, prompt, cut_short=reply.cut_short)
    print(f"Work log ({reply.tokens or 'uncounted'} tokens)")
    for line in checked.kept:
        show("kept", worklog.as_text([line]))
    for row, reason in checked.dropped:
        show("dropped", f"({reason}) {row}")
    for line in checked.restored:
        show("restored", worklog.as_text([line]))
    if checked.fault:
        show("fallback", f"{checked.fault}, so the extracted lines stand")
        show("reply", reply.text)


async def try_model(settings: LlmSettings) -> None:
    await try_notes(settings)
    await try_work_log(settings)


def main() -> None:
    parser = argparse.ArgumentParser(prog="try-chat-model", description=__doc__)
    parser.add_argument("url")
    parser.add_argument("model", nargs="?")
    parser.add_argument("--api", choices=["auto", "openai", "anthropic"], default="auto")
    chosen = vars(parser.parse_args()) | {"api_key": os.environ.get("MEMORYD_LLM__API_KEY")}
    try:
        asyncio.run(try_model(LlmSettings.model_validate(chosen)))
    except ValidationError:
        parser.error("the URL must begin with http:// or https://")
    except ChatError as error:
        sys.exit(f"try-chat-model: {error}")


if __name__ == "__main__":
    main()
