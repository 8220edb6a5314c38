"""One call to the service, for code that has no event loop."""

import os
from collections.abc import Callable, Mapping

from memoryd.client.http import named_daemon, own_daemon, send
from memoryd.config.home import Home
from memoryd.config.lock import Holder
from memoryd.schemas.operations import Operation, ReplyT, RequestT


def call_once(
    operation: Operation[RequestT, ReplyT],
    request: RequestT,
    *,
    on_wait: Callable[[Holder], None] = lambda _: None,
    on_loss: Callable[[str], None] = lambda _: None,
    env: Mapping[str, str] = os.environ,
    as_library: bool = False,
) -> ReplyT:
    """Call the daemon if one runs, and otherwise do the work in this process."""
    home = Home.locate(env)
    if endpoint := named_daemon(env) or own_daemon(home):
        return send(endpoint, operation, request)

    # A call to a daemon needs none of these, and they are slow to import.
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from memoryd.client.connection import connect
    from memoryd.config.settings import load_settings

    settings = load_settings(home, env)

    async def once() -> ReplyT:
        async with connect(
            home,
            settings,
            writes=operation.writes,
            on_wait=on_wait,
            on_loss=on_loss,
            env=env,
            as_library=as_library,
        ) as connection:
            return await connection.call(operation, request)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # A thread can run only one loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: asyncio.run(once())).result()
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(once())
