"""Ask a chat model about a short session, and print what the checking kept and dropped.

It makes three calls and opens no store. A key is read from MEMORYD_LLM__API_KEY.
"""

import argparse
import asyncio
import os
import sys
import time
from collections.abc import Iterator

from pydantic import ValidationError

from memoryd.distill import prompts, worklog
from memoryd.distill.checks import check
from memoryd.models.chat import complete, prompt_size
from memoryd.models.completion import ChatError
from memoryd.schemas.records import Form, Role, Turn
from memoryd.schemas.settings import LlmSettings

BUDGET = 256
SESSION: list[tuple[Role, Form, str]] = [
    ("user", "message", "The nightly export fails since we moved to pandas 2.2.0. Please fix it."),
    ("tool", "call", "pytest tests/test_export.py"),
    ("tool", "result", "AttributeError: 'DataFrame' object has no attribute 'append'"),
    ("assistant", "message", "The cause is that build_rows in src/export.py still calls append."),
    ("assistant", "message", "I decided to use pd.concat, because pinning pandas blocks upgrades."),
    ("assistant", "message", "The export works again. Next step: test_empty_month still fails."),
]


def questions(size: int) -> Iterator[tuple[str, prompts.Prompt]]:
    turns = [
        Turn(n, 1, str(n), role, form, text, at=n, failed=form == "result")
        for n, (role, form, text) in enumerate(SESSION, 1)
    ]
    lines = worklog.distil(turns, BUDGET)
    yield "Segment", prompts.to_observe(turns, lines, BUDGET, size)
    yield "Meta", prompts.to_fold(lines, worklog.fold(lines, BUDGET // 2), BUDGET // 2, size)
    yield (
        "Handoff",
        prompts.to_hand_off(turns, [line for line in lines if line.kind == "open"], size),
    )


def show(label: str, text: str) -> None:
    print(f"  {label:9}{''.join(c if c.isprintable() else ' ' for c in text[:300])}")


async def try_model(settings: LlmSettings) -> None:
    for name, prompt in questions(prompt_size(settings)):
        reply = await complete(settings, prompt, time.time)
        checked = check(reply.text, prompt, cut_short=reply.cut_short)
        print(f"{name} ({reply.tokens or 'uncounted'} tokens)")
        for line in checked.kept:
            show("kept", worklog.as_text([line]))
        for row, reason in checked.dropped:
            show("dropped", f"({reason}) {row}")
        for line in checked.restored:
            show("restored", worklog.as_text([line]))
        if checked.fault:
            show("fallback", f"{checked.fault}, so the extracted lines stand")
            show("reply", reply.text)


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
