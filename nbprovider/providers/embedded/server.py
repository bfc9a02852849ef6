"""Keeps embedded models loaded, each behind its own Chat Completions server. Await on the background loop."""

import asyncio
import importlib.util
import os
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbprovider import redaction
from nbprovider.errors import ConfigError, Unreachable
from nbprovider.events import Emit, Event, Notice
from nbprovider.providers.embedded import models
from nbprovider.providers.embedded.models import DEFAULT_MODEL, FALLBACK_MODEL, PROVIDER, DownloadRefused
from nbprovider.providers.embedded.worker import Worker, WorkerDied, missing_extra
from nbprovider.runtime.loop import on_shutdown

# Keeps both sides of a `--vs` loaded from one cell to the next.
_SPARE_SECONDS = 300.0
_FALLBACK_NOTICE = (
    f"{DEFAULT_MODEL} could not be downloaded, so the smaller and weaker {FALLBACK_MODEL} answers. "
    f"To try again, name {PROVIDER}/{DEFAULT_MODEL}."
)


@dataclass(frozen=True, slots=True)
class Served:
    base_url: str
    key: str = field(repr=False)
    model: str


class _Server:
    """One model, from its download until it is stopped."""

    def __init__(self, model: str, file: Path, context_window: int) -> None:
        self.users: set[asyncio.Task[Any]] = set()
        self.last_used = time.monotonic()
        self.announced = False
        self._listeners: list[Emit] = []
        self._latest: Event | None = None
        self._worker: Worker | None = None
        self._stopped = False
        self._ready = asyncio.create_task(self._start(model, file, context_window))

    @property
    def usable(self) -> bool:
        """Starting or serving."""
        if self._stopped or not self._ready.done():
            return not self._stopped
        return self._worker is not None and self._worker.alive

    async def use(self, emit: Emit) -> Served:
        if (task := asyncio.current_task()) and task not in self.users:
            self.users.add(task)
            task.add_done_callback(self._release)
        if self._ready.done():
            return self._ready.result()
        if self._latest:
            emit(self._latest)
        self._listeners.append(emit)
        try:
            return await asyncio.shield(self._ready)
        finally:
            self._listeners.remove(emit)
            if not self._listeners and not self._ready.done():
                self.stop()

    def stop(self) -> None:
        self._stopped = True
        self._ready.cancel()
        if self._worker:
            self._worker.stop()

    async def stopped(self) -> None:
        if self._worker:
            await self._worker.stopped()

    def _release(self, task: asyncio.Task[Any]) -> None:
        self.users.discard(task)
        self.last_used = time.monotonic()

    def _broadcast(self, event: Event) -> None:
        self._latest = event
        for emit in self._listeners:
            emit(event)

    async def _start(self, model: str, file: Path, context_window: int) -> Served:
        try:
            if importlib.util.find_spec("xllamacpp") is None:
                raise missing_extra("xllamacpp is not installed")
            if not file.exists():
                await self._install(model, file)
            _stop_unused(for_seconds=0)
            return await self._load(model, file, context_window)
        except BaseException:
            self._stopped = True
            if self._worker:
                self._worker.stop()
            raise

    async def _install(self, model: str, file: Path) -> None:
        self._worker = worker = Worker(f"{__package__}.install:install", model, file)
        try:
            await worker.outcome(self._broadcast)
        except WorkerDied as death:
            cause = f"Preparing {model} failed: {str(death).splitlines()[-1]}"
            raise ConfigError(cause, "Check that there is memory to spare, or name a GGUF build.") from None
        worker.stop()

    async def _load(self, model: str, file: Path, context_window: int) -> Served:
        redaction.remember(key := secrets.token_urlsafe(24))
        self._worker = Worker(f"{__package__}.host:host", model, file, key, context_window)
        try:
            address = await self._worker.outcome(self._broadcast)
        except WorkerDied as death:
            lines = str(death).splitlines()
            # llama.cpp logs the cause first, and then each caller's failure.
            detail = next((line.partition(" E ")[2] for line in lines if " E " in line), lines[-1])
            raise ConfigError(
                f"Cannot load {file}: {detail}",
                "If the file is incomplete, delete it and download it again. "
                "If memory ran out, choose a smaller model or a smaller context window.",
            ) from None
        return Served(f"{address}/v1", key, model)


_servers: dict[tuple[Path, str, int], _Server] = {}


async def serve(model: str, emit: Emit, context_window: int | None = None) -> Served:
    """Download, convert and load the model as far as is needed. An empty name means the default.

    Await this in the task that sends the request: the model stays loaded at least until that task ends.
    """
    window = context_window or models.CONTEXT_WINDOW
    if model:
        return await _server(model, window).use(emit)

    gave_up = models.models_folder() / "default-unavailable"
    has_fallback = models.model_file(FALLBACK_MODEL).exists
    if models.model_file(DEFAULT_MODEL).exists() or not (gave_up.exists() and has_fallback()):
        try:
            return await _server(DEFAULT_MODEL, window).use(emit)
        except DownloadRefused:
            gave_up.touch()
        except Unreachable:
            if not has_fallback():
                raise
            gave_up.touch()
    server = _server(FALLBACK_MODEL, window)
    if not server.announced:
        server.announced = True
        emit(Notice(_FALLBACK_NOTICE))
    return await server.use(emit)


def _server(model: str, context_window: int) -> _Server:
    file = models.model_file(model)
    # A file that was replaced is loaded again, since its answers are stored as the new one's.
    identity = file, models.file_identity(model), context_window
    server = _servers.get(identity)
    if server is None or not server.usable:
        server = _servers[identity] = _Server(model, file, context_window)
    server.last_used = time.monotonic()
    _stop_unused(for_seconds=_SPARE_SECONDS)
    return server


def _stop_unused(for_seconds: float) -> None:
    for identity, server in list(_servers.items()):
        if not server.users and time.monotonic() - server.last_used >= for_seconds:
            _servers.pop(identity).stop()


async def _stop_all() -> None:
    while _servers:
        _, server = _servers.popitem()
        server.stop()
        await server.stopped()


on_shutdown(_stop_all)
if hasattr(os, "register_at_fork"):
    # The servers belong to the parent.
    os.register_at_fork(after_in_child=_servers.clear)
