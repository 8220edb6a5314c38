"""The `sentence-transformers` extra, on real models."""

import json
import shutil
import socket

import numpy as np
import pytest

from memoryd.models.base import has_extra
from memoryd.models.embedder import load_embedder, load_reranker, model_tag
from memoryd.models.transformers import TransformersEmbedder
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.settings import EmbeddingSettings
from tests.support.requiring import require
from tests.support.service import serve, turn

DEFAULT = EmbeddingSettings().model
# The default model under its short name, which runs on torch like any other.
ON_TORCH = "all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TEXTS = [
    "The puppy chewed through a cable",
    "TypeError: parseConfig is not a function at src/app.ts:12",
    "数据库迁移必须先备份",
    "We moved the nightly report to the replica, because it locked the orders table. " * 40,
]

pytestmark = pytest.mark.timeout(300)  # The first test imports torch and downloads a model.


@pytest.fixture(scope="module", autouse=True)
def _extra():
    require(has_extra(), "torch is not installed: run `scripts/install dev sentence-transformers`")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    load_embedder(ON_TORCH)._model.save(str(folder), create_model_card=False)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


def edit(file, change):
    file.write_text(json.dumps(change(json.loads(file.read_text()))))


def test_torch_agrees_with_onnx():
    on_torch, on_onnx = TransformersEmbedder(DEFAULT), load_embedder(DEFAULT)
    cosines = (on_torch.embed(TEXTS) * on_onnx.embed(TEXTS)).sum(axis=1)
    assert cosines == pytest.approx(1, abs=0.03)  # The export's weights are rounded to a byte.


async def test_a_model_runs_by_name(tmp_path):
    async with serve(tmp_path, embedding={"model": ON_TORCH}) as app:
        await app.add(*(turn(n, text, session=f"s{n}") for n, text in enumerate(TEXTS)))
        assert (await app.wait()).model.state == "ready"
        assert (await app.recall("dog bites wire", kinds=["turn"]))[0].text == TEXTS[0]
    assert len(model_tag(ON_TORCH).partition("@")[2]) == 12


def test_a_folder_keeps_its_pooling_and_is_always_normalised(saved, folder):
    edit(folder / "modules.json", lambda modules: modules[:2])
    edit(folder / "1_Pooling/config.json", lambda config: config | {"pooling_mode": "cls"})
    mean, first = (load_embedder(str(f)).embed(TEXTS) for f in (saved, folder))
    assert np.linalg.norm(first, axis=1) == pytest.approx(1, abs=1e-4)
    assert (mean * first).sum(axis=1).max() < 0.9


def test_declared_prompts_stand_before_queries_and_passages(saved, folder):
    prompts = {"prompts": {"query": "query: ", "passage": "passage: "}}
    edit(folder / "config_sentence_transformers.json", lambda config: config | prompts)
    plain, prompted = load_embedder(str(saved)), load_embedder(str(folder))
    assert prompted.embed(["a dog"], query=True) == pytest.approx(plain.embed(["query: a dog"]))
    assert prompted.embed(["a dog"]) == pytest.approx(plain.embed(["passage: a dog"]))


def test_code_that_comes_with_a_model_is_not_run(folder, tmp_path):
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    edit(folder / "modules.json", lambda m: [m[0], m[1] | {"type": "custom.Pooling"}])
    with pytest.raises(ValueError, match="trust_remote_code"):
        load_embedder(str(folder))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("load", "name"),
    [(load_embedder, DEFAULT), (load_embedder, ON_TORCH), (load_reranker, RERANKER)],
)
def test_a_cached_model_loads_with_no_request(monkeypatch, load, name):
    from huggingface_hub import close_session

    load(name)
    close_session()  # Or an open connection would be used again, unseen.
    asked = []

    def refuse(host, *_, **__):
        asked.append(host)
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    load(name)
    assert asked == []


async def test_the_reranker_adds_most_to_the_answer_not_to_an_echo_of_the_question(tmp_path):
    echo = "Many people ask how people live in Berlin."
    answer = "Berlin has a population of 3.7 million registered inhabitants."
    texts = [echo, answer, "Many tests are slow.", "The site is live.", "People like the logo."]
    async with serve(tmp_path, reranker={"model": RERANKER}, mode="write") as app:
        await app.add(*(turn(n, text, session=f"s{n}") for n, text in enumerate(texts)))
        hits = await app.recall("How many people live in Berlin?")
    assert {hit.text for hit in hits[:2]} == {echo, answer}
    assert max(hits, key=lambda hit: hit.signals["reranker"]).text == answer


def test_the_reranker_takes_any_length_and_number_of_texts():
    reranker = load_reranker(RERANKER)
    assert reranker.score("dog", []).shape == (0,)
    scores = reranker.score("why " * 5000, ["", "because " * 5000])
    assert np.isfinite(scores).tolist() == [True, True]


def test_an_embedding_model_is_refused_as_a_reranker(saved):
    with pytest.raises(ModelUnavailableError, match="not a cross-encoder"):
        load_reranker(str(saved))
