"""The MQTT bridge: bus events go out and, where the user allows it, memories and turns come in."""

import asyncio
import hashlib
import json
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from urllib.parse import unquote, urlsplit

import structlog
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from tenacity import AsyncRetrying, retry_if_exception_type, retry_if_result, wait_exponential

from memoryd.config.home import Home
from memoryd.daemon.bus import Bus, Subscription
from memoryd.schemas.errors import InvalidInputError, LimitError, MemorydError, StoreError
from memoryd.schemas.events import Event
from memoryd.schemas.replies import MqttStatus
from memoryd.schemas.requests import AddMemories, AddTurns, Remember
from memoryd.schemas.settings import Settings
from memoryd.service.validation import parse_body

PORTS = {"mqtt": 1883, "mqtts": 8883}
BODIES: dict[str, type[Remember | AddTurns]] = {"remember": Remember, "turns": AddTurns}
AT_LEAST_ONCE = 1
KEEPALIVE_SECONDS, REPLY_SECONDS, GOODBYE_SECONDS = 30, 10, 2
BACK_OFF = wait_exponential(multiplier=0.25, max=15)
# After a connection that lasted this long, the back-off starts afresh.
STEADY_SECONDS = 15
# A broker waits for our acknowledgements, so only messages sent with QoS 0 can pile up.
WAITING_MESSAGES = 1000

log = structlog.get_logger()


class Bridge:
    """Joins the bus, and the two ways to write, to the broker that `mqtt.url` names."""

    def __init__(
        self,
        settings: Settings,
        home: Home,
        bus: Bus,
        add_turns: Callable[[AddTurns], Awaitable[object]],
        add_memories: Callable[[AddMemories], Awaitable[object]],
    ) -> None:
        self._mqtt, self._limits, self._bus = settings.mqtt, settings.limits, bus
        self._add_turns, self._add_memories = add_turns, add_memories
        self._url = urlsplit(self._mqtt.url.get_secret_value() if self._mqtt.url else "")
        # The broker keeps our messages under this name, so it must outlive a restart.
        place = f"{socket.gethostname()} {home.folder} {self._mqtt.prefix}".encode(errors="replace")
        self._id = self._mqtt.client_id or f"memoryd{_digest(place)[:16]}"
        self._status_topic = f"{self._mqtt.prefix}/status"
        inboxes = {f"{self._mqtt.prefix}/in/{name}": body for name, body in BODIES.items()}
        self._inboxes = inboxes if self._mqtt.inbound else {}
        broker = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"
        self._status = MqttStatus(broker=broker, inbound=self._mqtt.inbound)

    @property
    def status(self) -> MqttStatus:
        return self._status

    async def run(self) -> None:
        """Stay connected until cancelled, reconnecting with back-off."""
        until_steady = AsyncRetrying(
            retry=retry_if_result(lambda lasted: lasted < STEADY_SECONDS), wait=BACK_OFF
        )
        with self._bus.subscribe(Event) as events:
            while True:
                await until_steady(self._try_connection, events)

    async def _try_connection(self, events: Subscription) -> float:
        """Run one connection, report why it ended, and return the seconds that it lasted."""
        began = time.monotonic()
        try:
            await self._run_connection(events)
        except Exception as error:  # Whatever it was, it must end only this connection.
            reason = str(error) or type(error).__name__
            if reason != self._status.error:
                log.warning("mqtt disconnected", broker=self._status.broker, error=reason)
            self._report(error=reason)
        return time.monotonic() - began

    def _report(self, **changes: object) -> None:
        self._status = self._status.model_copy(update=changes)

    def _connect(self) -> Client:
        """Open the socket and ask to log in. This blocks, so it runs in a thread."""
        mqtt, url = self._mqtt, self._url
        client = Client(CallbackAPIVersion.VERSION2, self._id, not mqtt.inbound, manual_ack=True)
        client.will_set(self._status_topic, "offline", AT_LEAST_ONCE, retain=True)
        if username := mqtt.username or unquote(url.username or ""):
            password = mqtt.password.get_secret_value() if mqtt.password else None
            client.username_pw_set(username, password or unquote(url.password or "") or None)
        if url.scheme == "mqtts":
            try:
                ca_file = mqtt.ca_file and Path(mqtt.ca_file).expanduser()
                client.tls_set_context(ssl.create_default_context(cafile=ca_file))
            except OSError as error:
                raise InvalidInputError(f"mqtt.ca_file {mqtt.ca_file}: {error.strerror}") from error
        client.connect(url.hostname or "", url.port or PORTS[url.scheme], KEEPALIVE_SECONDS)
        return client

    async def _run_connection(self, events: Subscription) -> None:
        """Use one connection until it fails. If cancelled, publish `offline` and disconnect."""
        link = _Connection(await asyncio.to_thread(self._connect))
        jobs = (link.keep_alive(), self._send(link, events), self._receive(link))
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()  # A job ends only by failing.
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        except asyncio.CancelledError:
            if self._status.connected:  # A broker sends the will only for a client that vanishes.
                with suppress(TimeoutError):
                    async with asyncio.timeout(GOODBYE_SECONDS):
                        await link.publish(self._status_topic, "offline", retain=True)
                        link.client.disconnect()
            raise
        finally:
            link.close()
            self._report(connected=False)

    async def _send(self, link: "_Connection", events: Subscription) -> None:
        """Once logged in, subscribe, publish `online`, and then publish each event."""
        await link.reply_to(0)
        for topic in self._inboxes:
            if await link.reply_to(link.client.subscribe(topic, AT_LEAST_ONCE)[1]):
                raise MemorydError(f"the broker does not allow a subscription to {topic}")
        await link.publish(self._status_topic, "online", retain=True)
        self._report(connected=True, error=None)
        log.info("mqtt connected", broker=self._status.broker)
        async for event in events:
            topic = f"{self._mqtt.prefix}/events/{event.name()}"
            await link.publish(topic, json.dumps(asdict(event)))

    async def _receive(self, link: "_Connection") -> None:
        """Acknowledge each message once it is stored, or is known to be one that never can be."""
        while message := await link.messages.get():
            # An empty payload is how a retained message is cleared.
            if message.topic in self._inboxes and message.payload:
                until_stored = AsyncRetrying(
                    retry=retry_if_exception_type(StoreError), wait=BACK_OFF
                )
                await until_stored(self._take, message.topic, bytes(message.payload))
            link.client.ack(message.mid, message.qos)

    async def _take(self, topic: str, body: bytes) -> None:
        """Store a message or count it as refused. Only a failure of the store is raised."""
        try:
            await self._store(self._inboxes[topic], body)
        except StoreError as error:
            log.warning("mqtt message waits for the store", topic=topic, error=str(error))
            raise
        except Exception as error:
            # Only our own errors are known to quote nothing from the message.
            reason = str(error) if isinstance(error, MemorydError) else type(error).__name__
            log.warning("mqtt message refused", topic=topic, error=reason)
            self._report(refused=self._status.refused + 1, refusal=f"{topic}: {reason}")
        else:
            self._report(accepted=self._status.accepted + 1)

    async def _store(self, kind: type[Remember | AddTurns], body: bytes) -> None:
        limits = self._limits
        if len(body) > limits.request_bytes:
            raise LimitError("the message's size in bytes", "request_bytes", limits.request_bytes)
        asked = await asyncio.to_thread(lambda: parse_body(body, kind, limits))
        if isinstance(asked, AddTurns):
            await self._add_turns(asked)
        else:
            source_id = asked.source_id or f"mqtt:{await asyncio.to_thread(_digest, body)}"
            memory = asked.model_copy(update={"source": "mqtt", "source_id": source_id})
            await self._add_memories(AddMemories(memories=[memory]))


class _Connection:
    """Drives a connected paho client from the event loop, so its callbacks need no locks."""

    def __init__(self, client: Client) -> None:
        self.client, self._loop = client, asyncio.get_running_loop()
        self.messages: asyncio.Queue[MQTTMessage] = asyncio.Queue(WAITING_MESSAGES)
        self._replies: asyncio.Queue[tuple[int, bool]] = asyncio.Queue()
        self._lost: asyncio.Future[str] = self._loop.create_future()
        reply = self._replies.put_nowait
        client.on_connect = lambda _c, _u, _f, code, _p: (
            self._fail(code) if code.is_failure else reply((0, False))
        )
        client.on_subscribe = lambda _c, _u, mid, codes, _p: reply((mid, codes[0].is_failure))
        client.on_publish = lambda _c, _u, mid, _code, _p: reply((mid, False))
        client.on_message = lambda _c, _u, message: self._queue(message)
        client.on_socket_close = lambda *_: self.close()
        if not (opened := client.socket()):
            raise ConnectionError("the connection to the broker was lost")
        self._socket = opened
        self._loop.add_reader(opened, self._read)

    async def reply_to(self, message_id: int | None) -> bool:
        """Wait for the broker's reply, and say whether it is a refusal. The login's id is 0."""
        async with asyncio.timeout(REPLY_SECONDS):
            while (reply := await self._replies.get())[0] != message_id:
                pass  # It answers a request that was cancelled.
        return reply[1]

    async def publish(self, topic: str, payload: str, *, retain: bool = False) -> None:
        await self.reply_to(self.client.publish(topic, payload, AT_LEAST_ONCE, retain).mid)

    async def keep_alive(self) -> None:
        """Send pings, and whatever a full socket held back. Raises when the connection is lost."""
        while not self._lost.done():
            self.client.loop_write()
            self.client.loop_misc()
            await asyncio.wait([self._lost], timeout=1)
        raise ConnectionError(self._lost.result())

    def close(self) -> None:
        self._fail("the connection to the broker was lost")
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._socket.close()

    def _read(self) -> None:
        try:
            self.client.loop_read()
            # TLS may hold bytes that it has decrypted, of which the event loop knows nothing.
            while isinstance(tls := self.client.socket(), ssl.SSLSocket) and tls.pending():
                self.client.loop_read()
        except Exception as error:
            self._fail(error)

    def _queue(self, message: MQTTMessage) -> None:
        if self.messages.full():
            log.warning("mqtt message dropped", waiting=WAITING_MESSAGES)
        else:
            self.messages.put_nowait(message)

    def _fail(self, reason: object) -> None:
        if not self._lost.done():
            self._lost.set_result(str(reason))


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
