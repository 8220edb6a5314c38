from memoryd.daemon.bus import Bus
from memoryd.schemas.events import MemoryStored, TurnsStored
from memoryd.schemas.settings import BusSettings
from tests.support.service import serve, work_log


async def test_a_slow_subscriber_keeps_only_the_newest_events_of_its_types():
    bus = Bus(BusSettings(capacity=3))
    with bus.subscribe(TurnsStored) as events:
        for count in range(1000):
            bus.publish(TurnsStored(count))
            bus.publish(MemoryStored("m1"))
        assert [(await anext(events)).count for _ in range(3)] == [997, 998, 999]
        assert events.dropped == 997


async def stored_result(folder, **settings):
    async with serve(folder, distillation={"segment_tokens": 64}, **settings) as app:
        for text in ("timeout is 30 s", "timeout is 30 s.", "timeout is now 60 s"):
            await app.remember(text)
        await app.add(*work_log(20))  # Last, so that what is harvested has the same ids.
        await app.until(
            lambda status: (
                status.counts.distillations == 21
                and not any(worker.backlog for worker in status.workers.values())
            )
        )
        return [await app.rows(kind) for kind in ("turn", "memory", "distillation")]


async def test_polling_alone_stores_the_same_as_events_alone(tmp_path):
    by_events = await stored_result(tmp_path / "events", workers={"poll_seconds": 3600})
    by_polling = await stored_result(
        tmp_path / "polling", workers={"poll_seconds": 0.05}, bus={"enabled": False}
    )
    assert by_polling == by_events
