"""A node whose embedding model is no longer the fleet's."""

import psycopg

from tests.support.processes import run_cli
from tests.support.service import serve

# What a node that joined with another model, while this one was cut off, has announced.
OTHER = """
    INSERT INTO nodes (id, host, pid, api, workers, mqtt, model, tag, blocked, seen_at)
    VALUES ('b', 'far', 1, true, true, false, 'other', 'other@1', '{}', now() + interval '1 hour')
"""


async def test_it_recalls_by_keyword_and_says_why_until_the_other_leaves(tmp_path, postgres_url):
    settings = {"store": {"url": postgres_url}, "workers": {"poll_seconds": 0.1}}
    async with serve(tmp_path, **settings) as node:
        await node.remember("the mirror syncs on Sundays")
        await node.wait()

        with psycopg.connect(postgres_url) as db:
            db.execute(OTHER)
        status = await node.until(lambda status: status.model.state == "unavailable")
        reply = await node.call("recall", query="mirror", project="shop")

        assert "the node on far (pid 1) uses other" in status.model.error
        assert (len(reply.hits), reply.notice.startswith("Searched by keyword only")) == (1, True)

        with psycopg.connect(postgres_url) as db:
            db.execute("DELETE FROM nodes WHERE id = 'b'")
        await node.until(lambda status: status.model.state == "ready")
        assert (await node.call("recall", query="mirror", project="shop")).notice is None


def test_backups_points_to_the_databases_own_tools():
    said = run_cli("backups", MEMORYD_STORE__URL="postgresql:///unused").stderr

    assert "pg_dump" in said
    assert "`memoryd backup`" not in said
