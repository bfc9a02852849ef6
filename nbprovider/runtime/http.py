"""HTTP requests and whole responses. The client is slow to import, so it loads with the first exchange."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbprovider.errors import Unreachable


@dataclass(slots=True)
class HttpRequest:
    """Header names are in lower case."""

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        """The parsed body, or None if it is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None

    def __repr__(self) -> str:
        return f"HttpResponse({self.status})"


async def fetch(request: HttpRequest, peer: str, timeout: float = 30.0) -> HttpResponse:
    """A whole response, whatever its status. Here `timeout` is a total."""
    from nbprovider.runtime.exchange import Exchange

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout), Exchange(request, peer, timeout) as exchange:
            return HttpResponse(exchange.status, exchange.headers, await exchange.read())
    raise Unreachable(peer, None, f"no answer within {timeout:g} s", "Check the address and your network.")
