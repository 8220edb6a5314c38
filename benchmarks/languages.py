"""Compare the default embedding model with the multilingual one, on sessions in other languages.

`languages.jsonl` has each question in its sessions' `own` language and in `english`, with a word or
a name that the `answer` has.
"""

import argparse
import json
import subprocess
from pathlib import Path

from benchmarks.daemon import COMMAND, Daemon, start_daemon
from memoryd.doctor.language import MULTILINGUAL_MODEL
from memoryd.schemas.settings import EmbeddingSettings

HITS = 5
Question = dict[str, str]


def is_answered(daemon: Daemon, question: Question, wording: str) -> bool:
    request = {"query": question[wording], "project": question["project"], "limit": HITS}
    hits = daemon.api("recall", request)["hits"]
    return any(question["answer"].casefold() in hit["text"].casefold() for hit in hits)


def measure(model: str, data: Path, questions: list[Question]) -> None:
    projects = sorted({question["project"] for question in questions})
    with start_daemon(MEMORYD_EMBEDDING__MODEL=model) as daemon:
        for project in projects:
            files = sorted((data / project).glob("*.md"))
            command = [*COMMAND, "import", "--project", project, *files]
            subprocess.run(command, env=daemon.environment(), check=True, capture_output=True)
        daemon.wait()
        print(f"{model}: {daemon.cpu_seconds():.0f} CPU-seconds, {daemon.rss_mib():.0f} MiB")
        for project in projects:
            asked = [question for question in questions if question["project"] == project]
            for wording in "own", "english":
                answered = sum(is_answered(daemon, question, wording) for question in asked)
                print(f"  {project}, {wording}: {answered} of {len(asked)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has a folder for each project")
    data = parser.parse_args().data
    lines = Path(__file__).with_suffix(".jsonl").read_text("utf-8").splitlines()
    for model in EmbeddingSettings().model, MULTILINGUAL_MODEL:
        measure(model, data, [json.loads(line) for line in lines])


if __name__ == "__main__":
    main()
