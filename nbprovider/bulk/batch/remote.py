"""A provider's batch API, spoken over HTTP. Nothing here is retried."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, TypeVar

from nbprovider.engine.run import unheard
from nbprovider.errors import ConfigError, RequestRejected, Unavailable, UnreadableResponse
from nbprovider.providers.access import open_route
from nbprovider.providers.config import Config
from nbprovider.providers.headers import provider_headers
from nbprovider.providers.routes import Route
from nbprovider.runtime.http import HttpRequest
from nbprovider.wire.batches import MISSHAPEN, BatchRequest, Result, Standing, batch_api
from nbprovider.wire.failures import classify
from nbprovider.wire.wires import wire_named

Read = TypeVar("Read")

FILE_WAIT_SECONDS = 2.0
_FILE_WAITS = 150


def server_of(route: Route) -> str:
    return hashlib.sha256(route.base_url.encode()).hexdigest()[:16]


class Remote:
    def __init__(self, config: Config, route: Route) -> None:
        self._config, self.route, self.api = config, route, batch_api(route)
        self.name = route.provider.name

    async def upload(self, label: str, lines: Sequence[bytes]) -> str:
        """The file's id, once it can be used. Blank where the API takes no file."""
        request, file = self.api.upload(label, lines), ""
        for wait in range(_FILE_WAITS):
            if request is None:
                return file
            await asyncio.sleep(FILE_WAIT_SECONDS * bool(wait))
            try:
                file, request = await self._ask(request, self.api.read_upload)
            except RequestRejected as error:
                if error.status not in (404, 405):
                    raise
                cause = f"`{self.name}` has no batch API at its address ({error.cause}). Nothing was bought."
                raise ConfigError(cause, "Leave out --batch.") from None
        raise Unavailable(self.name, None, "the uploaded file never became ready", "Run it again later.")

    async def uploads(self, label: str) -> list[str]:
        request = self.api.list_uploads()
        return (
            await self._ask(request, lambda body: self.api.uploads_labelled(label, body)) if request else []
        )

    async def create(
        self, label: str, lines: Sequence[bytes], file: str, headers: Mapping[str, str]
    ) -> Standing:
        """`headers` are those that each line would have had, sent alone."""
        return await self._ask(self.api.create(label, lines, file), self.api.read_standing, headers)

    async def poll(self, id: str) -> Standing:
        return await self._ask(self.api.poll(id), self.api.read_standing)

    async def cancel(self, id: str) -> None:
        await self._body(self.api.cancel(id))

    async def created_since(self, moment: float) -> AsyncIterator[Standing]:
        after = ""
        while True:
            page, after = await self._ask(self.api.list_batches(after), self.api.read_listing)
            for standing in page:
                if standing.created >= moment:
                    yield standing
            if not after or (page and page[-1].created < moment):
                return

    async def results(self, standing: Standing) -> AsyncIterator[Result]:
        """A line that cannot be read costs no other."""
        for entry in standing.inline:
            with contextlib.suppress(*MISSHAPEN):
                yield self.api.read_result(entry)
        for output in standing.outputs:
            for line in (await self._body(self.api.download(output))).split(b"\n"):
                with contextlib.suppress(*MISSHAPEN):
                    yield self.api.read_result(json.loads(line.decode("utf-8-sig", "replace")))

    async def delete(self, id: str, files: Sequence[str]) -> None:
        for request in self.api.deletions(id, files):
            try:
                await self._body(request)
            except RequestRejected as error:
                if error.status != 404:
                    raise

    async def _ask(
        self, request: BatchRequest, read: Callable[[Any], Read], headers: Mapping[str, str] | None = None
    ) -> Read:
        body = await self._body(request, headers)
        try:
            return read(json.loads(body))
        except MISSHAPEN:
            remedy = "Check `base_url`, and that the host has a batch API of the same shape as its wire."
            raise UnreadableResponse(self.name, None, "that is no batch API's reply", remedy) from None

    async def _body(self, request: BatchRequest, headers: Mapping[str, str] | None = None) -> bytes:
        from nbprovider.runtime.exchange import Exchange

        route, credential = await open_route(self._config, self.route, unheard)
        usual = wire_named(route.wire).ACCESS.listing_headers(route.quirks) | provider_headers(route)
        sent = HttpRequest(request.method, request.url, usual | dict(headers or {}), request.body)
        # On a connection that was kept alive, a transport may send it twice.
        if request.body:
            sent.headers["content-type"], sent.needs_new_connection = request.content_type, True
        await credential.authorize(sent)
        async with Exchange(sent, self.name, route.provider.timeout) as exchange:
            body = b"".join([chunk async for chunk in exchange.chunks])
        if not 200 <= exchange.status < 300:
            raise classify(route.provider, exchange.status, exchange.headers, body.decode(errors="replace"))
        return body
