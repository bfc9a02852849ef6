"""A request's body that is too large to hand to the socket at once."""

import asyncio
import contextlib
from typing import cast

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import StreamWriter

PIECE_BYTES = 2**16


class Upload(aiohttp.Payload):
    """Each piece that the server takes moves the deadline, so that only a stalled upload times out."""

    def __init__(self, body: bytes, deadline: asyncio.Timeout, silence: float) -> None:
        super().__init__(body)
        self._body, self._deadline, self._silence = body, deadline, silence

    @property
    def size(self) -> int:
        return len(self._body)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._body.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        transport, loop = cast(StreamWriter, writer).transport, asyncio.get_running_loop()
        try:
            for start in range(0, len(self._body), PIECE_BYTES):
                await writer.write(self._body[start : start + PIECE_BYTES])
                # The deadline is over once the response has begun.
                with contextlib.suppress(RuntimeError):
                    self._deadline.reschedule(loop.time() + self._silence)
                # A server may refuse and hang up early. Read that first, since a failed write would lose it.
                await asyncio.sleep(0)
                await asyncio.sleep(0)
        except asyncio.CancelledError:
            # Closing would go on sending what is buffered.
            if transport:
                transport.abort()
            raise
