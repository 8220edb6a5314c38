import os
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest

from tests.support import Daemon, clean_environment, run_cli

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def _environment(folder):
    pytests = {name: value for name, value in os.environ.items() if name.startswith("PYTEST_")}
    return mock.patch.dict(os.environ, clean_environment(folder) | pytests, clear=True)


@pytest.fixture(scope="session", autouse=True)
def _session_sandbox(tmp_path_factory):
    """Fixtures that outlive a test are kept from the real home too."""
    with _environment(tmp_path_factory.mktemp("session")):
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
