"""The turns of notebooks' chats, in the private store. A notebook's outputs hold their ids."""

import json
import time
from collections.abc import Sequence

from nbprovider.messages import Json
from nbprovider.redaction import mask
from nbprovider.store import database
from nbprovider.store.database import reader, writer

KEPT_DAYS = 90
_DAY = 86_400


async def load_turns(ids: Sequence[str]) -> dict[str, str]:
    """The JSON of those that there are. Loading a turn counts as using it."""
    now = time.time()
    rows = await reader.run(
        "SELECT turns.id, used_at, record FROM json_each(?) CROSS JOIN turns ON turns.id = value "
        "WHERE used_at > ?",
        json.dumps(ids),
        now - KEPT_DAYS * _DAY,
    )
    if due := [turn_id for turn_id, used_at, _ in rows if used_at < now - _DAY]:
        statement = "UPDATE turns SET used_at = ? WHERE id IN (SELECT value FROM json_each(?))"
        writer.start(statement, now, json.dumps(due))
    return {turn_id: record for turn_id, _, record in rows}


async def save_turn(turn_id: str, record: Json) -> None:
    await writer.run("REPLACE INTO turns VALUES (?, ?, ?)", turn_id, time.time(), mask(json.dumps(record)))


def expire_turns() -> None:
    if database.store_path().exists():
        writer.start("DELETE FROM turns WHERE used_at <= ?", time.time() - KEPT_DAYS * _DAY)


async def load_resets(ids: Sequence[str]) -> list[tuple[str, str]]:
    """Each of these turns that was forgotten, with the notebook in which it was."""
    statement = "SELECT turn, notebook FROM json_each(?) CROSS JOIN resets ON turn = value"
    return await reader.run(statement, json.dumps(ids))


async def save_reset(ids: Sequence[str], notebook: str) -> None:
    statement = "INSERT OR IGNORE INTO resets SELECT value, ? FROM json_each(?)"
    await writer.run(statement, notebook, json.dumps(ids))


def clear_turns() -> None:
    """Resets stay, or the turns that they forgot would be rebuilt from the page."""
    database.empty("turns")
