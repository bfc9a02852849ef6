"""One attempt to sign in. It runs on the background loop, and any thread can watch or steer it."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from nbprovider.errors import LoginFailed, NbProviderError
from nbprovider.providers import secrets
from nbprovider.runtime import bridge
from nbprovider.runtime.loop import background_loop

Waiting = Literal["awaiting_browser", "awaiting_device"]
Phase = Literal["starting", Waiting, "connected", "failed", "cancelled"]

START_AGAIN = "Start the sign-in again."


@dataclass(frozen=True, slots=True)
class LoginState:
    """All that a user interface may see. `code` is typed in at `url`; `expires_at` is in Unix seconds."""

    phase: Phase
    url: str | None = None
    code: str | None = None
    expires_at: float | None = None
    email: str | None = None
    message: str = ""


# Signs in, saves through `Login.save`, and returns the `connected` state.
Flow = Callable[["Login"], Awaitable[LoginState]]

_unfinished: list["Login"] = []


class WrongAnswer(LoginFailed):
    """The address or code does not complete this sign-in."""


class _Pasted(str):
    """From the user, who can try again, and not from the browser."""


class Login:
    def __init__(self, flow: Flow, on_change: Callable[[LoginState], None]) -> None:
        self.state = LoginState("starting", message="Starting the sign-in…")
        # Pasted text, and the addresses that the browser is redirected to.
        self.answers: asyncio.Queue[str] = asyncio.Queue()
        self._flow, self._on_change = flow, on_change
        self._lock = threading.Lock()
        self._started = False
        self._decision: Literal["cancel", "save"] | None = None
        self._task: asyncio.Task[None] | None = None
        self._finished: concurrent.futures.Future[None] = concurrent.futures.Future()

    def start(self) -> None:
        """Return at once. Any earlier unfinished login is cancelled, since it may hold the port."""
        with self._lock:
            started, self._started = self._started, True
        if not started:
            bridge.spawn(self._run())

    def paste(self, text: str) -> None:
        """Give the address that the browser was redirected to, or a code. Blank text is ignored."""
        if text.strip():
            background_loop().call_soon_threadsafe(self.answers.put_nowait, _Pasted(text))

    def cancel(self) -> None:
        """Drop the attempt. Once the write of its credential has begun, it ends as it would have."""
        if self._decide("cancel"):
            background_loop().call_soon_threadsafe(lambda: self._task and self._task.cancel())
            self.start()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether it has finished. By then the port is free and `on_change` has had the last state."""
        return bool(concurrent.futures.wait([self._finished], timeout).done)

    @contextlib.asynccontextmanager
    async def waiting(
        self, phase: Waiting, url: str, message: str, seconds: float, code: str | None = None
    ) -> AsyncIterator[None]:
        """For a flow: tell the user what to do, and allow that long for it."""
        self._show(LoginState(phase, url, code, time.time() + seconds, message=message))
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise LoginFailed("The sign-in expired before it was approved.", START_AGAIN) from None

    async def redeem_answer(
        self, url: str, instructions: str, seconds: float, redeem: Callable[[str], Awaitable[LoginState]]
    ) -> LoginState:
        """For a flow: wait for the browser or a paste, and ask again after a wrong paste."""
        deadline, message = time.monotonic() + seconds, instructions
        while True:
            async with self.waiting("awaiting_browser", url, message, deadline - time.monotonic()):
                answer = await self.answers.get()
            try:
                return await redeem(answer)
            except WrongAnswer as error:
                if not isinstance(answer, _Pasted):
                    raise
                message = f"{error.cause} Try again. {instructions}"

    def save(self, name: str, value: str) -> str | None:
        """For a flow, in a thread: store the secret and say where, unless the login was cancelled."""
        return secrets.write(name, value) if self._decide("save") else None

    def _decide(self, decision: Literal["cancel", "save"]) -> bool:
        with self._lock:
            first = self._decision is None
            self._decision = self._decision or decision
        return first

    async def _run(self) -> None:
        cancelled = LoginState("cancelled", message="The sign-in was cancelled. Nothing was saved.")
        try:
            state = cancelled if self._decision else await self._sign_in()
        except asyncio.CancelledError:
            state = cancelled
        except NbProviderError as error:
            state = LoginState("failed", message=str(error))
        except Exception as error:  # Nobody awaits this task, so the user would be left waiting.
            state = LoginState("failed", message=str(LoginFailed(f"The sign-in failed: {error!r}")))
        self._show(cancelled if self._decision == "cancel" else state)
        asyncio.get_running_loop().call_soon(self._finished.set_result, None)

    async def _sign_in(self) -> LoginState:
        self._task = asyncio.current_task()
        self._show(self.state)
        earlier = list(_unfinished)
        _unfinished.append(self)
        try:
            for login in earlier:
                login.cancel()
            for login in earlier:
                await asyncio.shield(asyncio.wrap_future(login._finished))
            return await self._flow(self)
        finally:
            _unfinished.remove(self)

    def _show(self, state: LoginState) -> None:
        self.state = state
        # As a callback of its own, so that a fault in the display cannot break the sign-in.
        asyncio.get_running_loop().call_soon(self._on_change, state)
