"""A PostgreSQL URL's password is never shown, however it was typed."""

import psycopg
import pytest

from memoryd.schemas.errors import InvalidInputError, StoreError
from memoryd.store.postgres.store import open_postgres


@pytest.fixture(autouse=True)
def unreachable(monkeypatch):
    async def refuse(*_, **__):
        raise psycopg.OperationalError("refused")

    monkeypatch.setattr(psycopg.AsyncConnection, "connect", refuse)


@pytest.mark.parametrize("password", ["a@hush", "hush/hush", "12/hush", "a%hush", "a@hush?hush"])
async def test_a_password_that_needs_escaping_is_refused_unseen(password):
    with pytest.raises(InvalidInputError, match="%40") as caught:
        async with open_postgres(f"postgresql://me:{password}@127.0.0.1/db"):
            pass
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    "rest", ["me:a%40%2Fhush@127.0.0.1/db", "me@127.0.0.1/db?password=a@/hush"]
)
async def test_a_valid_url_is_named_without_its_password(rest):
    with pytest.raises(StoreError) as caught:
        async with open_postgres(f"postgresql://{rest}"):
            pass
    assert str(caught.value) == "the store postgresql://127.0.0.1/db cannot be used: refused"
