"""Embedding through an OpenAI-compatible server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.models import MEANINGS
from tests.support.service import serve, turn


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.asked.append((self.path, self.headers["authorization"], body["model"]))
        server.texts += body["input"]
        data = [
            {"index": n, "embedding": self.vector(text)} for n, text in enumerate(body["input"])
        ]
        status, reply = server.fault or (200, {"data": data[::-1]})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def vector(self, text):
        found = [5.0 * any(word in text for word in words) for words in MEANINGS]
        return found + [0.1] * self.server.padding

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.asked, server.fault, server.padding = [], None, 1
        server.texts = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def served(home, server, path="/v1"):
    url = f"http://127.0.0.1:{server.server_port}{path}"
    embedding = {"url": url, "model": "tiny", "api_key": "key-1", "retry_seconds": 0.05}
    return serve(home, embedding=embedding, workers={"poll_seconds": 0.05})


async def best(app, query):
    return [hit.id for hit in await app.recall(query, kinds=["turn"])][:1]


@pytest.mark.parametrize("path", ["", "/v1/", "/v1/embeddings"])
async def test_passages_and_queries_are_embedded_by_the_server(tmp_path, server, path):
    async with served(tmp_path, server, path) as app:
        await app.add(turn(1, "the kitten sat"), turn(2, "the puppy ran", session="s2"))
        await app.wait()
        assert (await best(app, "cat"), await best(app, "dog")) == (["t1"], ["t2"])
    assert set(server.asked) == {("/v1/embeddings", "Bearer key-1", "tiny")}


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ((503, {"error": "key-1"}), "HTTP 503"),
        ((200, {"data": []}), "not a vector for each text"),
        ((200, ["what"]), "not a vector for each text"),
    ],
)
async def test_while_the_server_fails_keywords_answer_and_nothing_is_set_aside(
    tmp_path, server, fault, error
):
    async with served(tmp_path, server) as app:
        await app.until(lambda status: status.model.state == "ready")
        server.fault = fault
        assert "keyword only" in (await app.call("recall", query="puppy")).notice
        server.fault = None
        await app.add(turn(1, "the kitten sat"))
        await app.until(lambda status: not status.workers["encoding"].backlog)

        server.fault = fault
        await app.add(turn(2, "the puppy ran", session="s2"))
        status = await app.until(lambda status: status.model.error)
        assert error in status.model.error
        assert "key-1" not in status.model.error
        assert await best(app, "puppy") == ["t2"]

        server.fault = None
        status = await app.until(lambda status: not status.workers["encoding"].backlog)
        assert status.set_aside == []
        assert await best(app, "dog") == ["t2"]


async def test_another_model_under_the_same_name_embeds_everything_again(tmp_path, server):
    for server.padding in (1, 4):
        async with served(tmp_path, server) as app:
            await app.add(turn(1, "the kitten sat"))
            await app.until(lambda status: status.model.state == "ready")
            await app.wait()
            assert await best(app, "cat") == ["t1"]


async def test_a_query_is_redacted_before_it_is_sent(tmp_path, server):
    async with served(tmp_path, server) as app:
        await app.add(turn(1, "the kitten sat"))
        await app.wait()
        await best(app, "why is ghp_" + "a1B2c3D4e5F6" * 3 + " refused")
    assert "why is [REDACTED] refused" in server.texts
