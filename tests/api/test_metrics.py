import sys

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from memoryd.api.app import create_app
from tests.support.service import run_sql, serve


def client_of(app):
    transport = httpx2.ASGITransport(create_app(app.runtime, lambda: "token"))
    headers = {"Authorization": "Bearer token"}
    return httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers)


async def scrape(http):
    text = (await http.get("/metrics")).raise_for_status().text
    assert "shop" not in text
    return {
        (sample.name.removeprefix("memoryd_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


async def test_metrics_need_the_token_and_follow_the_work(tmp_path):
    async with serve(tmp_path) as app, client_of(app) as http:
        assert (await http.get("/metrics", headers={"Authorization": ""})).status_code == 401
        await app.call("pause", worker="encoding")
        await http.post("/api/memories", json={"project": "shop", "text": "Prices are in euros."})
        await http.post("/api/memories", json={"project": "shop"})

        values = await scrape(http)
        assert values["request_seconds_count", "remember"] == 2
        assert values["request_failures_total", "invalid_input", "remember"] == 1
        assert values["events_total", "memory_stored"] == 1
        assert values["worker_state", "encoding", "paused"] == 1
        assert values["worker_backlog", "encoding"] > 0
        assert values["worker_set_aside", "encoding"] == 0
        assert sys.platform != "linux" or values["process_resident_memory_bytes",] > 0

        await app.call("resume", worker="encoding")
        await app.wait()
        values = await scrape(http)
        assert values["worker_backlog", "encoding"] == 0
        assert values["stored", "memories"] == values["store_up",] == 1


async def test_metrics_outlast_the_store(tmp_path):
    async with serve(tmp_path, mode="write") as app, client_of(app) as http:
        run_sql(app.home.database, "DROP TABLE failures")
        assert (await scrape(http))["store_up",] == 0
