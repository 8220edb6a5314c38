import pytest

from tests.dashboard.sites import Visitor, open_site, sign_in


@pytest.fixture
async def site(tmp_path):
    async with open_site(tmp_path) as opened:
        yield opened


@pytest.fixture
async def visitor(site):
    path, _ = await sign_in(site)
    return Visitor(site.http, path)
