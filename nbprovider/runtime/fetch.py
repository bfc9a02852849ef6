"""A whole response in one call. The client is slow to import, so it loads with the first one."""

import asyncio
import contextlib

from nbprovider.errors import Unreachable
from nbprovider.runtime.http import HttpRequest, HttpResponse


async def fetch(request: HttpRequest, peer: str, timeout: float = 30.0) -> HttpResponse:
    """A whole response, whatever its status. Here `timeout` is a total."""
    from nbprovider.runtime.exchange import Exchange

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout), Exchange(request, peer, timeout) as exchange:
            return HttpResponse(exchange.status, exchange.headers, await exchange.read())
    raise Unreachable(peer, None, f"no answer within {timeout:g} s", "Check the address and your network.")
