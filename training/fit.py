"""Fit the classifiers of `memoryd.distill`, and write their weights.

    python training/fit.py PROMPTS [--without PROJECT] [--out FOLDER]

PROMPTS is a file of JSON lines, each a real prompt with its `project`, `text`, `reply` and `label`
(lasting, unsure or no) and, if it lasts, the `quote` that does. See README.md beside this file.
"""

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from memoryd.distill.classifier import BUCKETS, FITTED_ON, features
from memoryd.models.embedder import load_embedder
from memoryd.notes.rules.setting import cues_of
from memoryd.reading.statements import read_statements
from memoryd.reading.typed import own_sentences

HERE = Path(__file__).parent
# The weight of a real sentence, beside a written one's 1. Real lasting ones are scarce.
LASTING_WEIGHT, PASSING_WEIGHT = 4, 0.5
# An embedding has more to say than a sentence's words, and would otherwise drown them.
MEANING_SCALE = 0.7


class Example(NamedTuple):
    text: str
    label: str
    cues: Sequence[str] = ()
    weight: float = 1


def written(name: str) -> list[Example]:
    rows = (line.split("\t") for line in (HERE / name).read_text("utf-8").splitlines())
    return [Example(text, label) for label, text in rows]


def real(prompts: Path, without: str | None) -> Iterator[Example]:
    """Every sentence of a prompt that does not last, and the quoted one of a prompt that does."""
    for prompt in map(json.loads, prompts.read_text("utf-8").split("\n")[:-1]):
        sentences = [] if prompt["project"] == without else own_sentences(prompt["text"])
        for sentence in sentences:
            cues = cues_of(sentence, len(sentences), prompt["reply"])
            if prompt["label"] == "no":
                yield Example(sentence, "passing", cues, PASSING_WEIGHT)
            elif prompt["label"] == "lasting" and holds(sentence, prompt["quote"]):
                yield Example(sentence, "lasting", cues, LASTING_WEIGHT)


def holds(sentence: str, quote: str) -> bool:
    said, quoted = (set(re.findall(r"[a-z\d]+|\w", text.lower())) for text in (sentence, quote))
    return len(said & quoted) >= 0.6 * len(quoted)


@cache
def embedder():
    return load_embedder(FITTED_ON)


def matrix(examples: Sequence[Example], *, meaning: bool = False) -> sparse.csr_matrix:
    rows = [features(example.text, example.cues) for example in examples]
    starts = np.cumsum([0, *(len(buckets) for buckets, _ in rows)])
    buckets, values = (np.concatenate(part) for part in zip(*rows, strict=True))
    wording = sparse.csr_matrix((values, buckets, starts), shape=(len(rows), BUCKETS))
    if not meaning:
        return wording
    vectors = np.array([embedder().embed([example.text])[0] for example in examples])
    return sparse.hstack([wording, MEANING_SCALE * vectors]).tocsr()


def fit(examples: Sequence[Example], c: float, *, meaning: bool = False) -> LogisticRegression:
    labels, weights = [e.label for e in examples], [e.weight for e in examples]
    model = LogisticRegression(C=c, solver="newton-cg")
    return model.fit(matrix(examples, meaning=meaning), labels, sample_weight=weights)


def save(model: LogisticRegression, file: Path) -> None:
    weights, bias = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:  # Then only the second label has weights.
        weights, bias = np.hstack([0 * weights, weights]), np.array([0, *bias])
    parts = {
        "bias": bias,
        "wording": weights[:BUCKETS],
        "meaning": MEANING_SCALE * weights[BUCKETS:],
    }
    halves = {name: part.round(3).astype(np.float16) for name, part in parts.items()}
    np.savez_compressed(file, labels=model.classes_, **halves)


def replied(prompts: Path) -> list[str]:
    """The statements of the real replies, without the last of each, which may be cut short."""
    replies = (json.loads(line)["reply"] for line in prompts.read_text("utf-8").split("\n")[:-1])
    return sorted({s.text for reply in replies for s in read_statements(reply)[:-1]})


def fit_messages(prompts: Path) -> LogisticRegression:
    """Traps, decisions and open work are rare, so real replies stand for all that is not one."""
    messages = written("messages.tsv")
    texts = replied(prompts)
    guesses = fit(messages, 30).predict(matrix([Example(text, "") for text in texts]))
    details = [
        Example(text, "detail", weight=0.7)
        for text, guess in zip(texts, guesses, strict=True)
        if guess in ("trap", "decision", "open")
    ]
    return fit(messages + details, 30)


def fit_choices(prompts: Path) -> LogisticRegression:
    """A choice made in the middle of work is worded unlike a decision in a report."""
    reported = [
        example._replace(label="choice" if example.label == "decision" else "other")
        for example in written("messages.tsv")
    ]
    midway = [example._replace(weight=4) for example in written("choices.tsv")]
    # Few real statements are choices, so all of them count, lightly, as something else.
    usual = [Example(text, "other", weight=0.1) for text in replied(prompts)]
    return fit(reported + midway + usual, 30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("--without", help="a project to leave out, to cross-validate")
    parser.add_argument("--out", type=Path, default=HERE.parent / "memoryd/distill/weights")
    arguments = parser.parse_args()
    prompts, seen = written("prompts.tsv"), list(real(arguments.prompts, arguments.without))

    save(fit_messages(arguments.prompts), arguments.out / "agent_kinds.npz")
    save(fit_choices(arguments.prompts), arguments.out / "choices.npz")

    # A real prompt that does not last may still be a complaint or a decision.
    passing = [example for example in seen if example.label == "passing"]
    guesses = fit(prompts, 30).predict(matrix([Example(e.text, "") for e in passing]))
    others = [
        Example(example.text, "other", weight=0.15)
        for example, guess in zip(passing, guesses, strict=True)
        if guess not in ("complaint", "decision")
    ]
    save(fit(prompts + others, 40), arguments.out / "prompt_kinds.npz")

    lasts = {"rule": "lasting", "preference": "lasting"}
    both = [e._replace(label=lasts.get(e.label, "passing")) for e in prompts] + seen
    save(fit(both, 10), arguments.out / "lasting.npz")
    save(fit(both, 10, meaning=True), arguments.out / "lasting_by_meaning.npz")


if __name__ == "__main__":
    main()
