"""The time that the gateway adds before a reply's first byte, beside a bare pass-through."""

import asyncio
import json
import multiprocessing
import random
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from statistics import median
from typing import Any

import httpx2
import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.daemon import start_daemon
from benchmarks.targets import Target, conclude

TOKENS = 100_000
TOKEN_BYTES = 4
WARM_UP, ROUNDS = 4, 60
STEPS_PER_PROMPT = 5
WRITING_SECONDS = 0.03
WORDS = [
    "cart",
    "order",
    "price",
    "total",
    "stock",
    "refund",
    "invoice",
    "ledger",
    "basket",
    "coupon",
    "parcel",
    "tax",
]

Json = dict[str, Any]


def prose(seed: str, words: int) -> str:
    rng = random.Random(seed)
    return " ".join(f"{rng.choice(WORDS)}_{rng.randrange(500)}" for _ in range(words))


def model_says(step: int) -> Json:
    if step % STEPS_PER_PROMPT == 0:
        return {"type": "text", "text": prose(f"answer {step}", 40)}
    arguments = {"path": f"src/part_{step}.py"}
    return {"type": "tool_use", "id": f"toolu_{step}", "name": "tool_0", "input": arguments}


def requests() -> Iterator[tuple[int, bytes]]:
    """A coding session's requests from TOKENS on, each the one before and one more step."""
    tool = {"description": prose("tool", 100), "input_schema": {"type": "object"}}
    head = {"model": "m", "max_tokens": 8000, "stream": True, "system": prose("system", 1000)}
    head["tools"] = [tool | {"name": f"tool_{n}"} for n in range(15)]
    messages: list[Json] = []
    block: Json = {"type": "text", "text": "Why is the cart's total wrong?"}
    for step in range(1, sys.maxsize):
        marked = {"role": "user", "content": [block | {"cache_control": {"type": "ephemeral"}}]}
        body = json.dumps(head | {"messages": [*messages, marked]}).encode()
        if len(body) >= TOKENS * TOKEN_BYTES:
            yield step, body
        said = model_says(step)
        messages += [{"role": "user", "content": [block]}, {"role": "assistant", "content": [said]}]
        if said["type"] == "text":
            block = {"type": "text", "text": f"Now look at {prose(f'prompt {step}', 10)}"}
        else:
            output = prose(f"output {step}", 150)
            block = {"type": "tool_result", "tool_use_id": said["id"], "content": output}


def provider() -> ASGIApp:
    """Begins its reply at once, and ends it a moment later."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def emit(kind: str, **fields: object) -> None:
            event = f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
            await send({"type": "http.response.body", "body": event.encode(), "more_body": True})

        request = Request(scope, receive)
        tokens = len(await request.body()) // TOKEN_BYTES
        headers = [(b"content-type", b"text/event-stream")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        usage = {"input_tokens": 1, "cache_read_input_tokens": tokens, "output_tokens": 1}
        await emit("message_start", message={"role": "assistant", "content": [], "usage": usage})
        await asyncio.sleep(WRITING_SECONDS)
        said = model_says(int(request.headers["x-step"]))
        await emit("content_block_start", index=0, content_block=said)
        await emit("content_block_stop", index=0)
        await emit("message_stop")
        await send({"type": "http.response.body"})

    return app


def pass_through(url: str) -> ASGIApp:
    client = httpx2.AsyncClient(trust_env=False)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        body = await Request(scope, receive).body()
        passed = [pair for pair in scope["headers"] if pair[0] != b"host"]
        async with client.stream(
            "POST", url + scope["path"], headers=passed, content=body
        ) as reply:
            headers = [(b"content-type", reply.headers["content-type"].encode())]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            async for chunk in reply.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    return app


def run_server(make: Callable[[], ASGIApp], listener: socket.socket) -> None:
    config = uvicorn.Config(make(), log_level="warning", lifespan="off", ws="none")
    asyncio.run(uvicorn.Server(config).serve([listener]))  # As the daemon runs it.


@contextmanager
def serving(make: Callable[[], ASGIApp]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = multiprocessing.Process(target=run_server, args=(make, listener))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()


def first_byte(url: str, token: str, step: int, body: bytes) -> float:
    headers = {"x-memoryd-token": token, "x-memoryd-project": "shop", "x-step": str(step)}
    headers |= {"x-claude-code-session-id": "benchmark", "content-type": "application/json"}
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.connect()
        started = time.perf_counter()
        connection.request("POST", "/v1/messages", body, headers)
        response = connection.getresponse()
        response.read(1)
        seconds = time.perf_counter() - started
        if b"message_stop" not in (rest := response.read()):
            sys.exit(f"{url} answered {response.status}: {rest!r}")
    return seconds


def main() -> None:
    with ExitStack() as stack:
        upstream = stack.enter_context(serving(provider))
        doors = {"direct": (upstream, "")}
        doors["bare"] = stack.enter_context(serving(partial(pass_through, upstream))), ""
        daemons = {}
        for mode in ("observe", "manage"):
            settings = {"MEMORYD_GATEWAY__MODE": mode, "MEMORYD_GATEWAY__ANTHROPIC_URL": upstream}
            daemons[mode] = daemon = stack.enter_context(start_daemon(**settings))
            daemon.api("memories", {"text": "The cart's total is in cents", "project": "shop"})
            doors[mode] = daemon.url, daemon.token
        times: dict[str, list[float]] = {name: [] for name in doors}
        prompts = []
        for _, (step, body) in zip(range(WARM_UP + ROUNDS), requests(), strict=False):
            prompts.append(step % STEPS_PER_PROMPT == 1)
            for name in random.Random(step).sample(list(doors), len(doors)):
                times[name].append(first_byte(*doors[name], step, body))
                if name in daemons:
                    daemons[name].wait()  # A real model leaves seconds for this.
        for mode, daemon in daemons.items():
            if sum(1 for _ in daemon.rows("turn")) < step:
                sys.exit(f"{mode} did not capture the session")
    direct = median(times.pop("direct")[WARM_UP:])
    added = {name: median(each[WARM_UP:]) - direct for name, each in times.items()}
    print(f"{TOKENS:,} to {len(body) // TOKEN_BYTES:,} tokens; direct: {direct * 1000:.2f} ms")
    for name, each in times.items():
        asked = [t for t, new in zip(each[WARM_UP:], prompts[WARM_UP:], strict=True) if new]
        print(
            f"{name} adds {added[name] * 1000:.2f} ms; at a new prompt, "
            f"{(median(asked) - direct) * 1000:.2f} ms; at first sight, {each[0] * 1000:.0f} ms"
        )
    conclude(
        Target(f"time added by {mode}, over bare", added[mode] / added["bare"], "at most", limit)
        for mode, limit in (("observe", 2), ("manage", 4))
    )


if __name__ == "__main__":
    main()
