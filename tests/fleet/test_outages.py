"""Real daemons, on a PostgreSQL that is stopped under them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import pairwise

import psycopg
import pytest

from tests.support.postgres import Postgres
from tests.support.processes import ApiError, Daemon
from tests.support.service import work_log
from tests.support.waiting import wait_until

SESSIONS, TURNS, STEP = 6, 16, 8
BATCHES = [
    work_log(STEP, start=session * TURNS + start, session=f"s{session}")
    for start in range(0, TURNS, STEP)
    for session in range(SESSIONS)
]


def ask(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchall()


def send(daemon, turns):
    """As a client does: again until it is acknowledged."""

    def acknowledged():
        with suppress(ApiError):
            return daemon.api("turns", {"turns": turns})

    wait_until(acknowledged)


def test_a_kill_and_a_restart_in_mid_import_lose_nothing_and_double_nothing(tmp_path):
    with Postgres(tmp_path) as server, ExitStack() as stack, ThreadPoolExecutor() as threads:
        url = server.new_database()

        def start(role):
            (folder := tmp_path / str(role)).mkdir()
            settings = {"MEMORYD_STORE__URL": url, "MEMORYD_DISTILLATION__SEGMENT_TOKENS": 500}
            return stack.enter_context(Daemon(folder, MEMORYD_SERVER__ONLY=role, **settings))

        api, workers, doomed = threads.map(start, ["api", "workers", None])
        with pytest.raises(ApiError, match="runs only workers"):
            workers.api("turns", {"turns": BATCHES[0]})
        doomed.api("workers/pause", {"worker": "encoding"})
        for batch in BATCHES[:6]:
            send(doomed, batch)
        doomed.api("wait", {"timeout": 60})
        # With this table locked, the kill finds a job and an import's transaction both under way.
        with psycopg.connect(url) as holder:
            holder.execute("LOCK vectors IN EXCLUSIVE MODE")
            doomed.api("workers/resume", {"worker": "encoding"})
            held = "SELECT 1 FROM procrastinate_jobs WHERE status = 'doing' AND lock ~ 'passages'"
            wait_until(lambda: len(ask(url, held)) == 2)  # One lane each.
            cut_short = threads.submit(doomed.api, "turns", {"turns": BATCHES[6]})
            waiters = "SELECT 1 FROM pg_locks WHERE NOT granted"
            wait_until(lambda: len(ask(url, waiters)) > 2)
            doomed.kill()
        assert cut_short.exception()
        for batch in BATCHES[6:9]:
            send(api, batch)

        server.stop()
        with pytest.raises(ApiError) as refused:
            api.api("memories", {"project": "shop", "text": "never acknowledged"})
        assert refused.value.status == 503
        server.start()
        for batch in BATCHES[8:]:
            send(api, batch)

        def settled():
            with suppress(ApiError):
                return api.api("wait", {"timeout": 60})

        assert wait_until(settled)["done"]
        stored = sorted(int(key) for (key,) in ask(url, "SELECT source_id FROM turns"))
        assert stored == list(range(SESSIONS * TURNS))
        assert not ask(url, "SELECT 1 FROM memories WHERE text = 'never acknowledged'")
        assert not ask(url, "SELECT 1 FROM vectors WHERE vector IS NULL")
        assert not ask(url, "SELECT 1 FROM failures")
        # Each turn is in exactly one segment, and a session's segments were made in order.
        coverage = """
            SELECT count(d.id) FROM turns t LEFT JOIN distillations d
            ON d.session_id = t.session_id AND generation = 0
                AND t.id BETWEEN first_turn AND last_turn
            GROUP BY t.id
        """
        assert set(ask(url, coverage)) == {(1,)}
        made = "SELECT session_id, first_turn FROM distillations WHERE generation = 0"
        segments = ask(url, f"{made} ORDER BY session_id, id")
        assert len(segments) > SESSIONS
        assert all(earlier < later for earlier, later in pairwise(segments))

        assert workers.stop() == 0
        server.stop()
        assert api.stop() == 0
