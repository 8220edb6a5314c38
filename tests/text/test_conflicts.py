import pytest

from memoryd.models.embedder import load_embedder
from memoryd.schemas.settings import Settings
from memoryd.text.conflicts import may_conflict
from memoryd.workers.dedup.kinship import Kinship

CONFLICTING = [
    ("Use maven", "Use gradle"),
    ("The build uses maven", "The build uses gradle"),
    ("We use Jest for the unit tests.", "We switched the unit tests to Vitest."),
    ("The upload limit is 10 MB", "The upload limit is 10 GB"),
    ("超时时间是30秒", "超时时间是90秒"),
    ("Always use tabs", "From now on use spaces"),
    ("Always use npm", "Never use npm, use pnpm"),
    ("Always squash commits", "Do not ever squash commits"),
    ("Always answer in German", "In future, always answer in English"),
    ("Verwende immer Tabs", "Verwende nie Tabs"),
    ("Always add comments", "Stop adding comments"),
    ("timeout is 30 s", "timeout changed to 90 s"),
    ("timeout is now 60 s", "We raised the timeout from 60s to 2 minutes."),
    ("API port is 8443", "API port is now 9443"),
    ("The database listens on port 5432.", "The database listens on port 5433."),
    ("Retry 3 times", "Retry 5 times"),
    ("MAX_WORKERS=4", "MAX_WORKERS=8"),
    ("Pin numpy to 1.26.4 because of the ABI", "Pin numpy to 2.0.1"),
    ("The default branch is master", "The default branch is main"),
    ("Deploys go out on Tuesday", "Deploys go out on Thursday"),
    ("billing uses Postgres", "billing switched to MySQL"),
    ("we use pnpm", "we switched from pnpm to yarn yesterday"),
    ("we use pnpm", "Use yarn instead of pnpm"),
    ("we use pnpm", "We no longer use pnpm"),
    ("we use pnpm", "We stopped using pnpm"),
    ("I like tabs", "I don't like tabs any more"),
    ("I prefer tabs", "I prefer spaces over tabs"),
    ("always use tabs for indentation", "from now on use spaces for indentation"),
    ("Indent with tabs", "Indent with spaces"),
    ("Use 2 spaces for indentation", "Use 4 spaces for indentation"),
    ("always run lint before pushing", "never run lint before pushing"),
    ("Run migrations before deploying", "Run migrations after deploying"),
    ("Enable retries in staging", "Disable retries in staging"),
    ("We met. The timeout is 30 s. Ship it.", "Timeout is 5 s"),
]
COMPATIBLE = [
    ("Staging uses 2 replicas", "Production uses 6 replicas"),
    ("Always use uv", "Always use pnpm"),
    ("Always use pnpm", "Never use npm, use pnpm"),
    ("Never add comments", "Stop adding comments"),
    ("migration 0041 adds the orders index", "migration 0042 adds the orders index"),
    ("billing uses Postgres", "billing uses Redis for rate limits"),
    ("billing uses Postgres", "billing also uses Redis"),
    ("billing uses Postgres", "billing uses Postgres 16"),
    ("billing uses Postgres", "search uses Redis"),
    ("Fixed log rotation in the API service", "Fixed the start script in the API service"),
    ("Fixed a crash in the parser", "Fixed a crash in the lexer"),
    ("File created at src/a.py", "File created at src/b.py"),
    ("rows = load(path)", "rows = []"),
    ("color: red\n" + "Some notes. " * 200, "color: blue\n" + "Other notes. " * 200),
    ("We need to write docs", "We need to ship"),
    ("Successfully replaced text in a.py", "Successfully replaced text in b.py"),
    ("Closed issue 12", "Closed issue 13"),
    ("The bug in migration 0041 is fixed", "The bug in migration 0042 is fixed"),
    ("API port is 8443", "admin port is 9443"),
    ("timeout is 30 s", "The timeout is 30 seconds."),
    ("timeout is 30 s", "timeout is configurable"),
    ("timeout is 30 s", "Maybe the timeout is 90 s?"),
    ("we use pnpm", "we use Postgres"),
    ("Use tabs for Go", "Use spaces for Python"),
    ("Use tabs in Go", "Use tabs in Makefiles"),
    ("Run tests in CI", "Run tests in parallel"),
    ("Write tests for the parser", "Write tests for the lexer"),
    ("Never push to main", "Never push to release"),
    ("Never commit secrets", "Don't commit secrets"),
    ("Disable retries", "Do not enable retries"),
    ("Always run lint before pushing", "Always run tests before pushing"),
    ("The API is slow", "The API is public"),
    ("Use tabs. Never use tabs.", "Use tabs. Never use tabs."),
    ("", "..."),
]


@pytest.fixture(scope="module")
def kinship():
    return Kinship(load_embedder(Settings().embedding.model))


def test_the_wording_alone_shows_a_changed_number_or_name():
    assert may_conflict("timeout is 30 s", "timeout changed to 90 s")
    assert may_conflict("The ORM is SQLAlchemy", "The ORM is Tortoise")
    assert not may_conflict("Use maven", "Use gradle")


@pytest.mark.parametrize(("first", "second"), CONFLICTING)
def test_two_values_for_one_thing_conflict(first, second, kinship):
    assert may_conflict(first, second, kinship)
    assert may_conflict(second, first, kinship)


@pytest.mark.parametrize(("first", "second"), COMPATIBLE)
def test_facts_that_can_both_hold_do_not(first, second, kinship):
    assert not may_conflict(first, second, kinship)
    assert not may_conflict(second, first, kinship)
