"""One request to a chat model, by OpenAI's Chat Completions or Anthropic's Messages."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from memoryd.distill.prompts import Prompt
from memoryd.schemas.records import Clock
from memoryd.schemas.settings import MIB, LlmSettings
from memoryd.text.redaction import redact

REPLY_BYTES = MIB
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_RETRYABLE = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


@dataclass(frozen=True)
class Completion:
    text: str
    cut_short: bool
    tokens: int | None  # In and out, if the server says.


class ChatError(Exception):
    """A failed request. Its message never quotes the server, which might echo a prompt or key."""

    def __init__(
        self, message: str, *, retryable: bool = False, billed: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.retryable = retryable  # Whether another try may do better.
        self.billed = billed  # Whether the model may have run.
        self.retry_after = retry_after  # The seconds that the server asked for.


async def complete(
    settings: LlmSettings, prompt: Prompt, clock: Clock, headers: dict[str, str] | None = None
) -> Completion:
    anthropic = _is_anthropic(settings)
    url = urlsplit(settings.url or "")
    route = "/messages" if anthropic else "/chat/completions"
    path = url.path.rstrip("/").removesuffix(route)
    if not path or (anthropic and not path.endswith("/v1")):
        path += "/v1"
    data = await _post(
        url._replace(path=path + route).geturl(),
        _headers(settings, anthropic) | (headers or {}),
        _body(settings, prompt, anthropic),
        settings.timeout_seconds,
        clock,
    )
    try:
        return (_read_anthropic if anthropic else _read_openai)(json.loads(data))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ChatError("the reply is not a chat completion", billed=True) from None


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


def _body(settings: LlmSettings, prompt: Prompt, anthropic: bool) -> dict[str, object]:
    body: dict[str, object] = {"model": settings.model} if settings.model else {}
    messages = [{"role": "user", "content": prompt.data}]
    if anthropic:
        body["system"] = prompt.instructions
    else:
        messages.insert(0, {"role": "system", "content": prompt.instructions})
    # OpenAI's newer models refuse the name that every other server knows.
    renamed = urlsplit(settings.url or "").hostname == "api.openai.com"
    limit = "max_completion_tokens" if renamed else "max_tokens"
    return body | {"messages": messages, limit: prompt.reply_tokens}


async def _post(
    url: str, headers: Mapping[str, str], body: object, seconds: float, clock: Clock
) -> bytearray:
    import httpx2  # Slow to import, and most daemons have no chat model.

    data = bytearray()
    try:
        async with (
            # For the whole exchange, since a server that drips bytes never times out a read.
            asyncio.timeout(seconds),
            httpx2.AsyncClient(
                timeout=None, trust_env=urlsplit(url).hostname not in _LOOPBACK
            ) as client,
            client.stream("POST", url, headers=headers, json=body) as response,
        ):
            if (status := response.status_code) != HTTPStatus.OK:
                raise ChatError(
                    f"the server answered HTTP {status}",
                    retryable=status in _RETRYABLE or status >= HTTPStatus.INTERNAL_SERVER_ERROR,
                    retry_after=_retry_after(response.headers.get("retry-after", ""), clock()),
                )
            async for chunk in response.aiter_raw():
                data += chunk
                if len(data) > REPLY_BYTES:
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
        _clean(choice["message"].get("content") or ""),
        choice.get("finish_reason") == "length",
        _tokens(reply, "prompt_tokens", "completion_tokens"),
    )


def _read_anthropic(reply: Any) -> Completion:
    return Completion(
        _clean("".join(block["text"] for block in reply["content"] if block["type"] == "text")),
        reply.get("stop_reason") == "max_tokens",
        _tokens(reply, "input_tokens", "output_tokens"),
    )


def _clean(text: str) -> str:
    """Redact a reply and replace lone surrogates, which JSON allows and the stores do not."""
    return redact(text.encode(errors="replace").decode())


def _tokens(reply: Any, *names: str) -> int | None:
    counts: list[Any] = [(reply.get("usage") or {}).get(name) for name in names]
    if all(isinstance(count, int) and 0 <= count < 2**24 for count in counts):
        return sum(counts) or None
    return None
