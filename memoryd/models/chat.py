"""Calling a chat model by its API or through an agent, with a token cap, retries and a cooldown."""

import asyncio
import json
from asyncio import sleep
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from memoryd.distill.prompts import Question
from memoryd.models import agents
from memoryd.models.completion import ChatError, Completion, clean, count_usage
from memoryd.schemas.records import DAY, Clock
from memoryd.schemas.settings import MIB, LlmSettings
from memoryd.store.protocol import Store

FIRST_PAUSE_SECONDS = 0.25
# A worker waits no longer than this for a retry. It goes on without the model instead.
LONGEST_PAUSE_SECONDS = 10.0
FIRST_COOLDOWN_SECONDS = 60.0
MAX_COOLDOWN_SECONDS = 3600.0
# Fewer than prose has, because code and other scripts take more tokens.
_BYTES_PER_TOKEN = 3

ExtraHeaders = Callable[[], dict[str, str]]


REPLY_BYTES = MIB
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PROMPT_TOKENS, _LOCAL_PROMPT_TOKENS = 24_000, 1800
# Added to a reply's limit once a model has used it all up on thinking.
_THINKING_TOKENS = 4096
_OLLAMA_PORT = ":11434"
_RETRYABLE = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_REFUSAL_BYTES = 8192
# How OpenAI's models refuse to give a reply whose thinking has used up its limit.
_LIMIT_REACHED = b"output limit was reached"


class _BadRequestError(ChatError):
    def __init__(self, said: bytearray) -> None:
        super().__init__("the server answered HTTP 400")
        self.said = said


def prompt_size(settings: LlmSettings) -> int:
    """A local server may have a context of 4,096 tokens, and silently drops what does not fit."""
    url = urlsplit(settings.url or "")
    local = url.hostname in _LOOPBACK or url.netloc.endswith(_OLLAMA_PORT)
    return settings.prompt_tokens or (_LOCAL_PROMPT_TOKENS if local else _PROMPT_TOKENS)


async def complete(
    settings: LlmSettings, prompt: Question, clock: Clock, headers: dict[str, str] | None = None
) -> Completion:
    anthropic = _is_anthropic(settings)
    url = urlsplit(settings.url or "")
    route = "/messages" if anthropic else "/chat/completions"
    path = url.path.rstrip("/").removesuffix(route)
    if not path or (anthropic and not path.endswith("/v1")):
        path += "/v1"
    post = partial(
        _post,
        url._replace(path=path + route).geturl(),
        _headers(settings, anthropic) | (headers or {}),
        seconds=settings.timeout_seconds,
        clock=clock,
    )
    try:
        data = await _post_with_limit(post, _body(settings, prompt, anthropic))
    except _BadRequestError as error:
        if _LIMIT_REACHED not in error.said:
            raise
        return Completion("", cut_short=True, tokens=None)
    try:
        return (_read_anthropic if anthropic else _read_openai)(json.loads(data))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ChatError("the reply is not a chat completion", billed=True) from None


async def _post_with_limit(
    post: Callable[[object], Awaitable[bytearray]], body: dict[str, object]
) -> bytearray:
    """OpenAI's reasoning models refuse `max_tokens` wherever they are hosted, as on Azure."""
    try:
        return await post(body)
    except _BadRequestError as error:
        if "max_tokens" not in body or b"max_completion_tokens" not in error.said:
            raise
    limit = body.pop("max_tokens")
    return await post(body | {"max_completion_tokens": limit})


def _is_anthropic(settings: LlmSettings) -> bool:
    if settings.api != "auto":
        return settings.api == "anthropic"
    url = urlsplit(settings.url or "")
    return url.hostname == "api.anthropic.com" or url.path.rstrip("/").endswith("/messages")


def _headers(settings: LlmSettings, anthropic: bool) -> dict[str, str]:
    # The first tells memoryd's gateway not to capture the call. The second keeps sizes honest.
    headers = {"x-memoryd-agent": "summarize", "accept-encoding": "identity"}
    if anthropic:
        headers["anthropic-version"] = "2023-06-01"
    if key := settings.api_key and settings.api_key.get_secret_value().strip():
        headers |= {"x-api-key": key} if anthropic else {"authorization": f"Bearer {key}"}
    return headers


def _body(settings: LlmSettings, prompt: Question, anthropic: bool) -> dict[str, object]:
    body: dict[str, object] = {"model": settings.model} if settings.model else {}
    messages = [{"role": "user", "content": prompt.data}]
    if anthropic:
        body["system"] = prompt.instructions
    else:
        messages.insert(0, {"role": "system", "content": prompt.instructions})
    if not anthropic and urlsplit(settings.url or "").netloc.endswith(_OLLAMA_PORT):
        body["reasoning_effort"] = "none"  # Thinking would not fit in its default context.
    # OpenAI's newer models refuse the name that every other server knows.
    renamed = urlsplit(settings.url or "").hostname == "api.openai.com"
    limit = "max_completion_tokens" if renamed else "max_tokens"
    return body | {"messages": messages, limit: prompt.reply_tokens}


async def _post(
    url: str, headers: Mapping[str, str], body: object, seconds: float, clock: Clock
) -> bytearray:
    import httpx2  # Slow to import, and most daemons have no chat model.

    try:
        async with (
            # For the whole exchange, since a server that drips bytes never times out a read.
            asyncio.timeout(seconds),
            httpx2.AsyncClient(
                timeout=None, trust_env=urlsplit(url).hostname not in _LOOPBACK
            ) as client,
            client.stream("POST", url, headers=headers, json=body) as response,
        ):
            if (status := response.status_code) == HTTPStatus.BAD_REQUEST:
                raise _BadRequestError(await _read(response.aiter_raw(), _REFUSAL_BYTES))
            if status != HTTPStatus.OK:
                raise ChatError(
                    f"the server answered HTTP {status}",
                    retryable=status in _RETRYABLE or status >= HTTPStatus.INTERNAL_SERVER_ERROR,
                    retry_after=_retry_after(response.headers.get("retry-after", ""), clock()),
                )
            if len(data := await _read(response.aiter_raw(), REPLY_BYTES)) > REPLY_BYTES:
                raise ChatError(f"the reply is over {REPLY_BYTES:,} bytes", billed=True)
    except TimeoutError:
        raise ChatError(
            f"no reply within llm.timeout_seconds ({seconds:g} s)", billed=True
        ) from None
    except httpx2.ConnectError:
        raise ChatError("cannot connect to llm.url", retryable=True) from None
    except httpx2.HTTPError as error:
        message = f"the request failed ({type(error).__name__})"
        raise ChatError(message, retryable=True, billed=True) from None
    except (httpx2.InvalidURL, ValueError, OSError, ImportError) as error:
        message = f"check llm.url, llm.api_key and any proxy ({type(error).__name__})"
        raise ChatError(message) from None
    return data


async def _read(chunks: AsyncIterator[bytes], limit: int) -> bytearray:
    """A body, up to the chunk that takes it past `limit` bytes."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > limit:
            break
    return data


def _retry_after(header: str, now: float) -> float:
    """Parse a Retry-After header, which is seconds or a date, into seconds from now."""
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(header).timestamp() - now)
    return 0


def _read_openai(reply: Any) -> Completion:
    choice = reply["choices"][0]
    return Completion(
        clean(choice["message"].get("content") or ""),
        choice.get("finish_reason") == "length",
        count_usage(reply, "prompt_tokens", "completion_tokens"),
    )


def _read_anthropic(reply: Any) -> Completion:
    return Completion(
        clean("".join(block["text"] for block in reply["content"] if block["type"] == "text")),
        reply.get("stop_reason") == "max_tokens",
        count_usage(reply, "input_tokens", "output_tokens"),
    )


class Chat:
    def __init__(
        self, settings: LlmSettings, store: Store, clock: Clock, headers: ExtraHeaders
    ) -> None:
        self._headers = headers
        self._settings, self._store, self._clock = settings, store, clock
        self._cooldown = FIRST_COOLDOWN_SECONDS
        self._cooldown_start = self._cooldown_end = 0.0
        self._thinks = False
        self._one_agent = asyncio.Lock()

    @property
    def resting(self) -> bool:
        """Whether the cooldown after a failure still runs. Setting the clock back ends it."""
        return self._cooldown_start <= self._clock() < self._cooldown_end

    async def ask(self, prompt: Question, share: float = 1) -> Completion:
        """Return the model's reply, or raise `ChatError`. It may use this share of the cap."""
        cap = int(self._settings.daily_tokens * share)
        if not self._thinks:
            completion = await self._ask(prompt, cap)
            if not completion.only_thought:
                return completion
            self._thinks = True
        return await self._ask(replace(prompt, thinking_tokens=_THINKING_TOKENS), cap)

    async def _ask(self, prompt: Question, cap: int) -> Completion:
        at, size = self._clock(), len((prompt.instructions + prompt.data).encode())
        estimate = size // _BYTES_PER_TOKEN + prompt.reply_tokens
        retries = 0
        while True:
            # Before the call, so that neither a crash nor a second worker can pass the cap.
            async with self._store.write() as tables:
                allowed = await tables.spend.reserve(at, estimate, cap)
            if not allowed:
                raise ChatError("too little is left of today's llm.daily_tokens")
            try:
                completion = await self._complete(prompt)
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

    async def _complete(self, prompt: Question) -> Completion:
        if self._settings.agent:
            async with self._one_agent:
                return await agents.complete(self._settings, prompt)
        return await complete(self._settings, prompt, self._clock, self._headers())

    async def _correct(self, at: float, tokens: int) -> None:
        async with self._store.write() as tables:
            await tables.spend.correct(at, tokens)

    def _start_cooldown(self, retry_after: float) -> None:
        self._cooldown_start = self._clock()
        self._cooldown_end = self._cooldown_start + max(self._cooldown, min(retry_after, DAY))
        self._cooldown = min(2 * self._cooldown, MAX_COOLDOWN_SECONDS)
