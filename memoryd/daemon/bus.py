"""A bounded bus of typed events. Publishing never waits, and a lost event costs only a delay."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

from memoryd.schemas.events import Event, Publish
from memoryd.schemas.settings import BusSettings


class Subscription:
    def __init__(self, types: tuple[type[Event], ...], capacity: int, everywhere: bool) -> None:
        self.types = types
        self.everywhere = everywhere
        self.dropped = 0
        self._events: deque[Event] = deque(maxlen=capacity)
        self._arrived = asyncio.Event()

    def offer(self, event: Event) -> bool:
        """Queue an event without waiting. Returns whether the oldest was dropped to make room."""
        full = len(self._events) == self._events.maxlen
        self.dropped += full
        self._events.append(event)
        self._arrived.set()
        return full

    def __aiter__(self) -> "Subscription":
        return self

    async def __anext__(self) -> Event:
        while not self._events:
            self._arrived.clear()
            await self._arrived.wait()
        return self._events.popleft()


class Bus:
    def __init__(self, settings: BusSettings) -> None:
        self._settings = settings
        self._subscriptions: list[Subscription] = []
        self.published: Counter[str] = Counter()
        self.dropped = 0
        self.relay: Publish | None = None  # To the other nodes.

    def publish(self, event: Event) -> None:
        if self._settings.enabled:
            self.published[event.name()] += 1
            self.receive(event, adopted=True)
            if self.relay:
                self.relay(event)

    def receive(self, event: Event, *, adopted: bool) -> None:
        """Deliver an event. Unless `adopted` as this node's, only `everywhere` listeners get it."""
        for subscription in self._subscriptions:
            if isinstance(event, subscription.types) and (adopted or subscription.everywhere):
                self.dropped += subscription.offer(event)

    @contextmanager
    def subscribe(self, *types: type[Event], everywhere: bool = False) -> Iterator[Subscription]:
        subscription = Subscription(types, self._settings.capacity, everywhere)
        self._subscriptions.append(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)
