"""A model that loads in the background, and is tried again later if it cannot."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

import structlog

from memoryd.schemas.events import ModelLoaded, Publish
from memoryd.schemas.replies import ModelStatus

Model = TypeVar("Model")

log = structlog.get_logger()


class LazyModel(Generic[Model]):
    def __init__(
        self,
        name: str,
        load: Callable[[str], Model],
        retry_seconds: float,
        publish: Publish,
        tag: Callable[[str], str] = str,
    ) -> None:
        self.name = name
        self.tag = tag(name)  # Of the files that were loaded, once there is a model.
        self.model: Model | None = None
        self.error: str | None = None
        self.barred: str | None = None
        """Why the model is not to be used, though it may be loaded."""
        self._load = load
        self._tag = tag
        self._retry_seconds = retry_seconds
        self._publish = publish
        self._attempt: asyncio.Event | None = None
        self._retry_at = 0.0

    @property
    def status(self) -> ModelStatus:
        if self.barred:
            return ModelStatus(name=self.name, state="unavailable", error=self.barred)
        if self.model is not None:
            return ModelStatus(name=self.name, state="ready")
        if self.error:
            return ModelStatus(name=self.name, state="unavailable", error=self.error)
        return ModelStatus(name=self.name, state="loading" if self._attempt else "not loaded")

    def start(self) -> None:
        """Begin loading, unless that is done, under way, or failed a moment ago."""
        if self.model is None and not self._attempt and time.monotonic() >= self._retry_at:
            self._attempt = asyncio.Event()
            # A daemon thread, so that a stalled download cannot hold up an exit.
            threading.Thread(
                target=self._run,
                args=[asyncio.get_running_loop()],
                name="model loading",
                daemon=True,
            ).start()

    async def get(self, timeout: float | None) -> Model | None:  # noqa: ASYNC109 - gives None
        """Return the model, or None if it is not ready in time. A retry is never waited for."""
        if self.barred:
            return None
        self.start()
        if self._attempt and not self.error:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._attempt.wait()
        return self.model

    def lose(self, error: Exception) -> None:
        """Note that the model has stopped working, as a server's can. It is loaded again later."""
        if self.model is not None:
            self._finish(None, str(error), self.tag)

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        model, error, tag = None, None, self.tag
        try:
            model, tag = self._load_tagged()
        except Exception as failure:  # The hub, the disk and the runtime each have their own.
            error = (str(failure).strip() or type(failure).__name__).splitlines()[0][:300]
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(self._finish, model, error, tag)

    def _load_tagged(self) -> tuple[Model, str]:
        while True:  # Again if the files changed meanwhile, as a download makes them.
            tag = self._tag(self.name)
            model = self._load(self.name)
            if self._tag(self.name) == tag:
                return model, tag

    def _finish(self, model: Model | None, error: str | None, tag: str) -> None:
        if model is not None:
            log.info("model loaded", model=self.name)
            self._publish(ModelLoaded(self.name))
        elif error != self.error:
            log.warning("model unavailable", model=self.name, error=error)
        self.model, self.error, self.tag = model, error, tag
        self._retry_at = time.monotonic() + self._retry_seconds
        if self._attempt:
            self._attempt.set()
        self._attempt = None
