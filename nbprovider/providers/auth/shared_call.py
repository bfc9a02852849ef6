"""Blocking work that many requests need at the same moment, such as renewing a credential."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")

_running: dict[Hashable, asyncio.Future[Any]] = {}


async def shared_call(work: Callable[..., Result], *arguments: Hashable) -> Result:
    """Run `work` in a thread, or join the equal call that is running.

    The work goes on if its callers are cancelled, and Python waits for it before exiting.
    """
    loop = asyncio.get_running_loop()
    key = loop, work, arguments

    def forget(call: asyncio.Future[Result]) -> None:
        del _running[key]
        call.exception()  # If every caller has left, asyncio would log it as never retrieved.

    if key not in _running:
        _running[key] = loop.run_in_executor(None, work, *arguments)
        _running[key].add_done_callback(forget)
    result: Result = await asyncio.shield(_running[key])
    return result
