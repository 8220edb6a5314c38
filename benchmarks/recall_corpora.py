"""Two sets of questions with known answers, and the stores that they ask about."""

import json
import re
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.daemon import Daemon, start_daemon
from memoryd.schemas.records import Passage
from memoryd.schemas.replies import Hit
from memoryd.schemas.requests import Recall

CODING_PROJECT = "work"
_ADVERSARIAL = 5  # LoCoMo's category of questions that have no answer.


@dataclass(frozen=True)
class Question:
    request: Recall
    source: str
    """Its conversation or transcript. No source is split between folds."""
    turns: frozenset[str] = frozenset()
    """In chat, the turns that are all needed."""
    answers: tuple[str, ...] = ()
    """In coding, the strings of which any will do."""

    def is_answered_by(self, passage: Passage | Hit) -> bool:
        if self.turns:
            return passage.source_id in self.turns
        text = _bare(passage.text)
        return any(answer in text for answer in self.answers)

    def mark(self, hits: Sequence[Hit]) -> float:
        if self.turns:
            return len(self.turns & {hit.source_id for hit in hits}) / len(self.turns)
        return any(map(self.is_answered_by, hits))


def chat_questions(data: Path) -> list[Question]:
    questions = []
    for sample in json.loads((data / "locomo.json").read_text()):
        name, stored = sample["sample_id"], {turn["source_id"] for turn in _turns(sample)}
        for entry in sample["qa"]:
            cited = stored.intersection(re.findall(r"D\d+:\d+", " ".join(entry["evidence"])))
            if cited and entry["category"] != _ADVERSARIAL:
                request = Recall(query=entry["question"], project=name, kinds=["turn"])
                questions.append(Question(request, name, turns=frozenset(cited)))
    return questions


def coding_questions(data: Path) -> list[Question]:
    return [
        Question(
            Recall(query=entry["question"], project=CODING_PROJECT, limit=30, budget=1500),
            entry["transcript"],
            answers=tuple(map(_bare, entry["answers"])),
        )
        for entry in map(json.loads, (data / "coding-questions.jsonl").read_text().splitlines())
    ]


def build_store(data: Path, database: Path) -> None:
    """Each conversation is a project, and all the transcripts are one more."""
    with start_daemon() as daemon:
        for sample in json.loads((data / "locomo.json").read_text()):
            daemon.api("turns", {"turns": _turns(sample)})
        _import(daemon, sorted({data / question.source for question in coding_questions(data)}))
        daemon.wait()
        with closing(sqlite3.connect(daemon.home / "memory.db")) as live:
            live.execute("VACUUM INTO ?", [str(database)])


def _import(daemon: Daemon, files: list[Path]) -> None:
    command = [sys.executable, "-m", "memoryd", "import", "--project", CODING_PROJECT]
    environment = {"MEMORYD_HOME": str(daemon.home)}
    subprocess.run([*command, *files], env=environment, check=True, stdout=subprocess.DEVNULL)


def _turns(sample: dict[str, Any]) -> list[dict[str, str]]:
    conversation, turns = sample["conversation"], []
    for session in filter(re.compile(r"session_\d+").fullmatch, conversation):
        when = conversation[f"{session}_date_time"]
        began = datetime.strptime(when, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for second, said in enumerate(conversation[session]):
            caption = said.get("blip_caption")
            turns.append(
                {
                    "project": sample["sample_id"],
                    "session": session,
                    "source_id": said["dia_id"],
                    "role": "user",
                    "speaker": said["speaker"],
                    "text": f"{said['text']} [photo: {caption}]" if caption else said["text"],
                    "at": (began + timedelta(seconds=second)).isoformat(),
                }
            )
    return turns


def _bare(text: str) -> str:
    return re.sub(r"[\s`*]+", "", text.casefold())
