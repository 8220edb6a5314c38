from memoryd.models.base import EXPORTS, ONNX_WEIGHTS
from memoryd.models.hub import fetch
from memoryd.schemas.settings import EmbeddingSettings
from tests.support.service import serve, turn


async def test_what_is_acknowledged_is_found_by_keyword_with_encoding_paused(tmp_path):
    async with serve(tmp_path) as app:
        await app.call("pause", worker="encoding")
        await app.add(turn(1, "ECONNRESET from the ledger service"))
        assert (await app.remember("ECONNRESET means a retry")).outcome == "queued"
        assert {hit.id for hit in await app.recall("econnreset")} == {"t1", "m1"}
        assert "means a retry" not in await app.context()


async def test_what_an_agent_wrote_long_ago_is_embedded_by_its_gist(tmp_path, monkeypatch):
    said = "The `retry_limit` of 5 in 9f3c2a71 is why the utf8 retry gave up."
    old = {"at": "2025-01-01T00:00:00Z", "session": "old"}
    async with serve(tmp_path) as app:
        embedder, embedded = await app.runtime.embedder.get(None), []
        embed = embedder.embed
        monkeypatch.setattr(embedder, "embed", lambda t, **k: embedded.extend(t) or embed(t, **k))
        await app.add(
            turn("prompt", f"Old prompt. {said}", **old),
            turn("reply", f"Old reply. {said}", "assistant", **old),
            turn("chinese", "端口改成了8080。", "assistant", **old),
            turn("numbers", "1 + 2", "assistant", **old),
            turn("new", f"New reply. {said}", "assistant"),
        )
        await app.wait()
        assert set(embedded) >= {
            *(f"Old prompt. {said}", f"New reply. {said}", "端口改成了8080。", "1 + 2"),
            "Old reply retry limit utf8 gave up",
        }
        found = await app.recall("What made it stop trying again?", session="old")
        assert next(hit for hit in found if hit.source_id == "reply").signals["similarity"] > 0


async def test_prose_and_failures_are_embedded_and_the_rest_is_found_by_keyword(tmp_path):
    async with serve(tmp_path) as app:
        await app.call("pause", worker="encoding")
        await app.add(
            turn("prompt", "Why is the build red?"),
            turn("call", "make quux", "tool", form="call", tool="Bash", call_id="1"),
            turn("failure", "make: no rule for that", "tool", call_id="1", failed=True),
            turn("output", "all: frobnicate", "tool", call_id="2"),
            turn("reply", "We decided to drop the target, because nothing uses it.", "assistant"),
        )
        assert (await app.wait()).counts.distillations == 1
        passages = app.runtime.store.read.passages
        waiting = await passages.get(await passages.unembedded(app.runtime.embedder.tag, 20))
        of_sessions = {p.source_id for p in waiting if p.ref.kind != "memory"}
        assert of_sessions == {"prompt", "failure", "reply"}
        await app.call("resume", worker="encoding")
        await app.wait()
        for word, source in ("quux", "call"), ("frobnicate", "output"):
            assert source in [hit.source_id for hit in await app.recall(word)]


def install_model(folder):
    repository = EXPORTS[EmbeddingSettings().model]
    for name in ("tokenizer.json", ONNX_WEIGHTS[0]):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(fetch(repository, name))


async def test_with_no_model_keywords_answer_and_vectors_catch_up_later(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    embedding = {"model": str(folder), "retry_seconds": 0.05}
    async with serve(tmp_path / "home", embedding=embedding, workers={"poll_seconds": 0.05}) as app:
        await app.add(turn(1, "the puppy chewed a cable"))
        assert (await app.remember("Squash before merging")).outcome == "stored"
        assert (await app.remember("squash before merging.")).outcome == "duplicate"
        status = await app.wait()
        assert (status.model.state, status.workers["encoding"].state) == ("unavailable", "blocked")
        assert str(folder) in status.model.error
        assert status.set_aside == []
        recalled = await app.call("recall", query="cable", kinds=["turn"])
        assert [hit.id for hit in recalled.hits] == ["t1"]
        assert "keyword only" in recalled.notice
        assert await app.recall("dog") == []

        install_model(folder)
        status = await app.until(lambda status: status.workers["encoding"].backlog == 0)
        assert status.model.state == "ready"
        assert (await app.recall("dog", kinds=["turn"]))[0].id == "t1"
