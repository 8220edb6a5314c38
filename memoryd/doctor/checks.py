"""The checks that `memoryd doctor` makes. One that fails does not stop the others."""

import asyncio
import os
import shlex
import shutil
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from memoryd.agents import CONNECTABLE
from memoryd.client.connection import connect, upgrade_store
from memoryd.config.home import Home
from memoryd.config.lock import find_holder
from memoryd.config.settings import load_settings
from memoryd.config.sync_key import current_key
from memoryd.connect import setup
from memoryd.connect.agents import load_connector
from memoryd.connect.programs import Programs
from memoryd.doctor.capture import missed_session
from memoryd.doctor.language import MULTILINGUAL_MODEL, share_not_english
from memoryd.models import hub
from memoryd.models.base import EXPORTS, folder_of
from memoryd.models.embedder import load_embedder
from memoryd.models.server import ServerEmbedder
from memoryd.schemas import operations
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.replies import Status
from memoryd.schemas.requests import Nothing
from memoryd.schemas.settings import MIB, EmbeddingSettings, Settings
from memoryd.service.loss import find_loss
from memoryd.service.sync import machines
from memoryd.store.opening import database_file, open_store
from memoryd.store.protocol import Store
from memoryd.store.sqlite.connection import DAMAGE_ADVICE

T = TypeVar("T")

MIN_FREE_BYTES = 100 * MIB
TIMEOUT_SECONDS = 15
RESTORE = "stop the daemon and run `memoryd restore`"
MODEL_FIX = "check embedding.model, and that this machine can download it"
ENGLISH_MODEL = EmbeddingSettings().model.split("/")[-1]
LANGUAGE_SAMPLE = 2000
MUCH_NOT_ENGLISH = 0.25


class Finding(NamedTuple):
    check: str
    level: Literal["ok", "warning", "problem"]
    detail: str
    fix: str | None = None


def run_checks() -> Iterator[Finding]:
    """Check this home, or the daemon at MEMORYD_URL. Nothing is repaired."""
    home = Home.locate()
    try:
        settings = load_settings(home)
    except MemorydError as error:
        # The settings name the store and the model, so nothing else can be checked.
        yield Finding("settings", "problem", str(error), "correct it, and run this again")
        return
    remote = bool(os.environ.get("MEMORYD_URL", "").strip())
    status = None
    try:
        if remote or ((holder := find_holder(home)) and holder.role == "daemon"):
            status = asyncio.run(_ask_daemon(home, settings))
            yield from _daemon(status)
        else:
            yield Finding("daemon", "warning", "none is running", "start one with `memoryd run`")
    except (MemorydError, OSError) as error:
        fix = "check MEMORYD_URL and MEMORYD_TOKEN" if remote else "see `memoryd logs`"
        yield Finding("daemon", "problem", str(error) or "it does not answer", fix)
    if not remote:
        database = database_file(home, settings)
        yield from _catch_errors("permissions", _permissions(home, settings, database))
        yield from _catch_errors("disk", _disk(database or home.database))
        yield from _catch_errors("store", _store(home, settings))
        yield from _secrets(home, settings)
        yield from _language(home, settings)
        yield from _catch_errors("sync", _sync(home, settings))
    if status:
        yield _served_model(status)
    elif not remote:
        yield _model(settings.embedding)
    yield from _catch_errors("agents", _agents(to_daemon=status is not None))
    if not remote:
        yield from _catch_errors("capture", _capture(home, settings))


def _catch_errors(check: str, findings: Iterable[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except (MemorydError, OSError) as error:
        yield Finding(check, "problem", str(error), "put that right, and run this again")


async def _ask_daemon(home: Home, settings: Settings) -> Status:
    async with asyncio.timeout(TIMEOUT_SECONDS), connect(home, settings, writes=False) as daemon:
        return await daemon.call(operations.STATUS, Nothing())


def _daemon(status: Status) -> Iterator[Finding]:
    yield Finding("daemon", "ok", f"memoryd {status.version} answers")
    for name, worker in status.workers.items():
        if worker.state == "paused":
            yield Finding("workers", "warning", f"{name} is paused", f"run `memoryd resume {name}`")
        if worker.state == "restarting":
            detail = f"{name} is failing: {worker.last_error}"
            yield Finding("workers", "problem", detail, "see `memoryd logs`")
        if worker.set_aside:
            detail = f"items that {name} has set aside: {worker.set_aside:,}"
            yield Finding("workers", "warning", detail, f"run `memoryd retry {name}`")
    for task in status.failed_tasks:
        detail = f"{task.name} has failed ({task.count:,} so far): {task.error}"
        yield Finding("tasks", "warning", detail, "see `memoryd logs`")
    if (mqtt := status.mqtt) and mqtt.error:
        detail = f"{mqtt.broker}: {mqtt.error}"
        yield Finding("mqtt", "problem", detail, "check the broker, and the mqtt settings")


def _permissions(home: Home, settings: Settings, database: Path | None) -> Iterator[Finding]:
    paths = [home.folder, home.spool, home.token_file, home.daemon_file, home.lock_file]
    paths.append(home.sync_key_file)
    if settings.mqtt.url or settings.llm.api_key or settings.embedding.api_key:
        # It may hold their passwords.
        paths.append(home.config_file)
    if database:
        paths += [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm")]
    found = [finding for path in paths if path.exists() and (finding := _access(path))]
    yield from found or [Finding("permissions", "ok", f"only its owner can read {home.folder}")]


def _access(path: Path) -> Finding | None:
    quoted, status = shlex.quote(str(path)), path.stat()
    wanted = 0o700 if path.is_dir() else 0o600
    fix = f"run `chmod {wanted:o} {quoted}`"
    if os.getuid() not in (0, status.st_uid):
        fault, fix = "belongs to another user", f"as root, run `chown {os.getuid()} {quoted}`"
    elif status.st_mode & 0o077:
        fault = "is open to other users"
    elif status.st_mode & wanted != wanted:
        fault = "cannot be both read and written"
    elif not os.access(path, os.W_OK):
        fault, fix = "is on a read-only disk", "mount it for writing, or set MEMORYD_HOME"
    else:
        return None
    return Finding("permissions", "problem", f"{path} {fault}", fix)


def _disk(database: Path) -> Iterator[Finding]:
    folder = next(parent for parent in database.parents if parent.exists())
    free = shutil.disk_usage(folder).free
    detail, fix = f"{free // MIB:,} MiB free in {folder}", "free some space on that disk"
    if free < MIN_FREE_BYTES:
        yield Finding("disk", "problem", detail, fix)
    elif database.exists() and free < database.stat().st_size:
        yield Finding("disk", "warning", f"{detail}, too little for a backup", fix)
    else:
        yield Finding("disk", "ok", detail)


def _read(home: Home, settings: Settings, ask: Callable[[Store], Awaitable[T]]) -> T:
    """Open the store for reading only, and ask it something."""

    async def run() -> T:
        async with open_store(home, settings, time.time, writes=False) as store:
            return await ask(store)

    return asyncio.run(run())


def _store(home: Home, settings: Settings) -> Iterator[Finding]:
    if loss := find_loss(home, settings):
        yield Finding("store", "problem", loss, RESTORE)
        return
    try:
        asyncio.run(upgrade_store(home, settings))
        damage = _read(home, settings, lambda store: store.check())
    except MemorydError as error:
        # A restore loses newer data, and mends neither an old SQLite nor a full disk.
        fix = RESTORE if DAMAGE_ADVICE in str(error) else "put that right, and run this again"
        yield Finding("store", "problem", str(error), fix)
        return
    if lost := [each for each in damage if not each.derived]:
        # Suggest reindex first: the damage may be in an index, and a restore loses newer data.
        fix = f"try `memoryd reindex`, which removes nothing; if this remains, {RESTORE}"
        yield from (Finding("store", "problem", each.detail, fix) for each in lost)
        return
    yield Finding("store", "ok", "no damage found")
    stale = [Finding("indexes", "problem", each.detail, "run `memoryd reindex`") for each in damage]
    yield from stale or [Finding("indexes", "ok", "no damage found")]


def _secrets(home: Home, settings: Settings) -> Iterator[Finding]:
    async def read(store: Store) -> list[int]:
        holding = partial(store.read.secrets.holding, first_only=True)
        return await holding("memory") or await holding("turn")

    try:
        found = _read(home, settings, read)
    except MemorydError:  # The check of the store has reported it.
        return
    if found:
        detail = "stored text holds secrets that an earlier release did not recognise"
        yield Finding("secrets", "warning", detail, "run `memoryd redact`, and change them")
    else:
        yield Finding("secrets", "ok", "none found in stored text")


def _language(home: Home, settings: Settings) -> Iterator[Finding]:
    """Suggest a multilingual model if the default one, which knows English, misses much."""

    async def read(store: Store) -> list[str]:
        passages = await store.read.passages.prose(LANGUAGE_SAMPLE)
        return [p.text for p in passages if p.text]  # A damaged index has some of no item.

    if settings.embedding.url or settings.embedding.model.split("/")[-1] != ENGLISH_MODEL:
        return
    try:
        share = share_not_english(_read(home, settings, read))
    except MemorydError:  # The check of the store has reported it.
        return
    if share >= MUCH_NOT_ENGLISH:
        detail = f"about {share:.0%} of recent prose is not English, and is found only by keyword"
        fix = f"run `memoryd doctor --multilingual`, which changes to {MULTILINGUAL_MODEL}"
        yield Finding("language", "warning", detail, fix)


def _sync(home: Home, settings: Settings) -> Iterator[Finding]:
    try:
        others = _read(home, settings, lambda store: machines(store.read))
    except MemorydError:  # The check of the store has reported it.
        return
    if settings.sync.folder:
        folder = home.resolve(settings.sync.folder)
        if not folder.is_dir():
            fix = "mount it, or make it"
            yield Finding("sync", "problem", f"the folder {folder} is not there", fix)
        elif not others:
            fix = "run `memoryd sync` on the other, and see that the folder is shared"
            yield Finding("sync", "warning", f"no other machine has used {folder}", fix)
        else:
            sealed = "encrypted" if current_key(home) else "not encrypted"
            yield Finding("sync", "ok", f"{folder} is {sealed}")
    for each in others:
        heard = f"{each.name} was last heard from {each.last_heard.astimezone():%Y-%m-%d %H:%M}"
        if each.problem:
            fix = "let the folder finish copying; delete a file that stays damaged"
            yield Finding("sync", "warning", f"{heard}, and {each.problem}", fix)
        else:
            yield Finding("sync", "ok", heard)


def _served_model(status: Status) -> Finding:
    model = status.model
    if model.state == "unavailable":
        return Finding("model", "problem", model.error or f"{model.name} fails", MODEL_FIX)
    return Finding("model", "ok", f"{model.name} is {model.state}")


def _model(settings: EmbeddingSettings) -> Finding:
    name = settings.model
    try:
        if settings.url:
            ServerEmbedder(settings).load(name)
            return Finding("model", "ok", f"{name} answers at embedding.url")
        export = EXPORTS.get(name)
        if not (hub.knows(export, "tokenizer.json") if export else _is_downloaded(name)):
            fix = "`memoryd run` downloads it; until then, recall is by keyword"
            return Finding("model", "warning", f"{name} is not downloaded", fix)
        load_embedder(name).embed(["Does it work?"])
    except Exception as error:  # Each runtime has errors of its own.
        fix = "check embedding.url and embedding.model" if settings.url else MODEL_FIX
        return Finding("model", "problem", f"{name} does not load: {error}", fix)
    return Finding("model", "ok", f"{name} loads and runs")


def _is_downloaded(model: str) -> bool:
    return bool(folder_of(model) or hub.revision(model))


def _capture(home: Home, settings: Settings) -> Iterator[Finding]:
    async def compare(place: Path, store: Store) -> str | None:
        return await missed_session(store.read, place, settings, time.time())

    for name in sorted(setup.connected(os.environ).intersection(CONNECTABLE)):
        connector = load_connector(name)
        place = setup.transcripts(connector, os.environ)
        if missed := _read(home, settings, partial(compare, place)):
            fix = "run `memoryd import`; if the session began after `connect`, see `memoryd logs`"
            yield Finding("capture", "warning", f"{connector.title}: {missed}", fix)
        else:
            yield Finding("capture", "ok", f"{connector.title}: no newer session is on disk")


def _agents(*, to_daemon: bool) -> Iterator[Finding]:
    names = sorted(setup.connected(os.environ).intersection(CONNECTABLE))
    if not names:
        yield Finding("agents", "warning", "none is connected", "run `memoryd connect`")
    for name in names:
        connector = load_connector(name)
        gateway = setup.uses_gateway(connector, os.environ)
        fix = f"run `memoryd connect {name}{' --gateway' if gateway else ''}`"
        problems = setup.problems(connector, os.environ)
        if not problems and (
            problem := Programs.locate(name, os.environ).problem(to_daemon=to_daemon)
        ):
            problems, fix = [problem], f"fix any problem above, then {fix}"
        if gateway and not to_daemon:
            detail = (
                f"{connector.title} reaches its model through the daemon, which does not answer"
            )
            yield Finding("agents", "problem", detail, "start it with `memoryd run`")
        elif not problems:
            yield Finding("agents", "ok", f"{connector.title} is connected")
        yield from (Finding("agents", "problem", f"{connector.title}: {p}", fix) for p in problems)
