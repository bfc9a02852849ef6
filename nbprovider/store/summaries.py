"""The summaries of chats' first turns, each filed under a digest of what it covers.

They hold what prompts held, so they are kept among the turns, and expire and are cleared with them.
"""

import contextlib
import json
from collections.abc import Sequence

from nbprovider.errors import ReplayError
from nbprovider.reply import Reply
from nbprovider.store import turns
from nbprovider.store.disk import Unusable
from nbprovider.store.records import MISSHAPEN, reply_from_json, reply_to_json

_VERSION = 1

# They serve this process even if nothing may, or can, be written.
_in_memory: dict[str, Reply] = {}


async def load_summaries(keys: Sequence[str]) -> dict[str, Reply]:
    """Those that there are, as they are replayed. A store that cannot be read has none."""
    with contextlib.suppress(Unusable, ReplayError):
        for key, text in (await turns.load_turns([key for key in keys if key not in _in_memory])).items():
            with contextlib.suppress(*MISSHAPEN):
                if (record := json.loads(text))["version"] == _VERSION:
                    _in_memory[key] = reply_from_json(record["summary"])
    return {key: _in_memory[key] for key in keys if key in _in_memory}


async def save_summary(key: str, reply: Reply, *, on_disk: bool) -> str:
    """Never raises, since it is paid for. Returns why it could not be written, or blank."""
    record = reply_to_json(reply)
    _in_memory[key] = reply_from_json(record)
    try:
        if on_disk:
            await turns.save_turn(key, {"version": _VERSION, "summary": record})
    except Unusable as reason:
        return str(reason)
    except ReplayError as error:
        return error.cause
    return ""
