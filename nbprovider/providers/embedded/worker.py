"""Runs a job in a process of its own.

There a native crash cannot take the kernel with it, no library can print into a cell, Stop is
immediate, and all of a model's memory comes back when it is freed.
"""

import asyncio
import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
import threading
from typing import IO, Any, cast

from nbprovider.errors import NbProviderError, ProviderNotConfigured
from nbprovider.events import Emit, Progress
from nbprovider.providers.embedded.models import PROVIDER

_LOG_BYTES = 4096


class WorkerDied(Exception):
    """The process ended without an outcome. The argument is the end of what it printed."""


class Worker:
    """Calls `job(emit, *arguments)`, where `job` is `module:function`.

    The process, and whatever the job started in it, lives until `stop` or until this process ends.
    """

    def __init__(self, job: str, *arguments: object) -> None:
        self._messages: asyncio.Queue[Any] = asyncio.Queue()
        log = tempfile.TemporaryFile()  # noqa: SIM115 - the reading thread closes it
        self._process = subprocess.Popen(
            # -P: a `gguf.py` beside the notebook must not be imported.
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            # Threads that spin while they wait are thirty times slower once another program wants a core.
            env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            # Stop signals the kernel's whole process group. Each platform ignores the other's option.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        # A thread, because a kernel's loops on Windows cannot watch a subprocess.
        relay = (asyncio.get_running_loop(), (job, arguments), log)
        self._reader = threading.Thread(target=self._relay, args=relay, name="nbprovider-worker", daemon=True)
        self._reader.start()

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def outcome(self, emit: Emit) -> Any:
        """What the job returns or raises. Its progress goes to `emit`."""
        while isinstance(message := await self._messages.get(), Progress):
            emit(message)
        if isinstance(message, Exception):
            raise message
        return message

    def stop(self) -> None:
        self._process.kill()

    async def stopped(self) -> None:
        while self._reader.is_alive():
            await asyncio.sleep(0.005)

    def _relay(self, loop: asyncio.AbstractEventLoop, call: object, log: IO[bytes]) -> None:
        def deliver(message: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._messages.put_nowait, message)

        with log:
            with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), self._process as process:
                _send(cast(IO[bytes], process.stdin), call)
                while True:
                    deliver(pickle.load(cast(IO[bytes], process.stdout)))
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
            printed = log.read().decode(errors="replace").strip()
        deliver(WorkerDied(printed or f"the process ended with status {self._process.wait()}"))


def missing_extra(detail: str) -> ProviderNotConfigured:
    return ProviderNotConfigured(
        PROVIDER,
        f"The embedded model needs the `embedded` extra ({detail}).",
        'Run `pip install ".[embedded]"` in the nbprovider checkout, with the Python of this kernel. '
        "On Linux it also needs the system's libgomp1.",
    )


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _work() -> None:
    parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    job, arguments = pickle.load(sys.stdin.buffer)
    try:
        function = pkgutil.resolve_name(job)
    except ImportError as error:
        _send(parent, missing_extra(str(error)))
        return
    watch = threading.Thread(target=_exit_with_parent, daemon=True)
    watch.start()
    try:
        _send(parent, function(lambda event: _send(parent, event), *arguments))
    except NbProviderError as error:
        _send(parent, error)
    watch.join()


if __name__ == "__main__":
    _work()
