"""Prometheus metrics. They hold counts and times, and no name or text from the store."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response

from memoryd.schemas import operations
from memoryd.schemas.errors import MemorydError, StoreError
from memoryd.schemas.replies import Status, WorkerStatus
from memoryd.schemas.requests import Nothing
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller

BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
WORKER_STATES = get_args(WorkerStatus.model_fields["state"].annotation)


class Metrics:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._status: Status | None = None
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._seconds = Histogram(
            "memoryd_request_seconds",
            "Time to answer an API request.",
            ["operation"],
            buckets=BUCKET_SECONDS,
            registry=self._registry,
        )
        self._failures = Counter(
            "memoryd_request_failures",
            "API requests that were answered with an error.",
            ["operation", "code"],
            registry=self._registry,
        )

    @contextmanager
    def measuring(self, operation: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        except Exception as error:
            code = error.code if isinstance(error, MemorydError) else MemorydError.code
            self._failures.labels(operation, code).inc()
            raise
        finally:
            self._seconds.labels(operation).observe(time.perf_counter() - began)

    async def scrape(self, request: Request) -> Response:
        request.auth.require("owner", "/metrics")  # They count every project.
        try:
            self._status = await Caller(self._runtime, request.auth).call(
                operations.STATUS, Nothing()
            )
        except StoreError:  # This is when the other metrics are most wanted.
            self._status = None
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"content-type": content_type})

    def collect(self) -> Iterator[Metric]:
        bus = self._runtime.bus
        yield _gauge("store_up", "Whether the store could be read.", self._status is not None)
        yield _counters("events", "Events on the bus.", "type", bus.published)
        yield CounterMetricFamily(
            "memoryd_events_dropped", "Events that a slow subscriber missed.", bus.dropped
        )
        if mqtt := self._runtime.mqtt():
            yield _gauge("mqtt_connected", "Whether the broker is connected.", mqtt.connected)
            outcomes = {"accepted": mqtt.accepted, "refused": mqtt.refused}
            yield _counters("mqtt_messages", "Inbound MQTT messages.", "outcome", outcomes)
        if self._status:
            yield from _of_status(self._status)


def _of_status(status: Status) -> Iterator[Metric]:
    yield _gauges("stored", "What the store holds.", "kind", dict(status.counts))
    yield _gauge("model_ready", "Whether the embedder is loaded.", status.model.state == "ready")
    workers = status.workers.items()
    backlogs: dict[str, int] = {name: worker.backlog for name, worker in workers}
    yield _gauges("worker_backlog", "Items that wait for a worker.", "worker", backlogs)
    set_aside: dict[str, int] = {name: worker.set_aside for name, worker in workers}
    yield _gauges("worker_set_aside", "Items that a worker gave up on.", "worker", set_aside)
    states = GaugeMetricFamily(
        "memoryd_worker_state", "1 for the state that a worker is in.", labels=["worker", "state"]
    )
    for name, worker in workers:
        for state in WORKER_STATES:
            states.add_metric([name, state], state == worker.state)
    yield states
    if status.llm:
        yield _gauge("llm_tokens_today", "Chat tokens spent today.", status.llm.tokens_today)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"memoryd_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"memoryd_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _counters(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"memoryd_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
