import pytest

from tests.support.service import serve


@pytest.fixture
async def memoryd(tmp_path_factory):
    """A service whose workers run only when it is waited for."""
    async with serve(tmp_path_factory.mktemp("home"), mode="write") as running:
        yield running
