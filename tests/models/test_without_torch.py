import json
import subprocess
import sys

import pytest

from memoryd.models.embedder import load_embedder
from tests.support.models import write_model
from tests.support.service import serve, turn


@pytest.fixture(autouse=True)
def _no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)


async def why_unavailable(home, model):
    async with serve(home, embedding={"model": model}) as app:
        await app.add(turn(1, "the puppy chewed a cable"))
        assert [hit.id for hit in await app.recall("cable", kinds=["turn"])] == ["t1"]
        return (await app.until(lambda status: status.model.error)).model.error


def test_the_default_model_imports_no_torch():
    script = """if True:
        import sys
        from memoryd.models.embedder import load_embedder
        from memoryd.schemas.settings import EmbeddingSettings
        print(load_embedder(EmbeddingSettings().model).embed(["a"]).shape, "torch" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(1, 384) False\n"


@pytest.mark.parametrize(
    ("model", "error"),
    [
        ("intfloat/e5-small-v2", "install the extra, memoryd[sentence-transformers]"),
        ("./no/such/model", "there is no folder './no/such/model'"),
    ],
)
async def test_status_says_why_a_model_cannot_run(tmp_path, model, error):
    assert error in await why_unavailable(tmp_path, model)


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


async def test_recall_goes_on_without_its_reranker(tmp_path):
    async with serve(
        tmp_path, reranker={"model": "cross-encoder/ms-marco-MiniLM-L6-v2"}, mode="write"
    ) as app:
        await app.add(turn(1, "the puppy chewed a cable"))
        recalled = await app.call("recall", query="cable")
        assert [hit.id for hit in recalled.hits] == ["t1"]
        assert "install the extra" in recalled.notice
