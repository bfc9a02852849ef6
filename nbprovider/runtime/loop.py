"""The one daemon thread whose event loop owns every connection."""

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable, Callable

from nbprovider.runtime.stopping import uninterrupted

# Long enough to end an MCP server that ignores its closed input.
_SHUTDOWN_SECONDS = 7.0

_lock = threading.Lock()
_running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
_cleanups: list[Callable[[], Awaitable[None]]] = []


def background_loop() -> asyncio.AbstractEventLoop:
    """The loop, started on first use."""
    global _running
    if running := _running:
        return running[0]
    with uninterrupted(), _lock:
        if _running is None:
            loop = asyncio.new_event_loop()
            thread = threading.Thread(target=loop.run_forever, name="nbprovider", daemon=True)
            thread.start()
            _running = loop, thread
        return _running[0]


def on_shutdown(cleanup: Callable[[], Awaitable[None]]) -> None:
    """Have `cleanup` awaited on the loop each time it stops."""
    _cleanups.append(cleanup)


@atexit.register
def shutdown() -> None:
    """Cancel what runs, close what is open and end the thread. Later use starts a new one."""
    global _running
    with _lock:
        running, _running = _running, None
    if running is None:
        return
    loop, thread = running
    finished = asyncio.run_coroutine_threadsafe(_wind_down(), loop)
    finished.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))
    thread.join(_SHUTDOWN_SECONDS)
    if not thread.is_alive():
        loop.close()


async def _wind_down() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await asyncio.gather(*(cleanup() for cleanup in _cleanups), return_exceptions=True)
    await asyncio.get_running_loop().shutdown_asyncgens()


def _forget_parent_thread() -> None:
    global _lock, _running
    _lock, _running = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_thread)
