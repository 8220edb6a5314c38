"""Calling a chat model, with a daily token cap, retries, and a cooldown after a failure."""

from asyncio import sleep
from collections.abc import Callable

from memoryd.distill.prompts import Prompt
from memoryd.models.chat_api import ChatError, Completion, complete
from memoryd.schemas.records import DAY, Clock
from memoryd.schemas.settings import LlmSettings
from memoryd.store.protocol import Store

FIRST_PAUSE_SECONDS = 0.25
# A worker waits no longer than this for a retry. It goes on without the model instead.
LONGEST_PAUSE_SECONDS = 10.0
FIRST_COOLDOWN_SECONDS = 60.0
MAX_COOLDOWN_SECONDS = 3600.0
# Fewer than prose has, because code and other scripts take more tokens.
_BYTES_PER_TOKEN = 3

ExtraHeaders = Callable[[], dict[str, str]]


class Chat:
    def __init__(
        self, settings: LlmSettings, store: Store, clock: Clock, headers: ExtraHeaders
    ) -> None:
        self._headers = headers
        self._settings, self._store, self._clock = settings, store, clock
        self._cooldown = FIRST_COOLDOWN_SECONDS
        self._cooldown_start = self._cooldown_end = 0.0

    @property
    def resting(self) -> bool:
        """Whether the cooldown after a failure still runs. Setting the clock back ends it."""
        return self._cooldown_start <= self._clock() < self._cooldown_end

    async def ask(self, prompt: Prompt) -> Completion:
        """Return the model's reply, or raise `ChatError`."""
        at, size = self._clock(), len((prompt.instructions + prompt.data).encode())
        estimate = size // _BYTES_PER_TOKEN + prompt.reply_tokens
        retries = 0
        while True:
            # Before the call, so that neither a crash nor a second worker can pass the cap.
            async with self._store.write() as tables:
                allowed = await tables.spend.reserve(at, estimate, self._settings.daily_tokens)
            if not allowed:
                raise ChatError("too little is left of today's llm.daily_tokens")
            try:
                completion = await complete(self._settings, prompt, self._clock, self._headers())
            except ChatError as error:
                if not error.billed:
                    await self._correct(at, -estimate)
                pause = max(
                    error.retry_after, min(FIRST_PAUSE_SECONDS * 2**retries, LONGEST_PAUSE_SECONDS)
                )
                spent = retries >= self._settings.retries
                if spent or not error.retryable or pause > LONGEST_PAUSE_SECONDS:
                    self._start_cooldown(error.retry_after)
                    raise
                retries += 1
                await sleep(pause)
            else:
                await self._correct(at, (completion.tokens or estimate) - estimate)
                self._cooldown = FIRST_COOLDOWN_SECONDS
                return completion

    async def _correct(self, at: float, tokens: int) -> None:
        async with self._store.write() as tables:
            await tables.spend.correct(at, tokens)

    def _start_cooldown(self, retry_after: float) -> None:
        self._cooldown_start = self._clock()
        self._cooldown_end = self._cooldown_start + max(self._cooldown, min(retry_after, DAY))
        self._cooldown = min(2 * self._cooldown, MAX_COOLDOWN_SECONDS)
