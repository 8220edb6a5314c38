import asyncio
import json
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager
from urllib.parse import quote

import aiomqtt
import pytest

from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.daemon.bus import Bus
from memoryd.daemon.mqtt import Bridge
from memoryd.schemas.errors import InvalidInputError, StoreError
from memoryd.schemas.settings import Settings
from tests.support.broker import Broker
from tests.support.requiring import require
from tests.support.service import files_holding, serve, turn, work_log

RULE = {"project": "shop", "text": "Always run the linter first.", "reflection_kind": "inherit"}


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker


@asynccontextmanager
async def bridged(folder, broker, sections=None, **mqtt):
    async with serve(folder / "home", mqtt={"url": broker.url} | mqtt, **(sections or {})) as app:
        await app.until(lambda status: status.mqtt.connected)
        yield app


@asynccontextmanager
async def listening(broker, topic):
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe(topic, 1)
        yield client


async def heard(client):
    message = await asyncio.wait_for(anext(client.messages), 30)
    return message.topic.value, message.payload.decode()


async def send(broker, inbox, *bodies):
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        for body in bodies:
            payload = body if isinstance(body, bytes) else json.dumps(body)
            await client.publish(f"memoryd/in/{inbox}", payload, 1)


async def test_events_and_a_retained_status_go_out_under_the_prefix(tmp_path, broker):
    async with bridged(tmp_path, broker, prefix="home/mem") as app:
        async with listening(broker, "home/mem/status") as client:
            assert await heard(client) == ("home/mem/status", "online")
        async with listening(broker, "home/mem/events/memory_stored") as client:
            await app.remember("The ledger is in euros.")
            assert (await heard(client))[1] == '{"id": "m1"}'
    async with listening(broker, "#") as client:
        assert await heard(client) == ("home/mem/status", "offline")


async def test_inbound_is_off_by_default_even_if_it_once_was_on(tmp_path, broker):
    async with bridged(tmp_path, broker, inbound=True):
        pass
    await send(broker, "remember", RULE)
    async with bridged(tmp_path, broker) as app:
        await send(broker, "remember", RULE)
        async with listening(broker, "memoryd/events/turns_stored") as client:
            await app.add(turn(1, "A round trip, behind anything that was sent."))
            await heard(client)
        assert (await app.wait()).mqtt.accepted == 0
        assert RULE["text"] not in await app.rows("memory", "text")


async def test_inbound_is_redacted_and_a_redelivery_stores_nothing(tmp_path, broker):
    secret = "ghp_" + "a1B2c3" * 6
    fact = {"project": "shop", "text": f"The deploy token is {secret}", "source": "cli"}
    turns = {"turns": [turn(1, f"Use {secret} to push.")]}
    async with bridged(tmp_path, broker, inbound=True) as app:
        await send(broker, "remember", RULE, fact, RULE, fact)
        await send(broker, "turns", turns, turns)
        await app.until(lambda status: status.mqtt.accepted == 6)
        assert await app.rows("memory", "source") == ["mqtt", "mqtt"]
        assert len(await app.rows("turn")) == 1
        await app.wait()
        assert (await app.context()).count(RULE["text"]) == 1
    assert not files_holding(tmp_path / "home", secret)


async def test_a_bad_message_is_refused_by_name_and_the_next_is_stored(tmp_path, broker):
    limits = {"limits": {"request_bytes": 2000, "memory_bytes": 100}}
    causes = [
        (b"{", "not valid JSON"),
        (b"\xff\xff\xff", "not UTF-8"),
        (b"[" * 500, "limits.json_depth"),
        (b" " * 2001, "limits.request_bytes"),
        (RULE | {"text": "x" * 101}, "limits.memory_bytes"),
        ({"text": "no project"}, "project: Field required"),
    ]
    async with bridged(tmp_path, broker, limits, inbound=True) as app:
        for count, (body, cause) in enumerate(causes, start=1):
            await send(broker, "remember", body)
            status = await app.until(lambda status, count=count: status.mqtt.refused == count)
            assert cause in status.mqtt.refusal
        await send(broker, "remember", RULE)
        await app.until(lambda status: status.mqtt.accepted)
        assert await app.rows("memory", "text") == [RULE["text"]]


async def test_a_message_stays_with_the_broker_until_it_is_stored(tmp_path, broker):
    tries = asyncio.Queue()

    async def full_disk(request):
        tries.put_nowait(request)
        raise StoreError("the disk is full")

    settings = Settings(mqtt={"url": broker.url, "inbound": True})
    home = Home.locate({"MEMORYD_HOME": str(tmp_path / "home")})
    bridge = Bridge(settings, home, Bus(settings.bus), full_disk, full_disk)
    async with listening(broker, "memoryd/status") as client:
        running = asyncio.create_task(bridge.run())
        assert await heard(client) == ("memoryd/status", "online")
        await send(broker, "remember", RULE)
        assert await tries.get() == await tries.get()
        running.cancel()
        assert await heard(client) == ("memoryd/status", "offline")
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (bridge.status.connected, bridge.status.accepted) == (False, 0)
    # More than a broker sends before it waits for acknowledgements.
    await send(broker, "turns", *({"turns": [each]} for each in work_log(30)))
    async with bridged(tmp_path, broker, inbound=True) as app:
        status = await app.until(lambda status: status.mqtt.accepted == 31)
        assert status.counts.turns == 30
        assert (await app.rows("memory", "text")).count(RULE["text"]) == 1


async def test_losing_the_broker_stops_nothing_and_the_bridge_returns(tmp_path, broker):
    async with bridged(tmp_path, broker, inbound=True) as app:
        broker.kill()
        assert (await app.until(lambda status: not status.mqtt.connected)).mqtt.error
        assert (await app.remember("The ledger is in euros.")).outcome == "stored"
        broker.start()
        assert (await app.until(lambda status: status.mqtt.connected)).mqtt.error is None
        await send(broker, "remember", RULE)
        await app.until(lambda status: status.counts.memories == 2)


async def test_a_stalled_subscriber_holds_up_nothing(tmp_path, broker):
    async with bridged(tmp_path, broker, {"bus": {"capacity": 2}}) as app:
        broker.process.send_signal(signal.SIGSTOP)
        for each in work_log(10):
            await app.add(each)
        status = await app.wait()
        # Still connected: the work ended while the bridge was waiting on its first event.
        assert (status.counts.turns, status.mqtt.connected) == (10, True)
        assert status.counts.distillations
        assert app.runtime.bus.dropped >= 7
        broker.process.send_signal(signal.SIGCONT)


@pytest.fixture
def guarded(tmp_path):
    """A broker that wants TLS and a password, with its certificate and that password."""
    for program in ("openssl", "mosquitto_passwd"):
        require(shutil.which(program), f"{program} is not installed")
    cert, key, users = (tmp_path / name for name in ("cert.pem", "key.pem", "users"))
    password = "sesame/@#opens"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names, "-keyout", key, "-out", cert], check=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", users, "mem", password], check=True)
    with Broker(tmp_path, f"certfile {cert}", f"keyfile {key}", f"password_file {users}") as broker:
        yield broker, str(cert), password


# After a failed handshake, paho leaves its socket for Python to close.
@pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket:ResourceWarning")
async def test_tls_needs_a_trusted_certificate_and_the_password(tmp_path, guarded):
    broker, cert, password = guarded
    right = {"url": f"mqtts://127.0.0.1:{broker.port}", "username": "mem", "password": password}
    for change, cause in [
        ({}, "CERTIFICATE_VERIFY_FAILED"),
        ({"ca_file": f"{cert}.gone"}, "mqtt.ca_file"),
        ({"ca_file": cert, "password": "sesame"}, "Not authorized"),
    ]:
        async with serve(tmp_path / "home", mqtt=right | change) as app:
            status = await app.until(lambda status: status.mqtt.error)
            assert cause in status.mqtt.error
            assert "sesame" not in status.model_dump_json()


async def test_a_daemon_hides_its_password_and_leaves_a_will(guarded, start_daemon):
    broker, cert, password = guarded
    address = f"127.0.0.1:{broker.port}"
    url = f"mqtts://mem:{quote(password, safe='')}@{address}"
    daemon = start_daemon(MEMORYD_MQTT__URL=url, MEMORYD_MQTT__CA_FILE=cert)
    tls = aiomqtt.TLSParameters(ca_certs=cert)
    login = {"username": "mem", "password": password, "tls_params": tls}
    async with aiomqtt.Client("127.0.0.1", broker.port, **login) as client:
        await client.subscribe("memoryd/status", 1)
        assert await heard(client) == ("memoryd/status", "online")
        assert f"MQTT:   mqtts://{address} (connected)" in daemon.cli("status").stdout
        daemon.kill()
        assert await heard(client) == ("memoryd/status", "offline")
    assert "sesame" not in daemon.output.read_text()
    assert not files_holding(daemon.home, "sesame")


@pytest.mark.parametrize(
    "url", ["http://u:sesame@h", "mqtt://u:sesame/x@h", "mqtt://u:1#sesame@h", "mqtt://u:sesame@"]
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInputError, match=r"mqtt\.url") as refusal:
        load_settings(Home.locate(), {"MEMORYD_MQTT__URL": url})
    assert "sesame" not in str(refusal.value)
