import base64
import json
import re

import pytest

from memoryd.client.connection import connect
from memoryd.config.home import Home
from memoryd.schemas import operations, requests
from memoryd.schemas.errors import LimitError, NotFoundError
from memoryd.schemas.settings import Settings
from tests.support import Daemon

REQUEST_BYTES = 200_000


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    with Daemon(folder, MEMORYD_LIMITS__REQUEST_BYTES=REQUEST_BYTES) as daemon:
        yield daemon
    assert "Traceback" not in daemon.output.read_text()


def failure(response):
    return response.status, response.json()["error"]["code"]


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer wrong", "Bearer é", "Basic é"])
def test_every_route_but_health_needs_the_token(daemon, authorization):
    routes = [(operation.method, operation.path) for operation in operations.ALL]

    for route in [*routes, ("GET", "/docs"), ("GET", "/openapi.json"), ("GET", "/health/x")]:
        assert failure(daemon.request(*route, Authorization=authorization)) == (401, "unauthorized")
    assert daemon.request("GET", "/health", Authorization=authorization).status == 200


@pytest.mark.parametrize("path", ["/health", "/api/status"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "localhost.example.com"},
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(daemon, path, headers):
    assert failure(daemon.request("GET", path, **headers)) == (403, "forbidden")


def test_its_own_origin_is_served(daemon):
    assert daemon.request("GET", "/api/status", Origin=daemon.url).status == 200


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "query: Field required"),
        (b'["private"]', "body: "),
        (b'{"query": "private', "not valid JSON"),
        (b'{"query": "private\xff"}', "not UTF-8"),
        (b'{"query": "q", "limit": "private"}', "limit: "),
        (b'{"query": "q", "limit": NaN}', "limit: "),
        (b'{"query": "q", "project": {"name": "private"}}', "project.keys: "),
    ],
)
def test_a_bad_body_is_explained_and_not_echoed(daemon, body, message):
    response = daemon.request("POST", "/api/recall", body)

    assert failure(response) == (400, "invalid_input")
    assert message in response.json()["error"]["message"]
    assert b"private" not in response.body


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_is_json_whatever_its_encoding_and_declared_type(daemon, encoding):
    body = '{"query": "café \\ud83d"}'.encode(encoding)

    response = daemon.request("POST", "/api/recall", body, **{"Content-Type": "text/plain"})

    assert response.json()["hits"] == []


def test_routing_errors_have_the_same_shape(daemon):
    assert failure(daemon.request("GET", "/api/nothing")) == (404, "not_found")
    assert failure(daemon.request("GET", "/api/recall")) == (405, "method_not_allowed")


@pytest.mark.parametrize(
    ("body", "headers", "setting"),
    [
        (None, {"Content-Length": str(REQUEST_BYTES + 1)}, "request_bytes"),
        (b" " * 20_000_000, {"Connection": "close"}, "request_bytes"),
        ([b" " * REQUEST_BYTES, b"{}"], {}, "request_bytes"),
        (b"[" * 100_000, {}, "json_depth"),
    ],
    ids=["before the body", "while it is sent", "chunked", "nested"],
)
def test_a_request_past_a_limit_is_refused_by_name(daemon, body, headers, setting):
    response = daemon.request("POST", "/api/recall", body, **headers)

    assert failure(response) == (413, "limit_exceeded")
    assert f"limits.{setting}" in response.json()["error"]["message"]


def test_the_openapi_schema_is_whole(daemon):
    schema = daemon.request("GET", "/openapi.json").json()

    assert set(schema["paths"]) == {"/health", *(operation.path for operation in operations.ALL)}
    named = set(re.findall(r"#/components/schemas/([\w-]+)", json.dumps(schema)))
    assert {"Recall", "Recalled", "ErrorReply"} <= named <= set(schema["components"]["schemas"])


def test_a_browser_opens_the_page_with_the_token_as_its_password(daemon):
    challenge = daemon.request("GET", "/docs", Authorization=None).headers["WWW-Authenticate"]
    password = "Basic " + base64.b64encode(f"me:{daemon.token}".encode()).decode()

    page = daemon.request("GET", "/docs", Authorization=password).body.decode()

    assert challenge.startswith("Basic ")
    assert all(operation.path in page for operation in operations.ALL)
    assert "://" not in page
    assert daemon.request("GET", "/api/status", Authorization=password).status == 401


async def test_a_client_raises_the_services_own_errors(daemon, monkeypatch):
    monkeypatch.setenv("MEMORYD_URL", daemon.url)
    monkeypatch.setenv("MEMORYD_TOKEN", daemon.token)

    async with connect(Home.locate(), Settings(), writes=True) as connection:
        with pytest.raises(NotFoundError, match="m404"):
            await connection.call(operations.SHOW, requests.Show(id="m404"))
        with pytest.raises(LimitError, match=r"limits\.query_bytes"):
            await connection.call(operations.RECALL, requests.Recall(query="long " * 10_000))
