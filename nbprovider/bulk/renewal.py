"""Which stored rows are out of date: those of an unfinished `--fresh`, and those of a server's old model."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from nbprovider.reply import Reply
from nbprovider.store.answers import Store
from nbprovider.store.rows import StoredRows

Result = TypeVar("Result")

# A server that goes through this many names in one job picks a model for each request.
_ROUTER_NAMES = 3


class Renewal:
    def __init__(self, store: Store, model: str) -> None:
        self._store, self._model = store, model
        # The keys that an unfinished refresh has yet to buy again.
        self._outdated: set[str] = set()
        # Those of this job's own refresh, until the store has them too.
        self._to_record: list[str] = []
        # What the server last called the model. Blank if that varies, and None if it has not said.
        self.served_model: str | None = None
        self._names_seen: list[str] = []

    async def load(self) -> None:
        """For someone who could not buy a row again, none is out of date."""
        outdated = await self._rows(StoredRows.outdated)
        served_model = await self._rows(StoredRows.served_name)
        if (outdated or served_model is not None) and await self._store.can_buy():
            self._outdated, self.served_model = outdated or set(), served_model

    def is_outdated(self, key: str, stored: Reply) -> bool:
        is_old_model = stored.model == self._model and stored.served_model not in (None, self.served_model)
        return key in self._outdated or (bool(self.served_model) and is_old_model)

    def is_refreshing(self, key: str) -> bool:
        return key in self._outdated

    def will_refresh(self, keys: Sequence[str]) -> None:
        self._outdated.update(keys)
        self._to_record += keys

    async def note_answered(self, key: str, reply: Reply) -> None:
        if reply.served_model and reply.model == self._model and not reply.replayed:
            await self._note_name(reply.served_model)
        if key not in self._outdated:
            return
        self._outdated.remove(key)
        # From its first new answer on, a refresh is on record, so that a later run can finish it.
        await self.record_refresh()
        await self._rows(lambda rows: rows.mark_current(key))

    async def record_refresh(self) -> None:
        if keys := self._to_record:
            self._to_record = []
            await self._rows(lambda rows: rows.mark_outdated(keys))

    async def _note_name(self, name: str) -> None:
        if self._names_seen[-1:] == [name] or self.served_model == "":
            return
        self._names_seen.append(name)
        name = name if len(self._names_seen) < _ROUTER_NAMES else ""
        if name != self.served_model:
            self.served_model = name
            await self._rows(lambda rows: rows.note_served_name(name))

    async def _rows(self, work: Callable[[StoredRows], Awaitable[Result]]) -> Result | None:
        rows = self._store.rows
        return await self._store.trying(rows, work(rows)) if rows else None
