"""Several nodes on one database, in this process."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from memoryd.daemon import assembly
from memoryd.schemas.errors import InvalidInputError, MemorydError
from memoryd.schemas.events import MemorySettled
from memoryd.schemas.records import Item
from memoryd.workers.decay import DecayWorker
from memoryd.workers.distillation import DistillationWorker
from memoryd.workers.worker import WHOLE
from tests.support.service import serve, work_log

API, WORKERS = {"only": "api"}, {"only": "workers"}


@pytest.fixture
def node(tmp_path, postgres_url):
    return lambda name, **options: serve(tmp_path / name, store={"url": postgres_url}, **options)


def states(status):
    return {worker.state for worker in status.workers.values()}


async def test_a_memory_sent_to_two_nodes_at_once_is_active_once(node):
    async with AsyncExitStack() as stack:  # They start together too, on an empty database.
        both = await asyncio.gather(*(stack.enter_async_context(node(name)) for name in "ab"))
        for text in ("the mirror syncs on Sundays", "invoices are kept in S3", "the logo is teal"):
            replies = await asyncio.gather(*(app.remember(text) for app in both))
            assert sorted(reply.outcome for reply in replies) == ["duplicate", "stored"]
        assert (await both[0].rows("memory", "state")).count("active") == 3


async def test_roles_pauses_and_events_span_nodes(node):
    async with node("api", server=API) as api:
        await api.add(*work_log(3))
        waited = await api.call("wait", timeout=0)
        assert (waited.done, states(waited.status)) == (False, {"stopped"})
        async with node("workers", server=WORKERS) as workers:
            status = await api.wait()
            assert (status.counts.distillations, states(status)) == (1, {"running"})
            assert {(n.api, n.workers) for n in status.nodes} == {(True, False), (False, True)}

            with api.runtime.bus.subscribe(MemorySettled, everywhere=True) as events:
                reply = await api.remember("the mirror syncs on Sundays")
                async with asyncio.timeout(30):
                    while await anext(events) != MemorySettled(reply.id, None):
                        pass

            await api.call("pause", worker="encoding")
            assert (await api.remember("the logo is teal")).outcome == "queued"
            assert (await workers.wait()).workers["encoding"].backlog == 2
            await api.call("resume", worker="encoding")
            assert (await api.wait()).workers["encoding"].backlog == 0
        assert states(await api.call("status")) == {"stopped"}


async def test_each_event_is_given_to_one_mqtt_bridge(node, monkeypatch):
    monkeypatch.setattr("memoryd.daemon.mqtt.Bridge.run", lambda _: asyncio.Event().wait())
    bridged = {"server": API, "mqtt": {"url": "mqtt://127.0.0.1"}}

    async def given_to_bridges():
        """Each node publishes one event."""
        with (
            a.runtime.bus.subscribe(MemorySettled) as to_a,
            b.runtime.bus.subscribe(MemorySettled) as to_b,
            a.runtime.bus.subscribe(MemorySettled, everywhere=True) as all_a,
            b.runtime.bus.subscribe(MemorySettled, everywhere=True) as all_b,
        ):
            for app, name in ((a, "m1"), (b, "m2"), (c, "m3")):
                app.runtime.bus.publish(MemorySettled(name, None))
            for heard in (all_a, all_b) * 3:
                await anext(heard)
        given = []
        for events in (to_a, to_b):
            events.offer(end := MemorySettled("end", None))
            while (event := await anext(events)) != end:
                given.append(event.id)
        return sorted(given)

    async with node("a", **bridged) as a, node("b", **bridged) as b, node("c", server=API) as c:
        await a.until(lambda status: status.model.state == "ready")
        async with asyncio.timeout(30):
            # Until its next heartbeat, the first node does not know of the second one's bridge.
            while await given_to_bridges() != ["m1", "m2", "m3"]:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        assert await given_to_bridges() == ["m1", "m2", "m3"]


async def test_another_model_is_refused_only_while_a_node_lives(node, tmp_path):
    other = {"embedding": {"model": str(tmp_path / "other")}}
    async with node("a", server=API):
        for mode in ("daemon", "write"):
            with pytest.raises(MemorydError, match=r"other, but the node on .* uses .*MiniLM"):
                async with node("b", mode=mode, **other):
                    pass
    async with node("b", **other) as app:
        assert len((await app.call("status")).nodes) == 1


async def test_a_command_works_alone_but_leaves_the_work_to_a_fleet(node):
    async with node("command", mode="write") as command:
        assert (await command.remember("the logo is teal")).outcome == "stored"
        await command.add(*work_log(3))
        assert (await command.wait()).counts.distillations == 1
    async with node("a", server=WORKERS), node("command", mode="write") as command:
        await command.add(*work_log(3, start=3, session="s2"))
        status = await command.wait()
        assert (status.counts.distillations, len(status.nodes)) == (2, 1)


async def test_scheduled_work_runs_once_for_all_nodes(node, monkeypatch):
    runs = []

    async def note(_):
        runs.append(1)

    monkeypatch.setattr(assembly, "apply_retention", note)
    settings = {"retention": {"interval_seconds": 1e9}}
    async with node("a", **settings) as a:
        await a.until(lambda _: runs)
    async with node("b", **settings) as b:
        await b.remember("the logo is teal", at="2020-01-01T00:00:00Z")
        await b.wait()  # Its decay is queued behind any retention.
    assert len(runs) == 1


async def test_a_crashed_job_is_tried_again(node, monkeypatch):
    class Crashing(DecayWorker):
        broken = True

        async def take(self, lane):
            if Crashing.broken:
                raise RuntimeError("out of order")
            return await super().take(lane)

    monkeypatch.setattr(assembly, "WORKERS", [*assembly.WORKERS[:-1], Crashing])
    async with node("a", workers={"poll_seconds": 0.2}) as app:
        await app.remember("the logo is teal", at="2020-01-01T00:00:00Z")
        await app.call("resume", worker="decay")
        status = await app.until(lambda status: status.workers["decay"].state == "restarting")
        assert status.workers["decay"].last_error == "RuntimeError: out of order"
        Crashing.broken = False
        await app.wait()
        assert await app.rows("memory", "state") == ["archived"]


async def test_a_segment_made_by_two_nodes_at_once_is_saved_once(node):
    """As when a node that was taken for dead wakes up."""
    async with node("a", mode="write") as app:
        await app.add(*work_log(3))
        app.clock.now += 86400
        worker = DistillationWorker(app.runtime)
        items = await worker.take(WHOLE)
        assert items == [Item("segment", 1)]
        await asyncio.gather(worker.work(items), worker.work(items))
        assert len(await app.rows("distillation")) == 1


async def test_a_role_needs_postgresql(tmp_path):
    with pytest.raises(InvalidInputError, match="needs a PostgreSQL store"):
        async with serve(tmp_path, server=API, store={"url": f"sqlite://{tmp_path}/m.db"}):
            pass
