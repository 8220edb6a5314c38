"""The MQTT bridge: bus events go out and, where the user allows it, memories and turns come in."""

import asyncio
import hashlib
import json
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from urllib.parse import unquote, urlsplit

import aiomqtt
import structlog

from memoryd.config.home import Home
from memoryd.daemon.bus import Subscription
from memoryd.schemas.errors import InvalidInputError, LimitError, MemorydError, StoreError
from memoryd.schemas.events import Event
from memoryd.schemas.replies import MqttStatus
from memoryd.schemas.requests import AddMemories, AddTurns, Remember
from memoryd.service import Service
from memoryd.service.validation import parse_body

PORTS = {"mqtt": 1883, "mqtts": 8883}
AT_LEAST_ONCE = 1
KEEPALIVE_SECONDS = 30
FAREWELL_SECONDS = 2
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 15
# A broker waits for our acknowledgements, so only messages sent with QoS 0 can pile up.
WAITING_MESSAGES = 1000

log = structlog.get_logger()


class Bridge:
    def __init__(self, service: Service, home: Home, url: str) -> None:
        self._service = service
        self._settings = settings = service.settings.mqtt
        self._url = urlsplit(url)
        self._host = self._url.hostname or ""
        self._port = self._url.port or PORTS[self._url.scheme]
        # The broker keeps our messages under this name, so it must outlive a restart.
        place = f"{socket.gethostname()} {home.folder} {settings.prefix}"
        self._id = settings.client_id or f"memoryd{_digest(place.encode(errors='replace'))[:16]}"
        self._status_topic = f"{settings.prefix}/status"
        self._inboxes = {
            f"{settings.prefix}/in/remember": self._remember,
            f"{settings.prefix}/in/turns": self._add_turns,
        }
        self._stopping = asyncio.Event()
        broker = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"
        service.mqtt = self._status = MqttStatus(broker=broker, inbound=settings.inbound)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with self._service.bus.subscribe(Event) as events:
            task = asyncio.create_task(self._stay_connected(events))
            try:
                yield
            finally:
                self._stopping.set()
                if self._status.connected:
                    await asyncio.wait([task], timeout=FAREWELL_SECONDS)
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)

    def _report(self, **changes: object) -> None:
        self._service.mqtt = self._status = self._status.model_copy(update=changes)

    async def _stay_connected(self, events: Subscription) -> None:
        now = asyncio.get_running_loop().time
        pause = FIRST_PAUSE_SECONDS
        while not self._stopping.is_set():
            began = now()
            try:
                await self._visit(events)
            except Exception as error:  # Whatever it was, it must end only this connection.
                reason = str(error) or type(error).__name__
                if reason != self._status.error:
                    log.warning("mqtt disconnected", broker=self._status.broker, error=reason)
                self._report(connected=False, error=reason)
                if now() - began > LONGEST_PAUSE_SECONDS:
                    pause = FIRST_PAUSE_SECONDS
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), pause)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _visit(self, events: Subscription) -> None:
        """One connection, until it fails or the daemon stops."""
        tls = await asyncio.to_thread(self._tls) if self._url.scheme == "mqtts" else None
        client = self._client(tls)
        # aiomqtt acknowledges on arrival. Only paho, beneath it, can wait for the commit.
        client._client.manual_ack_set(True)
        try:
            async with client:
                if self._settings.inbound:
                    await self._subscribe(client)
                await client.publish(self._status_topic, "online", AT_LEAST_ONCE, retain=True)
                self._report(connected=True, error=None)
                log.info("mqtt connected", broker=self._status.broker)
                await self._exchange(client, events)
                # A broker sends the will only for a client that vanishes.
                await client.publish(self._status_topic, "offline", AT_LEAST_ONCE, retain=True)
        finally:
            client._client.disconnect()  # aiomqtt leaves the socket open if no answer came.

    def _client(self, tls: ssl.SSLContext | None) -> aiomqtt.Client:
        settings, url = self._settings, self._url
        password = settings.password.get_secret_value() if settings.password else None
        return aiomqtt.Client(
            self._host,
            self._port,
            username=settings.username or unquote(url.username or "") or None,
            password=password or unquote(url.password or "") or None,
            identifier=self._id,
            clean_session=not settings.inbound,
            will=aiomqtt.Will(self._status_topic, "offline", AT_LEAST_ONCE, retain=True),
            keepalive=KEEPALIVE_SECONDS,
            max_queued_incoming_messages=WAITING_MESSAGES,
            tls_context=tls,
        )

    def _tls(self) -> ssl.SSLContext:
        ca_file = self._settings.ca_file
        try:
            return ssl.create_default_context(cafile=ca_file and Path(ca_file).expanduser())
        except OSError as error:
            raise InvalidInputError(f"mqtt.ca_file {ca_file}: {error.strerror}") from error

    async def _subscribe(self, client: aiomqtt.Client) -> None:
        for topic in self._inboxes:
            [answer] = await client.subscribe(topic, AT_LEAST_ONCE)
            if getattr(answer, "is_failure", False):
                raise MemorydError(f"the broker does not allow a subscription to {topic}")

    async def _exchange(self, client: aiomqtt.Client, events: Subscription) -> None:
        jobs = (self._listen(client), self._announce(client, events), self._stopping.wait())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            task.result()

    async def _announce(self, client: aiomqtt.Client, events: Subscription) -> None:
        # On Python 3.11, a publish that is just ending swallows a cancellation.
        while (task := asyncio.current_task()) and not task.cancelling():
            event = await anext(events)
            topic = f"{self._settings.prefix}/events/{event.name()}"
            await client.publish(topic, json.dumps(asdict(event)), AT_LEAST_ONCE)

    async def _listen(self, client: aiomqtt.Client) -> None:
        """With inbound off nothing arrives, but this is still what notices a lost connection."""
        async for message in client.messages:
            # An empty payload is how a retained message is cleared.
            if self._settings.inbound and message.topic.value in self._inboxes and message.payload:
                await self._take(message.topic.value, message.payload)
            client._client.ack(message.mid, message.qos)

    async def _take(self, topic: str, body: bytes) -> None:
        """Returns once the message is stored, or is known to be one that never can be."""
        limit = self._service.settings.limits.request_bytes
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                if len(body) > limit:
                    raise LimitError("the message's size in bytes", "request_bytes", limit)
                await self._inboxes[topic](body)
            except StoreError as error:
                log.warning("mqtt message waits for the store", topic=topic, error=str(error))
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
                continue
            except Exception as error:
                # Only our own errors are known to quote nothing from the message.
                reason = str(error) if isinstance(error, MemorydError) else type(error).__name__
                log.warning("mqtt message refused", topic=topic, error=reason)
                self._report(refused=self._status.refused + 1, refusal=f"{topic}: {reason}")
            else:
                self._report(accepted=self._status.accepted + 1)
            return

    async def _remember(self, body: bytes) -> None:
        asked = await asyncio.to_thread(parse_body, body, Remember, self._service.settings.limits)
        source_id = asked.source_id or f"mqtt:{await asyncio.to_thread(_digest, body)}"
        memory = asked.model_copy(update={"source": "mqtt", "source_id": source_id})
        await self._service.add_memories(AddMemories(memories=[memory]))

    async def _add_turns(self, body: bytes) -> None:
        asked = await asyncio.to_thread(parse_body, body, AddTurns, self._service.settings.limits)
        await self._service.add_turns(asked)


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
