"""Puts questions to the optional chat model, and checks its answers."""

from collections.abc import Callable, Sequence

import structlog

from memoryd.cpu import Cpu
from memoryd.distill import prompts
from memoryd.distill.checks import Checked, check, without_thinking
from memoryd.distill.verdicts import read_verdicts
from memoryd.models.chat import Chat, ExtraHeaders, prompt_size
from memoryd.models.completion import ChatError, Completion
from memoryd.notes.questions import read_proposals
from memoryd.schemas.records import Clock, Line, Turn
from memoryd.schemas.replies import ChatStatus
from memoryd.schemas.requests import Proposal
from memoryd.schemas.settings import GatewaySettings, LlmSettings
from memoryd.store.protocol import Store

# Work logs could use up an agent's whole cap, and notes are worth more.
WORK_LOG_SHARE = 0.5
WORK_LOG_TOKENS = 8000

WritePrompt = Callable[[int], prompts.Prompt]

log = structlog.get_logger()


class Observer:
    def __init__(
        self, settings: LlmSettings, store: Store, cpu: Cpu, clock: Clock, headers: ExtraHeaders
    ) -> None:
        self.enabled = bool(settings.url or settings.agent)
        self.prompt_size = prompt_size(settings)
        self._settings, self._store, self._cpu, self._clock = settings, store, cpu, clock
        self._chat = Chat(settings, store, clock, headers)
        self._calls = 0
        self._error: str | None = None

    @property
    def resting(self) -> bool:
        return self._chat.resting

    async def observe(
        self, turns: Sequence[Turn], extracted: list[Line], budget: int
    ) -> list[Line]:
        """The lines that summarise a segment's turns: the extracted ones, if the model fails."""
        return await self._improve(
            extracted, lambda size: prompts.to_observe(turns, extracted, budget, size)
        )

    async def fold(self, source: Sequence[Line], extracted: list[Line], budget: int) -> list[Line]:
        """The lines that summarise several segments: the extracted ones, if the model fails."""
        return await self._improve(
            extracted, lambda size: prompts.to_fold(source, extracted, budget, size)
        )

    async def writes_work_log(self, session_id: int, gateway: GatewaySettings) -> bool:
        """A work log costs most, and matters most where the gateway puts it in place of turns."""
        if not self.enabled or self._settings.work_logs:
            return self.enabled
        return gateway.mode == "manage" and await self._store.read.judging.is_managed(session_id)

    async def propose(self, question: prompts.Question) -> list[Proposal]:
        """The changes to the notes that the model proposes. Raises `ChatError`."""
        reply = await self._ask(question, 1)
        proposals = read_proposals(reply.text, cut_short=reply.cut_short)
        declined = without_thinking(reply.text).lower().strip("`. ") == prompts.NOTHING
        self._note(None if proposals or declined else "the reply has no note")
        return proposals

    async def _rewrite(self, write_prompt: WritePrompt, share: float) -> Checked:
        prompt = await self._cpu.run(lambda: write_prompt(min(self.prompt_size, WORK_LOG_TOKENS)))
        if not prompt.rows:
            return Checked(list(prompt.draft))
        reply = await self._ask(prompt, share)
        checked = await self._cpu.run(lambda: check(reply.text, prompt, cut_short=reply.cut_short))
        self._note(checked.fault)
        return checked

    async def judge(self, question: prompts.Question, words: Sequence[str]) -> dict[int, str]:
        """The model's verdicts, each of which is one of `words`. Raises `ChatError`."""
        reply = await self._ask(question, 1)
        verdicts = read_verdicts(reply.text, words, cut_short=reply.cut_short)
        self._note(None if verdicts else "the reply has no verdict")
        return verdicts

    async def status(self) -> ChatStatus | None:
        if not self.enabled:
            return None
        return ChatStatus(
            model=self._settings.model or self._settings.agent,
            tokens_today=await self._store.read.spend.on_day(self._clock()),
            daily_tokens=self._settings.daily_tokens,
            calls=self._calls,
            resting=self.resting,
            error=self._error,
        )

    async def _improve(self, extracted: list[Line], write_prompt: WritePrompt) -> list[Line]:
        if not self.enabled or self.resting:
            return extracted
        try:
            checked = await self._rewrite(
                write_prompt, WORK_LOG_SHARE if self._settings.agent else 1
            )
        except ChatError:
            return extracted
        return checked.lines

    async def _ask(self, question: prompts.Question, share: float) -> Completion:
        self._calls += 1
        try:
            return await self._chat.ask(question, share)
        except ChatError as error:
            self._note(str(error))
            raise
        finally:
            self._calls -= 1

    def _note(self, error: str | None) -> None:
        if error and error != self._error:
            log.warning("chat model not used", reason=error)
        self._error = error
