"""Asks the optional chat model to improve the lines that were extracted by rule."""

from collections.abc import Callable, Sequence

import structlog

from memoryd.cpu import Cpu
from memoryd.distill import prompts
from memoryd.distill.checks import check
from memoryd.models.chat import Chat, ExtraHeaders, prompt_size
from memoryd.models.completion import ChatError
from memoryd.schemas.records import Clock, Line, Turn
from memoryd.schemas.replies import ChatStatus
from memoryd.schemas.settings import LlmSettings
from memoryd.store.protocol import Store

log = structlog.get_logger()


class Observer:
    """With no model set, or one that fails, each method gives back the extracted lines."""

    def __init__(
        self, settings: LlmSettings, store: Store, cpu: Cpu, clock: Clock, headers: ExtraHeaders
    ) -> None:
        self._settings, self._store, self._cpu, self._clock = settings, store, cpu, clock
        self._chat = Chat(settings, store, clock, headers)
        self._calls = 0
        self._error: str | None = None

    @property
    def enabled(self) -> bool:
        return bool(self._settings.url or self._settings.agent)

    async def observe(
        self, turns: Sequence[Turn], extracted: list[Line], budget: int
    ) -> list[Line]:
        """The lines that summarise a segment's turns."""
        lines, _ = await self._improve(
            extracted, lambda size: prompts.to_observe(turns, extracted, budget, size)
        )
        return lines

    async def fold(self, source: Sequence[Line], extracted: list[Line], budget: int) -> list[Line]:
        """The lines that summarise several segments."""
        lines, _ = await self._improve(
            extracted, lambda size: prompts.to_fold(source, extracted, budget, size)
        )
        return lines

    async def reflect(
        self, turns: Sequence[Turn], extracted: list[Line]
    ) -> tuple[list[Line], bool]:
        """What the next session should pick up, and whether it is a fallback after a failure."""
        return await self._improve(
            extracted, lambda size: prompts.to_reflect(turns, extracted, size)
        )

    async def status(self) -> ChatStatus | None:
        if not self.enabled:
            return None
        return ChatStatus(
            model=self._settings.model or self._settings.agent,
            tokens_today=await self._store.read.spend.on_day(self._clock()),
            daily_tokens=self._settings.daily_tokens,
            calls=self._calls,
            resting=self._chat.resting,
            error=self._error,
        )

    async def _improve(
        self, extracted: list[Line], write_prompt: Callable[[int], prompts.Prompt]
    ) -> tuple[list[Line], bool]:
        if not self.enabled:
            return extracted, False
        if self._chat.resting:
            return extracted, True
        prompt = await self._cpu.run(lambda: write_prompt(prompt_size(self._settings)))
        if not prompt.rows:
            return extracted, False
        self._calls += 1
        try:
            reply = await self._chat.ask(prompt)
        except ChatError as error:
            self._note(str(error))
            return extracted, True
        finally:
            self._calls -= 1
        checked = await self._cpu.run(lambda: check(reply.text, prompt, cut_short=reply.cut_short))
        self._note(checked.fault)
        return checked.lines, checked.fault is not None

    def _note(self, error: str | None) -> None:
        if error and error != self._error:
            log.warning("chat model not used", reason=error)
        self._error = error
