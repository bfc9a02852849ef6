"""Which of a job's rows the store answers."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from nbprovider.bulk.projection import Projector
from nbprovider.bulk.prompts import Row, RowPrompts
from nbprovider.bulk.renewal import Renewal
from nbprovider.engine.steps import accept_stored
from nbprovider.errors import MalformedOutput
from nbprovider.messages import Text
from nbprovider.reply import Reply
from nbprovider.store.answers import Store

_ENOUGH_MEASURED = 100
_MOST_LABELS = 1000


class Recall:
    def __init__(self, prompts: RowPrompts, store: Store, renewal: Renewal, projector: Projector) -> None:
        self._prompts, self._store, self._renewal, self._projector = prompts, store, renewal, projector
        # What the user should know about the stored answers that were used.
        self.notes: dict[str, None] = {}
        self._measured = 0
        # By stop and text, values that cannot be changed, which rows may therefore share.
        self._labels: dict[tuple[str, str], object] = {}

    async def find(self, rows: Sequence[Row], *, again: bool = False) -> dict[int, tuple[Any, Reply]]:
        """The value and the reply of each row that needs no run, by position.

        `again` looks only for what another job may have stored since the first look.
        """
        if self._prompts.common.options.get("fresh"):
            return {}
        stored = await self._store.get(list({row.key: None for row in rows}))
        if not again:
            await self._find_former([row for row in rows if row.key not in stored], stored)
        found = {}
        for row in rows:
            if (reply := stored.get(row.key)) and (answer := await self._use(row, reply)):
                found[row.position] = answer
        missing = [row for row in rows if row.position not in found]
        failures = await self._store.failures([row.key for row in missing])
        for row in missing:
            row.failure = failures.get(row.key, "")
        return found

    async def _find_former(self, rows: Sequence[Row], stored: dict[str, Reply]) -> None:
        """A row that is stored as an earlier release would have asked it goes on being asked that way."""
        rows = [row for row in rows if not self._renewal.is_refreshing(row.key)]
        is_reader = any(row.draw for row in rows) and not await self._store.can_buy()
        forms = [(row, form) for row in rows for form in self._prompts.former(row, any_draw=is_reader)]
        stored |= await self._store.get(list({form.key: None for _, form in forms}))
        for row, form in forms:
            if row.key not in stored and form.key in stored:
                row.ending, row.salt, row.key = form.ending, form.salt, form.key

    async def _use(self, row: Row, stored: Reply) -> tuple[Any, Reply] | None:
        reply = None if self._renewal.is_outdated(row.key, stored) else self._accepted(row, stored)
        # A row whose stored answer calls tools must run, since tools really run.
        if reply and not reply.tool_calls:
            try:
                value = self._prompts.value_of(reply)
            except MalformedOutput:
                # A refusal in a replay folder stands for a reader who could not ask again.
                reply = None if await self._store.can_buy() else reply
            else:
                if self._measured < _ENOUGH_MEASURED:
                    self._measured += 1
                    self._projector.measure(row.key, self._prompts.request(row), reply)
                if reply.notes:
                    self.notes.update(dict.fromkeys(reply.notes))
                return value, reply
        row.is_stale, row.is_begun = reply is None, reply is not None
        return None

    def _accepted(self, row: Row, stored: Reply) -> Reply | None:
        """A table has few distinct labels, so each is checked once."""
        parts = stored.message.parts
        said = (stored.stop, parts[0].text) if len(parts) == 1 and isinstance(parts[0], Text) else None
        if said and said in self._labels:
            stored.value = self._labels[said]
            return stored
        reply = accept_stored(self._prompts.common, stored)
        if reply is None or reply.message is not stored.message:
            # What the checks make of it may depend on this row's own prompt.
            return accept_stored(self._prompts.run(row), stored)
        if said and isinstance(reply.value, str | int | float | Enum) and len(self._labels) < _MOST_LABELS:
            self._labels[said] = reply.value
        return reply
