"""What every batch API shares. A wire that has one names its shapes as `BATCH_API`."""

import importlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, cast
from urllib.parse import quote

from nbprovider.errors import ProviderError, Unavailable
from nbprovider.messages import Json
from nbprovider.wire.failures import classify
from nbprovider.wire.target import Target
from nbprovider.wire.wires import wire_named


class BatchRequest(NamedTuple):
    """One HTTP request to a batch API."""

    method: str
    url: str
    body: bytes = b""
    content_type: str = "application/json"


class Standing(NamedTuple):
    """What the provider says of a batch."""

    id: str
    # The provider's own word, in lower case.
    state: str
    is_over: bool
    is_cancelled: bool
    total: int
    # The rows that it has answered, and those that it has refused.
    answered: int
    failed: int
    # In seconds since 1970.
    created: float
    # What it was created with that tells whose it is. Empty where the API keeps nothing of the kind.
    marks: tuple[str, ...] = ()
    # What `download` takes, and the results themselves where they came with the standing.
    outputs: tuple[str, ...] = ()
    inline: Sequence[Json] = ()
    # Why it failed as a whole, and whether that was for want of room in the account's queue.
    error: ProviderError | None = None
    is_queue_full: bool = False


class Result(NamedTuple):
    id: str
    # The wire's usual whole reply. None with no error: the batch ended before it came to this row.
    body: Json | None = None
    error: ProviderError | None = None


class BatchApi(ABC):
    """Makes requests and reads replies. A reply of the wrong shape raises one of `MISSHAPEN`."""

    most_bytes: ClassVar[int] = 95_000_000

    def __init__(self, route: Target) -> None:
        self.route = route

    @abstractmethod
    def line(self, id: str, body: bytes) -> bytes:
        """`body` is that of an ordinary request which does not stream."""

    def upload(self, label: str, lines: Sequence[bytes]) -> BatchRequest | None:
        """None where the lines go with `create`."""
        return None

    def read_upload(self, body: Json) -> tuple[str, BatchRequest | None]:
        """The file's id, and how to ask again if it is not ready."""
        raise NotImplementedError

    def list_uploads(self) -> BatchRequest | None:
        return None

    def uploads_labelled(self, label: str, listing: Json) -> list[str]:
        return []

    @abstractmethod
    def create(self, label: str, lines: Sequence[bytes], file: str) -> BatchRequest:
        """No provider makes this safe to repeat."""

    @abstractmethod
    def poll(self, id: str) -> BatchRequest: ...

    def cancel(self, id: str) -> BatchRequest:
        return BatchRequest("POST", f"{self.poll(id).url}/cancel", b"{}")

    @abstractmethod
    def read_standing(self, body: Json) -> Standing: ...

    @abstractmethod
    def list_batches(self, after: str) -> BatchRequest:
        """A page, newest first. `after` is blank for the first."""

    def read_listing(self, body: Json) -> tuple[list[Standing], str]:
        """With the `after` of the next page, or blank."""
        page = [self.read_standing(entry) for entry in body["data"]]
        return page, page[-1].id if page and body.get("has_more") else ""

    @abstractmethod
    def download(self, output: str) -> BatchRequest:
        """Gives JSON lines. The address is ours, so the key never goes to a host that a reply names."""

    @abstractmethod
    def read_result(self, line: Json) -> Result: ...

    def deletions(self, id: str, files: Sequence[str]) -> Iterator[BatchRequest]:
        """Of all that the provider keeps. `id` is blank if no batch was created."""
        if id:
            yield self.poll(id)._replace(method="DELETE")

    def failure(self, status: int | None, body: Any) -> ProviderError:
        if not body:
            return Unavailable(self.route.provider.name, None, "the batch gave no answer and no reason")
        return classify(self.route.provider, status, {}, json.dumps(body))


MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


def batch_api(route: Target) -> BatchApi:
    module = importlib.import_module(f"nbprovider.wire.{cast(Any, wire_named(route.wire)).BATCH_API}")
    return cast(BatchApi, module.Api(route))


def in_path(id: str) -> str:
    return quote(id, safe="=")
