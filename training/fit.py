"""Fit the classifiers of `memoryd.distill`, and write their weights.

    python training/fit.py PROMPTS [--evaluate]

PROMPTS is a file of JSON lines, each a real prompt with its `project`, `text`, `reply` and `label`
(lasting, unsure or no) and, if it lasts, the `quote` that does. See README.md beside this file.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from memoryd.distill.classifier import BUCKETS, FITTED_ON, Classifier, Floats, features
from memoryd.models.embedder import load_embedder
from memoryd.notes.rules import marks, remarks
from memoryd.notes.rules.cues import mark_cues, setting_cues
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


def read_prompts(file: Path) -> list[dict]:
    return [json.loads(line) for line in file.read_text("utf-8").split("\n")[:-1]]


def real(prompts: Sequence[dict]) -> Iterator[Example]:
    """Every sentence of a prompt that does not last, and the quoted one of a prompt that does."""
    for prompt in prompts:
        sentences = own_sentences(prompt["text"])
        for sentence in sentences:
            cues = setting_cues(sentence, len(sentences))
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


@cache
def embed(text: str) -> Floats:
    return embedder().embed([text])[0]


def matrix(examples: Sequence[Example], *, meaning: bool = False) -> sparse.csr_matrix:
    rows = [features(example.text, example.cues) for example in examples]
    starts = np.cumsum([0, *(len(buckets) for buckets, _ in rows)])
    buckets, values = (np.concatenate(part) for part in zip(*rows, strict=True))
    wording = sparse.csr_matrix((values, buckets, starts), shape=(len(rows), BUCKETS))
    if not meaning:
        return wording
    vectors = np.array([embed(example.text) for example in examples])
    return sparse.hstack([wording, MEANING_SCALE * vectors]).tocsr()


def fit(examples: Sequence[Example], c: float, *, meaning: bool = False) -> LogisticRegression:
    labels, weights = [e.label for e in examples], [e.weight for e in examples]
    model = LogisticRegression(C=c, solver="newton-cg")
    return model.fit(matrix(examples, meaning=meaning), labels, sample_weight=weights)


def weights_of(model: LogisticRegression) -> dict[str, np.ndarray]:
    weights, bias = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:  # Then only the second label has weights.
        weights, bias = np.hstack([0 * weights, weights]), np.array([0, *bias])
    parts = {
        "bias": bias,
        "wording": weights[:BUCKETS],
        "meaning": MEANING_SCALE * weights[BUCKETS:],
    }
    return {name: part.round(3).astype(np.float16) for name, part in parts.items()}


def save(model: LogisticRegression, file: Path) -> None:
    np.savez_compressed(file, labels=model.classes_, **weights_of(model))


def replied(prompts: Sequence[dict]) -> list[str]:
    """The statements of the real replies, without the last of each, which may be cut short."""
    return sorted({s.text for p in prompts for s in read_statements(p["reply"])[:-1]})


def fit_messages(texts: Sequence[str]) -> LogisticRegression:
    """Traps, decisions and open work are rare, so real replies stand for all that is not one."""
    messages = written("messages.tsv")
    guesses = fit(messages, 30).predict(matrix([Example(text, "") for text in texts]))
    details = [
        Example(text, "detail", weight=0.7)
        for text, guess in zip(texts, guesses, strict=True)
        if guess in ("trap", "decision", "open")
    ]
    return fit(messages + details, 30)


def fit_choices(texts: Sequence[str]) -> LogisticRegression:
    """A choice made in the middle of work is worded unlike a decision in a report."""
    reported = [
        example._replace(label="choice" if example.label == "decision" else "other")
        for example in written("messages.tsv")
    ]
    midway = [example._replace(weight=4) for example in written("choices.tsv")]
    # Few real statements are choices, so all of them count, lightly, as something else.
    usual = [Example(text, "other", weight=0.1) for text in texts]
    return fit(reported + midway + usual, 30)


def fit_kinds(seen: Sequence[Example]) -> LogisticRegression:
    """A real prompt that does not last may still be a complaint or a decision."""
    prompts = written("prompts.tsv")
    passing = [example for example in seen if example.label == "passing"]
    guesses = fit(prompts, 30).predict(matrix([Example(e.text, "") for e in passing]))
    others = [
        Example(example.text, "other", weight=0.15)
        for example, guess in zip(passing, guesses, strict=True)
        if guess not in ("complaint", "decision")
    ]
    return fit(prompts + others, 40)


def marked(seen: Sequence[Example]) -> list[Example]:
    """The sentences with an "always" or the like, as standing orders or as other things."""
    examples = []
    for text, label, *_ in (*written("orders.tsv"), *written("prompts.tsv"), *seen):
        order = marks.without_everywhere(text)
        cues = mark_cues(order)
        lasts = label in ("standing", "rule", "preference", "lasting")
        # A lasting sentence with its mark buried in it is not a model of an unmistakable one.
        buried = lasts and label != "standing" and "mark inside" in cues
        if cues and not buried:
            examples.append(Example(order, "standing" if lasts else "other", cues))
    return examples


def fit_learning(prompts: Sequence[dict]) -> dict[str, LogisticRegression]:
    """Fit every classifier that `memoryd.notes.rules` uses."""
    seen, kinds = list(real(prompts)), written("prompts.tsv")
    lasts = {"rule": "lasting", "preference": "lasting"}
    both = [e._replace(label=lasts.get(e.label, "passing")) for e in kinds] + seen
    own = [Example(e.text, "own", weight=0.15) for e in both]
    return {
        "prompt_kinds": fit_kinds(seen),
        "lasting": fit(both, 10),
        "lasting_by_meaning": fit(both, 10, meaning=True),
        "orders": fit(marked(seen), 30),
        "frames": fit(written("frames.tsv") + own, 60),
    }


def left_out(prompts: Sequence[dict]) -> Iterator[tuple[dict, list[remarks.Remark]]]:
    """Each prompt, and what is read in it with weights that were fitted without its project."""
    for project in sorted({prompt["project"] for prompt in prompts}):
        models = fit_learning([prompt for prompt in prompts if prompt["project"] != project])
        fitted = {
            name: Classifier(tuple(model.classes_), *map(np.float32, weights_of(model).values()))
            for name, model in models.items()
        }
        with patch.object(remarks, "classifier", fitted.__getitem__):
            own = [prompt for prompt in prompts if prompt["project"] == project]
            read = [(p, remarks.read_remarks(own_sentences(p["text"]), embed)) for p in own]
        yield from read


def evaluate(file: Path) -> dict[str, float]:
    """Score what wording alone learns, leaving out one project at a time."""
    prompts, counts = read_prompts(file), Counter()
    for prompt, found in left_out(prompts):
        taken = [remark for remark in found if remark.kind in ("rule", "suggestion")]
        counts[prompt["label"]] += 1
        counts["taken"] += len(taken)
        counts.update(f"rule {prompt['label']}" for remark in taken if remark.kind == "rule")
        if prompt["label"] == "lasting":
            counts["noticed"] += any(holds(remark.text, prompt["quote"]) for remark in taken)
    return {
        "prompts": len(prompts),
        "lasting prompts": counts["lasting"],
        "rules from a lasting prompt": counts["rule lasting"],
        "rules from a doubtful prompt": counts["rule unsure"],
        "rules from any other prompt": counts["rule no"],
        "share of lasting prompts noticed": round(counts["noticed"] / counts["lasting"], 2),
        "rules and suggestions for each prompt": round(counts["taken"] / len(prompts), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("--evaluate", action="store_true", help="score, and write nothing")
    arguments = parser.parse_args()
    if arguments.evaluate:
        for name, figure in evaluate(arguments.prompts).items():
            print(f"{figure:>6} {name}")
        return
    prompts = read_prompts(arguments.prompts)
    models, texts = fit_learning(prompts), replied(prompts)
    models["agent_kinds"] = fit_messages(texts)
    models["choices"] = fit_choices(texts)
    for name, model in models.items():
        save(model, HERE.parent / f"memoryd/distill/weights/{name}.npz")


if __name__ == "__main__":
    main()
