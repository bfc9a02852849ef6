"""HTTP requests and whole responses, as data."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nbprovider.errors import BrokenStream


@dataclass(slots=True)
class HttpRequest:
    """Header names are in lower case."""

    method: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)
    # The user's own `httpx.AsyncClient`, if that is to carry it.
    client: Any = field(default=None, repr=False)
    # A file of authorities that are trusted for this request, besides the usual ones.
    ca_bundle: str = ""
    # Each sending may be billed, so only its sender may send it again.
    is_metered: bool = False
    needs_new_connection: bool = False


class DroppedConnection(BrokenStream):
    """A kept-alive connection was lost before any response. The server may have read the request."""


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


def add_query(url: str, query: str) -> str:
    """The address with the fields of an encoded query added, except those that it has."""
    present = {pair.partition("=")[0] for pair in urlsplit(url).query.split("&")}
    added = "&".join(pair for pair in query.split("&") if pair and pair.partition("=")[0] not in present)
    return f"{url}{'&' if '?' in url else '?'}{added}" if added else url
