"""One batch, from its submission to the deletion of its files. It needs no job, so a command can go on too.

Call each method within `journal.exclusively()`. Any step can be repeated after a crash, except `create`:
that is entered in the journal first, and a batch whose id was never heard is looked for, never sent again.
"""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from nbprovider.bulk.batch import results
from nbprovider.bulk.batch.remote import Remote
from nbprovider.bulk.batch.results import RowResult
from nbprovider.costs import holds
from nbprovider.costs.call_records import call_from_text
from nbprovider.errors import (
    BrokenStream,
    ConfigError,
    ProviderError,
    RequestRejected,
    TimedOut,
    Unreachable,
    UnreadableResponse,
)
from nbprovider.store import batches as journal
from nbprovider.store.batches import Batch
from nbprovider.wire.batches import Standing

# How long a listing may take to show a batch that was created.
LISTING_LAG_SECONDS = 60.0
# How far our clock may be ahead of the provider's.
_CLOCK_ERROR_SECONDS = 86_400
_DOWNLOADS = 3


def line_id(token: str, key: str) -> str:
    """With the token, any result proves whose batch it is from."""
    return f"{token}-{key}"


class Lifecycle:
    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self.notes: dict[str, None] = {}
        # By token: since when no listing has shown it, and how often its results came short.
        self._missing_since: dict[str, float] = {}
        self._short_downloads: Counter[str] = Counter()
        # The ids of batches that looked like one of ours, and are not.
        self._foreign: set[str] = set()

    async def submit(self, batch: Batch, lines: Mapping[str, bytes], headers: Mapping[str, str]) -> None:
        """`lines` are by key. However this ends, the batch is over unless it may exist at the provider."""
        remote = self.remote
        await journal.begin(batch, lines)
        try:
            if not await holds.hold(batch.token, call_from_text(batch.call)):
                await self._abandon(batch)
                return
            file = await remote.upload(batch.label, [*lines.values()])
            batch.stage, batch.files = "unconfirmed", [file] if file else []
            await journal.save(batch)
            standing = await remote.create(batch.label, [*lines.values()], file, headers)
        except (ProviderError, ConfigError) as error:
            if batch.stage == "preparing" or _was_refused(error):
                await self._abandon(batch)
            raise
        await self._note(batch, standing)

    async def advance(self, batch: Batch) -> None:
        """As far as it can go without waiting."""
        if batch.stage == "preparing":
            await self._abandon(batch)
        if batch.stage == "unconfirmed":
            await self._look_for(batch)
        if batch.stage == "running":
            await self._note(batch, standing := await self.remote.poll(batch.id))
            if standing.is_over:
                await self._collect(batch, standing)
        if batch.stage == "collected":
            await self._clean_up(batch)

    async def write_off(self, batch: Batch) -> None:
        """For one that cannot be found. It may have been billed, so it stays in the ledger at its bound."""
        await holds.settle(batch.token, [replace(call_from_text(batch.call), outcome="killed")])
        batch.state, batch.is_cancelled = "given up", True
        await journal.deliver(batch, {})
        await self._clean_up(batch)

    async def _note(self, batch: Batch, standing: Standing) -> None:
        before = replace(batch)
        batch.stage, batch.id, batch.state = "running", standing.id, standing.state
        batch.finished = standing.answered + standing.failed
        batch.is_cancelled, batch.is_queue_full = standing.is_cancelled, standing.is_queue_full
        if batch != before:
            await journal.save(batch)

    async def _abandon(self, batch: Batch) -> None:
        await holds.settle(batch.token, [])
        batch.state = "not submitted"
        await journal.deliver(batch, {})
        await self._clean_up(batch)

    async def _look_for(self, batch: Batch) -> None:
        known = self._foreign | {other.id for other in await journal.every()}
        may_be_running = False
        async for standing in self.remote.created_since(batch.created - _CLOCK_ERROR_SECONDS):
            if {batch.label, *batch.files} & {*standing.marks}:
                await self._note(batch, standing)
                return
            if standing.marks or standing.total != batch.rows or standing.id in known:
                continue
            # It has no label, so only its results can tell.
            if not standing.is_over:
                may_be_running = True
            elif not (ids := [result.id async for result in self.remote.results(standing)]):
                may_be_running |= bool(standing.outputs)
            elif ids[0].startswith(batch.token):
                await self._note(batch, standing)
                return
            else:
                self._foreign.add(standing.id)
        missing_since = self._missing_since.setdefault(batch.token, time.monotonic())
        if not may_be_running and time.monotonic() - missing_since >= LISTING_LAG_SECONDS:
            await self._abandon(batch)

    async def _collect(self, batch: Batch, standing: Standing) -> None:
        route, whole = self.remote.route, call_from_text(batch.call)
        keys = {line_id(batch.token, key): key for key in await journal.keys_of(batch, taken_too=True)}
        found: dict[str, RowResult] = {}
        async for result in self.remote.results(standing):
            if (key := keys.get(str(result.id))) and not (key in found and found[key].reply):
                found[key] = results.decoded(result, batch, whole, route)
        missing = [key for key in keys.values() if key not in found]
        calls = [result.call for result in found.values() if result.call]
        # The provider counts answers that it did not give us. They are paid for, so they are not asked again.
        if lost := min(len(missing), max(0, standing.answered - len(calls))):
            self._short_downloads[batch.token] += 1
            if self._short_downloads[batch.token] < _DOWNLOADS:
                raise BrokenStream(self.remote.name, None, "the results of a batch came incomplete")
            calls += [replace(holds.row_call(whole, batch.rows, route, None, None), outcome="broken")] * lost
        error = standing.error
        if lost:
            error = UnreadableResponse(self.remote.name, None, f"batch {batch.id} has no result for this row")
        found |= dict.fromkeys(missing, RowResult(error=error))
        await holds.settle(batch.token, calls)
        batch.files += standing.outputs
        if lost:
            self.notes[f"Some results of batch {batch.id} are missing, so its files were not deleted."] = None
            batch.state, batch.files = "incomplete", []
        kept = {key: results.to_json(result) for key, result in found.items() if any(result)}
        await journal.deliver(batch, kept)

    async def _clean_up(self, batch: Batch) -> None:
        try:
            if not batch.id and not batch.files:
                batch.files = await self.remote.uploads(batch.label)
            if batch.state != "incomplete":
                await self.remote.delete(batch.id, batch.files)
        except (ProviderError, ConfigError) as error:
            if batch.id or batch.files:
                said = f"The files of batch {batch.name} are not deleted yet: {error.cause}"
                self.notes[f"{said.rstrip('.')}. `%llm batches` tries again."] = None
            return
        batch.stage = "closed"
        await journal.save(batch)


def _was_refused(error: ProviderError | ConfigError) -> bool:
    """Whether this proves that nothing was created."""
    if isinstance(error, ConfigError | Unreachable):
        return not isinstance(error, TimedOut)
    return error.status is not None and error.status < 500 and error.status not in (408, 409, 499)


def is_gone(error: ProviderError) -> bool:
    return isinstance(error, RequestRejected) and error.status == 404
