"""Fit the model that chooses quotations, and score it leaving out one project at a time.

    python training/evaluate.py DATA [--labels FILE] [--set-aside] [--rules] [--write]

DATA has a folder of transcripts for each project under `projects/`. See README.md beside this file.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fit import Example, evaluate, fit, save
from sessions import Recorded, read_project, statement_key, transcripts
from sklearn.linear_model import LogisticRegression

from memoryd.briefing.choosing import Said, choose_quotes
from memoryd.distill.classifier import Classifier, read_weights
from memoryd.distill.handoff import write_handoff
from memoryd.distill.quoting import candidates
from memoryd.schemas.records import Quote

HERE = Path(__file__).parent
# No weights are fitted on these. They are scored only with --set-aside.
SET_ASIDE = (
    *("agent-swarm", "cipher-box", "cyspbot", "emailbuddy"),
    *("hk", "mlflow-widgets", "starcar", "translate"),
)
REGULARISATION = 0.3
# Quoting what was overtaken is worse than quoting what is merely idle.
OVERTAKEN_WEIGHT = 3
# Each session is scored in this much room, as it would be beside a few others.
SESSION_CHARS = 1500

Key = tuple[str, str]  # A session's id, and a statement's key.


class Note(NamedTuple):
    weight: int
    statements: frozenset[Key]


@dataclass
class Project:
    name: str
    sessions: list[Recorded]
    notes: list[Note] = field(default_factory=list)
    overtaken: set[Key] = field(default_factory=set)
    examples: list[Example] = field(default_factory=list)


class Score(NamedTuple):
    needs: float
    """The share of the notes, by weight, of which a cited statement is quoted."""
    cited: float
    """The share of the quoted text that a note cites."""
    overtaken: float
    """The share of it that its session later made untrue."""


def load(data: Path, labels: Path, names: Sequence[str] | None = None) -> list[Project]:
    rows = defaultdict(list)
    for row in map(json.loads, labels.read_text("utf-8").splitlines()):
        rows[row["project"]].append(row)
    files, projects = transcripts(data), []
    for name in (name for name in rows if name in files and (names is None or name in names)):
        project = Project(name, read_project(name, files[name]))
        for row in rows[name]:
            keys = frozenset((session, key) for session, _, key in row["statements"])
            if row["kind"] == "overtaken":
                project.overtaken |= keys
            else:
                project.notes.append(Note(row["weight"], keys))
        project.examples = examples(project)
        projects.append(project)
    return projects


def examples(project: Project) -> list[Example]:
    weights = {key: note.weight for note in sorted(project.notes) for key in note.statements}
    found = []
    for recorded in project.sessions:
        for each in candidates(recorded.reading):
            key = recorded.session.name, statement_key(each.statement.text)
            idle = OVERTAKEN_WEIGHT if key in project.overtaken else 1
            label = "needed" if key in weights else "idle"
            found.append(Example(each.statement.text, label, each.cues, weights.get(key, idle)))
    return found


def fitted(projects: Sequence[Project]) -> Classifier:
    return as_classifier(fit([e for p in projects for e in p.examples], REGULARISATION))


def as_classifier(model: LogisticRegression) -> Classifier:
    """The model as memoryd would load it, with its weights rounded."""
    with TemporaryDirectory() as folder:
        save(model, file := Path(folder, "weights.npz"))
        return read_weights(file)


def score(project: Project, model: Classifier | None) -> Score:
    """With no model, the room is filled from the last closing messages and prompts."""
    quoted: dict[Key, int] = {}
    for recorded in project.sessions:
        texts = chosen(recorded, model) if model else pasted(recorded)
        quoted |= {(recorded.session.name, statement_key(text)): len(text) for text in texts}
    cited = {key for note in project.notes for key in note.statements}
    held = sum(note.weight for note in project.notes if note.statements & quoted.keys())
    whole = max(sum(quoted.values()), 1)
    return Score(
        held / sum(note.weight for note in project.notes),
        sum(size for key, size in quoted.items() if key in cited) / whole,
        sum(size for key, size in quoted.items() if key in project.overtaken) / whole,
    )


def chosen(recorded: Recorded, model: Classifier) -> list[str]:
    handoff = write_handoff(recorded.session, recorded.reading, model)
    quotes: list[Quote] = choose_quotes([handoff], SESSION_CHARS, Said())
    return [quote.text for quote in quotes]


def pasted(recorded: Recorded) -> list[str]:
    texts, room = [], SESSION_CHARS
    for exchange in reversed(recorded.reading.exchanges):
        for message in filter(None, (exchange.prompt, exchange.closing)):
            for statement in message.statements:
                if (room := room - len(statement.text) - 1) < 0:
                    return texts
                texts.append(statement.text)
    return texts


def report(title: str, scores: dict[str, tuple[Score, Score]]) -> Score:
    print(f"{title:28}needs  cited  overtaken   (by pasting)")
    means = [
        Score(*map(mean, zip(*side, strict=True))) for side in zip(*scores.values(), strict=True)
    ]
    for name, (ours, theirs) in [*scores.items(), ("mean", means)]:
        print(f"{name:28}{ours[0]:.2f}   {ours[1]:.2f}   {ours[2]:.2f}        ", end="")
        print(f"({theirs[0]:.2f}   {theirs[1]:.2f}   {theirs[2]:.2f})")
    return means[0]


def leave_one_out(projects: Sequence[Project]) -> dict[str, tuple[Score, Score]]:
    return {
        project.name: (
            score(project, fitted([other for other in projects if other is not project])),
            score(project, None),
        )
        for project in projects
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--labels", type=Path, default=HERE / "notes.jsonl")
    parser.add_argument("--set-aside", action="store_true", help="score those projects too")
    parser.add_argument("--write", action="store_true", help="write the weights that memoryd uses")
    parser.add_argument("--rules", action="store_true", help="score the learning of rules too")
    arguments = parser.parse_args()
    wanted = [name for name in transcripts(arguments.data) if name not in SET_ASIDE]
    tuning = load(arguments.data, arguments.labels, wanted)
    report("Left out in turn", leave_one_out(tuning))
    model = fit([example for project in tuning for example in project.examples], REGULARISATION)
    if arguments.set_aside:
        aside = load(arguments.data, arguments.labels, SET_ASIDE)
        report(
            "Set aside", {p.name: (score(p, as_classifier(model)), score(p, None)) for p in aside}
        )
    if (prompts := arguments.data / "prompts.jsonl").exists() and arguments.rules:
        print("Rules by wording:", {name: round(n, 3) for name, n in evaluate(prompts).items()})
    if arguments.write:
        save(model, HERE.parent / "memoryd/distill/weights/quotes.npz")


if __name__ == "__main__":
    main()
