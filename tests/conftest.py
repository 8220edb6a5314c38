import os
from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from memoryd.models.onnx import OnnxEmbedder
from tests.support import Daemon, clean_environment, run_cli, service
from tests.support.postgres import Postgres

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption(
        "--postgres",
        action="store_true",
        help="Put every in-process service on PostgreSQL. Tests of SQLite's files then fail.",
    )


def _environment(folder):
    pytests = {name: value for name, value in os.environ.items() if name.startswith("PYTEST_")}
    return mock.patch.dict(os.environ, clean_environment(folder) | pytests, clear=True)


@pytest.fixture(scope="session", autouse=True)
def _session_sandbox(tmp_path_factory):
    """Fixtures that outlive a test are kept from the real home too."""
    with _environment(tmp_path_factory.mktemp("session")):
        yield


@pytest.fixture(scope="session", autouse=True)
def _embed_each_text_once():
    """Many tests store the same texts, and a model always gives a text the same vector."""
    with mock.patch.object(OnnxEmbedder, "_embed", cache(OnnxEmbedder._embed)):
        yield


@pytest.fixture(autouse=True)
def sandbox(tmp_path_factory):
    """The folder that holds this test's HOME and MEMORYD_HOME. It is not `tmp_path`."""
    folder = tmp_path_factory.mktemp("sandbox")
    with _environment(folder):
        yield folder


@pytest.fixture
def cli():
    """`cli(*args, cwd=None, stdin=None, check=True, **env)` runs memoryd in this test's home."""
    return run_cli


@pytest.fixture
def start_daemon(sandbox):
    """`start_daemon(**env)` starts a daemon in this test's home, and kills it afterwards."""
    with ExitStack() as daemons:
        yield lambda **env: daemons.enter_context(Daemon(sandbox, **env))


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A server that tests share. One that stops it must start a `Postgres` of its own."""
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def new_database(postgres):
    """Gives an empty database at each call. Dropping it soon is far quicker than at the end."""
    with ExitStack() as stack:

        def create():
            stack.callback(postgres.drop_database, url := postgres.new_database())
            return url

        yield create


@pytest.fixture
def postgres_url(new_database):
    return new_database()


def _serve_on_postgres(request):
    urls = defaultdict(request.getfixturevalue("new_database"))
    request.getfixturevalue("monkeypatch").setattr(service, "store_urls", urls)


@pytest.fixture(autouse=True)
def _chosen_store(request):
    if request.config.getoption("--postgres"):
        _serve_on_postgres(request)


@pytest.fixture(params=["sqlite", "postgres"])
def each_store(request):
    """Runs a test on both stores: `serve` gives each home one of that kind, which this names."""
    if request.param == "postgres":
        _serve_on_postgres(request)
    return request.param
