"""What one more exchange costs the daemon, in a short session and in a long one.

The session is still running: its transcript grows, and hooks tell of each prompt and each stop.
"""

import random
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.daemon import Daemon
from benchmarks.first_import import warm_daemon
from benchmarks.history import Session
from benchmarks.targets import Target, conclude

SHORT, LONG = 200, 5000
TURNS_IN_EXCHANGE = 10
ROUNDS = 10
_QUIET_SECONDS = 0.5

_random = random.Random(1)


def name() -> str:
    return "".join(_random.choice("bdfgklmnprstvz") + _random.choice("aeiou") for _ in range(3))


def write_exchange(session: Session, topic: str) -> str:
    """Write all that follows a prompt, and return the closing message."""
    file, now = f"src/{name()}.py", datetime.now(UTC)
    listing = "\n".join(f"{n}\t{name()} = load_{topic}({n})" for n in range(60))
    for tool, arguments, output, failed in (
        ("Read", {"file_path": file}, listing, False),
        ("Bash", {"command": "pytest -q"}, f"FAILED test_{topic} - KeyError: '{name()}'", True),
        ("Edit", {"file_path": file, "old_string": "a", "new_string": topic}, "Updated.", False),
        ("Bash", {"command": "pytest -q"}, "14 passed in 0.31s", False),
    ):
        call = {"type": "tool_use", "id": uuid.uuid4().hex, "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        session.say("assistant", [call], now)
        session.say("user", [result | {"is_error": failed}], now)
    closing = f"The {topic} report now reads from `{file}`, because {name()} was too slow."
    session.say("assistant", closing, now)
    return closing


def write_prompt(session: Session, topic: str) -> str:
    prompt = f"Make the {topic} report faster, and keep the {name()} column as it is."
    session.say("user", prompt, datetime.now(UTC))
    return prompt


def tell(daemon: Daemon, session: Session, event: str, **fields: str) -> None:
    fields |= {"session_id": session.id, "cwd": session.cwd, "transcript_path": str(session.file)}
    daemon.api("hook", {"id": uuid.uuid4().hex, "event": fields | {"hook_event_name": event}})


def begin(daemon: Daemon, folder: Path, turns: int) -> Session:
    session = Session(folder, f"/projects/of-{turns}")
    for _ in range(turns // TURNS_IN_EXCHANGE):
        write_prompt(session, topic := name())
        write_exchange(session, topic)
    tell(daemon, session, "Stop")
    daemon.wait()
    exchange_cost(daemon, session)  # It is running again.
    return session


def exchange_cost(daemon: Daemon, session: Session) -> float:
    before, topic = daemon.exact_cpu_seconds(), name()
    tell(daemon, session, "UserPromptSubmit", prompt=write_prompt(session, topic))
    time.sleep(_QUIET_SECONDS)
    tell(daemon, session, "Stop", last_assistant_message=write_exchange(session, topic))
    daemon.settle(_QUIET_SECONDS)
    return daemon.exact_cpu_seconds() - before


def main() -> None:
    with TemporaryDirectory(prefix="memoryd-benchmark-") as folder, warm_daemon() as daemon:
        sessions = [begin(daemon, Path(folder), turns) for turns in (SHORT, LONG)]
        rounds = [[exchange_cost(daemon, each) for each in sessions] for _ in range(ROUNDS)]
    short, long = map(mean, zip(*rounds, strict=True))
    print(f"CPU seconds an exchange: {short:.3f} at {SHORT:,} turns, {long:.3f} at {LONG:,}")
    conclude([Target("the long session's over the short one's", long / short, "at most", 1.5)])


if __name__ == "__main__":
    main()
