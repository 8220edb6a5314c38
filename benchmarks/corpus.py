"""Build a large home to time searches on. The same data and size always give the same corpus.

A built home is reused: delete it after changing how text is indexed.
"""

import argparse
import asyncio
import json
import random
import shutil
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.long_session import real_turns
from memoryd.config.home import Home
from memoryd.models.embedder import load_embedder
from memoryd.reading.outputs import reading_tokens
from memoryd.schemas.records import DAY, Role, Turn
from memoryd.schemas.settings import Settings
from memoryd.store.search import Floats
from memoryd.store.sqlite.store import open_sqlite
from memoryd.store.tables import Tables
from memoryd.store.tables.deliveries import Arrival
from memoryd.text.passages import cut_passages, turn_category

MODEL = Settings().embedding.model
PROJECTS = tuple(f"project-{n}" for n in range(10))
SESSION_PASSAGES = 100
TIMED_QUESTIONS, WARM_UP_QUESTIONS = 300, 30
_REAL_TEXTS = 8000
_SHORTEST, _LONGEST = 120, 270
_AT_ONCE = 100 * SESSION_PASSAGES
# A made-up vector's parts: those of its two texts, and the difference of two others as noise.
_BLEND = np.array([0.8, 0.5, 0.2, -0.2], np.float32)
_DIGITS = "0123456789"
_ROLES: tuple[Role, Role] = ("user", "assistant")


@dataclass(frozen=True)
class Corpus:
    """Row `n` of the texts and of the vectors is the passage whose id is `n + 1`."""

    folder: Path
    size: int

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def texts(self) -> list[str]:
        with (self.folder / "texts.jsonl").open() as lines:
            return [json.loads(line) for line in lines]

    def vectors(self) -> Floats:
        vectors: Floats = np.load(self.folder / "vectors.npy", mmap_mode="r")
        return vectors

    def describe(self) -> str:
        return (self.folder / "about.txt").read_text()


def project_of(row: int) -> str:
    return PROJECTS[row // SESSION_PASSAGES % len(PROJECTS)]


def questions(data: Path) -> tuple[list[str], list[str]]:
    """Real questions to warm up with, and others to time, about coding and chat."""
    lines = (data / "coding-questions.jsonl").read_text().splitlines()
    coding = sorted({json.loads(line)["question"] for line in lines})
    samples = json.loads((data / "locomo.json").read_text())
    chat = sorted({qa["question"] for sample in samples for qa in sample["qa"]})
    chance, wanted = random.Random(0), WARM_UP_QUESTIONS + TIMED_QUESTIONS
    asked = (coding + chance.sample(chat, len(chat)))[:wanted]
    chance.shuffle(asked)
    return asked[:WARM_UP_QUESTIONS], asked[WARM_UP_QUESTIONS:]


def load_corpus(data: Path, cache: Path, size: int) -> Corpus:
    """Build it unless `cache` has it."""
    corpus = Corpus(cache / str(size), size)
    if not corpus.home.exists():
        unfinished = corpus.folder / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        asyncio.run(_build(corpus, unfinished, *_real(data, cache)))
        unfinished.rename(corpus.home)
    asyncio.run(_upgrade(corpus))
    return corpus


async def _upgrade(corpus: Corpus) -> None:
    async with open_sqlite(locate_home(corpus.home).database, writes=True):
        pass


def locate_home(folder: Path) -> Home:
    return Home.locate({"MEMORYD_HOME": str(folder)})


def _real(data: Path, cache: Path) -> tuple[list[str], Floats]:
    """Distinct texts in their original order, and the model's vectors of them."""
    texts_file, vectors_file = cache / "real.json", cache / "real.npy"
    if not texts_file.exists():
        pieces: dict[str, bool] = {}
        for text, embedded in _sources(data):
            for piece in textwrap.wrap(" ".join(text.split()), _LONGEST):
                if len(piece) >= _SHORTEST:
                    pieces.setdefault(piece, embedded)
        # Tool output would swamp the rest, so it only makes up the number.
        shuffled = random.Random(0).sample(list(pieces), len(pieces))
        kept = set(sorted(shuffled, key=lambda piece: not pieces[piece])[:_REAL_TEXTS])
        texts = [piece for piece in pieces if piece in kept]
        np.save(vectors_file, load_embedder(MODEL).embed(texts))
        texts_file.write_text(json.dumps(texts))
    return json.loads(texts_file.read_text()), np.load(vectors_file)


def _sources(data: Path) -> Iterator[tuple[str, bool]]:
    """Every passage, and whether memoryd would embed it."""
    for turn in real_turns(data / "transcripts"):
        category = turn_category(turn["role"], turn["form"] or "message", turn["failed"])
        text = turn["text"]
        yield from ((text[c.start : c.stop], c.embed) for c in cut_passages(text, category))
    for sample in json.loads((data / "locomo.json").read_text()):
        for session in sample["conversation"].values():
            if isinstance(session, list):
                yield from ((f"{turn['speaker']}: {turn['text']}", True) for turn in session)


def _passages(real: Sequence[str], vectors: Floats, size: int) -> Iterator[tuple[str, Floats]]:
    """The real ones, then lap after lap of them, each with another's ending and other digits."""
    chance = random.Random(0)
    words = [text.split() for text in real]
    for row in range(size):
        lap, first = divmod(row, len(real))
        if not lap:
            yield real[first], vectors[first]
            continue
        others = chance.sample(range(len(real)), 3)
        head, tail = words[first], words[others[0]]
        text = " ".join(head[: len(head) * 2 // 3] + tail[len(tail) * 2 // 3 :])
        digits = str.maketrans(_DIGITS, "".join(random.Random(lap).sample(_DIGITS, len(_DIGITS))))
        blend = _BLEND @ vectors[[first, *others]]
        yield text.translate(digits), blend / np.linalg.norm(blend)


async def _build(corpus: Corpus, folder: Path, real: list[str], real_vectors: Floats) -> None:
    home = locate_home(folder)
    home.create()
    size, characters = corpus.size, 0
    vectors = np.empty((size, real_vectors.shape[1]), np.float32)
    passages = _passages(real, real_vectors, size)
    times = np.linspace(time.time() - 365 * DAY, time.time() - DAY, size).tolist()
    async with open_sqlite(home.database, writes=True) as store:
        with (corpus.folder / "texts.jsonl").open("w") as lines:
            for start in range(0, size, _AT_ONCE):
                rows, arrivals = range(start, min(start + _AT_ONCE, size)), []
                for row, (text, vector) in zip(rows, passages, strict=False):
                    vectors[row] = vector
                    characters += len(text)
                    print(json.dumps(text), file=lines)
                    arrivals.append(_arrival(row, text, times[row]))
                async with store.write() as tables:
                    for n in range(0, len(rows), SESSION_PASSAGES):
                        await _add_session(tables, start + n, arrivals[n : n + SESSION_PASSAGES])
                    await tables.passages.set_vectors(MODEL, {n + 1: vectors[n] for n in rows})
        [last] = await store.read.passages.get([size, size + 1])
        if last.source_id != str(size - 1) or await store.read.passages.count_unembedded(MODEL):
            raise RuntimeError("the passages do not line up with their vectors")
    np.save(corpus.folder / "vectors.npy", vectors)
    (corpus.folder / "about.txt").write_text(
        f"{size:,} passages of {characters / size:.0f} characters on average, in {len(PROJECTS)}"
        f" projects. {min(len(real), size):,} are real and embedded by the model. The rest are"
        " spliced from those, with synthesised vectors: blends of the real ones, with noise."
    )


def _arrival(row: int, text: str, at: float) -> Arrival:
    role = _ROLES[row % 2]
    category = turn_category(role, "message", failed=False)
    turn = Turn(0, 0, str(row), role, "message", text, at)
    cuts = cut_passages(text, category)
    return Arrival(turn, category, cuts, reading_tokens(role, text), "api", None)


async def _add_session(tables: Tables, row: int, arrivals: list[Arrival]) -> None:
    project = await tables.projects.ensure(project_of(row))
    session = await tables.sessions.add(project.id, "", f"session-{row}", None)
    await tables.turns.add(
        session, await tables.deliveries.record([session], arrivals), time.time()
    )
    # Marked as distilled and handed off, so that a daemon has no backlog. A turn is one passage.
    await tables.sessions.advance(session, row + len(arrivals), sealed=True)
    [session] = await tables.sessions.get([session.id])
    await tables.handoffs.advance(session, await tables.handoffs.progress(session.id), None)


def corpus_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    holds = "holds transcripts/, locomo.json and coding-questions.jsonl"
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help=holds)
    keeps = "keeps corpora and indexes between runs"
    parser.add_argument("--cache", type=Path, required=True, metavar="FOLDER", help=keeps)
    parser.add_argument("--passages", type=int, default=100_000)
    return parser


def main() -> None:
    options = corpus_parser(__doc__).parse_args()
    corpus = load_corpus(options.data, options.cache, options.passages)
    print(f"{corpus.home}: {corpus.describe()}")


if __name__ == "__main__":
    main()
