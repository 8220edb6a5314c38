import json
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest

from memoryd.models import hub
from memoryd.models.base import EXPORTS
from memoryd.models.embedder import load_embedder, model_tag
from memoryd.schemas.settings import EmbeddingSettings
from tests.support.models import write_model, write_reranker
from tests.support.service import serve, turn


@pytest.fixture(autouse=True)
def _no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)


async def why_unavailable(home, model):
    async with serve(home, embedding={"model": model}) as app:
        await app.add(turn(1, "the puppy chewed a cable"))
        assert [hit.id for hit in await app.recall("cable", kinds=["turn"])] == ["t1"]
        return (await app.until(lambda status: status.model.error)).model.error


def test_the_default_model_imports_no_torch_and_saves_no_id_for_telemetry():
    script = """if True:
        import sys
        from memoryd.models.embedder import load_embedder
        from memoryd.schemas.settings import EmbeddingSettings
        print(load_embedder(EmbeddingSettings().model).embed(["a"]).shape, "torch" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(1, 384) False\n"
    assert list(Path.home().iterdir()) == []


async def test_status_says_that_a_folder_is_missing(tmp_path):
    assert "there is no folder './no/such'" in await why_unavailable(tmp_path, "./no/such")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Stands in for the hub, with a cache of its own. Returns the files that are downloaded."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    published, downloaded = {}, []

    def download(repository, name):
        cached = tmp_path / "cache" / f"models--{repository.replace('/', '--')}"
        file = cached / "snapshots/abc" / name
        for folder in (file.parent, cached / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        (cached / "refs/main").write_text("abc")
        downloaded.append(name)
        return shutil.copy(published[repository] / name, file)

    def files(repository):
        return [str(f.relative_to(published[repository])) for f in published[repository].rglob("*")]

    def publish(repository, folder):
        published[repository] = Path(folder)
        return downloaded

    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.setattr(hub, "list_repo_files", files)
    return publish


def test_a_hub_model_runs_from_its_export_which_is_downloaded_once(tmp_path, publish):
    files = {"1_Pooling/config.json": {"pooling_mode": "cls"}, "model.safetensors": ""}
    downloaded = publish("acme/tiny", write_model(tmp_path / "model", 3, files=files))
    for _ in range(2):
        assert load_embedder("acme/tiny").embed(["cat dog"]).tolist() == [[0, 1, 0]]
    assert downloaded == ["tokenizer.json", "1_Pooling/config.json", "model.onnx"]
    assert model_tag("acme/tiny") == "onnx:acme/tiny@abc"


async def test_a_hub_model_with_no_export_asks_for_the_extra(tmp_path, publish):
    folder = write_model(tmp_path / "model", 3, files={"model.safetensors": ""})
    (tmp_path / "model/model.onnx").unlink()
    publish("acme/tiny", folder)
    assert "install the extra" in await why_unavailable(tmp_path / "home", "acme/tiny")


def test_a_real_export_runs_by_its_own_name():
    default = EmbeddingSettings().model
    by_name, usual = (load_embedder(m).embed(["a dog"]) for m in (EXPORTS[default], default))
    assert by_name == pytest.approx(usual)


@pytest.mark.parametrize(
    "files",
    [
        {"1_Pooling/config.json": {"pooling_mode": "lasttoken"}},
        {"1_Pooling/config.json": {"pooling_mode_max_tokens": True}},
        {"modules.json": [{"type": "sentence_transformers.models.Dense"}]},
    ],
)
async def test_an_export_that_would_run_wrongly_is_refused(tmp_path, files):
    model = write_model(tmp_path / "model", 8, files=files)
    assert "more than mean or CLS pooling" in await why_unavailable(tmp_path / "home", model)


@pytest.mark.parametrize("pooling", [{"pooling_mode": "cls"}, {"pooling_mode_cls_token": True}])
def test_an_export_keeps_its_pooling_even_beside_torch_weights(tmp_path, pooling):
    files = {"1_Pooling/config.json": pooling, "model.safetensors": ""}
    embedder = load_embedder(write_model(tmp_path, 3, files=files))
    assert embedder.embed(["cat dog"]).tolist() == [[0, 1, 0]]


async def test_recall_puts_the_query_prompt_before_a_query_alone(tmp_path):
    model = write_model(tmp_path / "model", 8)
    prompts = {"prompts": {"query": "cat "}}
    (tmp_path / "model/config_sentence_transformers.json").write_text(json.dumps(prompts))
    async with serve(tmp_path / "home", embedding={"model": model}) as app:
        await app.add(turn(1, "the kitten sat"), turn(2, "the puppy ran", session="s2"))
        await app.wait()
        assert [hit.id for hit in await app.recall("anything", kinds=["turn"])][:1] == ["t1"]


async def test_an_exported_reranker_orders_all_but_strict_recalls(tmp_path):
    reranker = {"model": write_reranker(tmp_path / "model", favourite="kitten")}
    async with serve(tmp_path / "home", reranker=reranker, mode="write") as app:
        await app.add(
            turn(1, "the puppy chewed a cable"),
            turn(2, "a kitten chewed a cable", session="s2"),
            turn(3, "the invoice is late", session="s3"),
        )
        hits = await app.recall("puppy chewed cable")
        strict = await app.call("recall", query="puppy chewed cable", strict=True)
    assert [hit.id for hit in hits if hit.signals["reranker"] > 0] == ["t2"]
    assert (strict.hits[0].id, strict.notice) == ("t1", None)
    assert "reranker" not in strict.hits[0].signals


async def test_recall_goes_on_when_its_reranker_is_an_embedder(tmp_path):
    reranker = {"model": write_model(tmp_path / "model", 8)}
    async with serve(tmp_path / "home", reranker=reranker, mode="write") as app:
        await app.add(turn(1, "the puppy chewed a cable"))
        recalled = await app.call("recall", query="cable")
    assert [hit.id for hit in recalled.hits] == ["t1"]
    assert "not a cross-encoder" in recalled.notice


async def test_a_reranker_is_refused_as_an_embedder(tmp_path):
    model = write_reranker(tmp_path / "model", favourite="kitten")
    assert "is it a reranker?" in await why_unavailable(tmp_path / "home", model)
