"""What the kernel and the private store know of the turns whose ids are on the page."""

import contextlib
import hashlib
import json
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nbprovider.engine.conversation import Turn
from nbprovider.errors import ReplayError
from nbprovider.messages import Json, Text
from nbprovider.reply import Reply
from nbprovider.runtime import bridge
from nbprovider.store import turns
from nbprovider.store.disk import Unusable
from nbprovider.store.records import (
    MISSHAPEN,
    message_from_json,
    message_to_json,
    reply_from_json,
    reply_to_json,
)

if TYPE_CHECKING:
    from nbprovider.tools.scratch import Scratch

_VERSION = 1
# Each run of a cell leaves one, and it can hold large frames.
_SCRATCHES_KEPT = 16


class KeptTurn(NamedTuple):
    turn: Turn
    reply: Reply
    # None for an answer that is in no chat.
    chat: str | None
    format: str
    # The cell's source, and digests of that and of the answer as drawn. They tell whether the page changed.
    source: str
    source_digest: str
    answer_digest: str
    # The keys and records that a replay folder would hold for it, had there been one.
    replay_records: list[tuple[str, Json]]


class KeptTurns:
    def __init__(self) -> None:
        self.by_id: dict[str, KeptTurn] = {}
        # By chat, the id of the answer that this kernel gave last. The latest of all comes last.
        self.latest: dict[str | None, str] = {}
        # By turn, the notebooks in which `%llm reset` forgot it. Blank if the host named none.
        self.resets: dict[str, set[str]] = {}
        # Why the store could not be used the last time, or blank.
        self.problem = ""
        self.has_failed_to_save = False
        self._with_scratch: list[Scratch] = []
        turns.expire_turns()

    def add(self, kept: KeptTurn, replaces: Iterable[str]) -> None:
        """The turns that it replaces leave memory. Should a copy of one be on the page, the store has it."""
        for turn_id in replaces:
            self.by_id.pop(turn_id, None)
        self.by_id[kept.turn.id] = kept
        if kept.turn.scratch:
            self._with_scratch.append(kept.turn.scratch)
            if len(self._with_scratch) > _SCRATCHES_KEPT:
                self._with_scratch.pop(0).discard()
        self.latest.pop(kept.chat, None)
        self.latest[kept.chat] = kept.turn.id

    def save(self, kept: KeptTurn) -> None:
        self._using_store(lambda: turns.save_turn(kept.turn.id, _to_json(kept)))

    def load(self, ids: Iterable[str]) -> None:
        """Those that are not in memory yet, as far as the store has them."""

        async def load() -> None:
            for turn_id, notebook in await turns.load_resets(wanted):
                self.resets.setdefault(turn_id, set()).add(notebook)
            for turn_id, text in (await turns.load_turns(wanted)).items():
                # A damaged record counts as a missing one, and its turn is rebuilt from the page.
                with contextlib.suppress(*MISSHAPEN):
                    self.by_id[turn_id] = _from_json(turn_id, json.loads(text))

        if wanted := [turn_id for turn_id in ids if turn_id not in self.by_id]:
            self._using_store(load)

    def forget(self, ids: list[str], notebook: Path | None) -> None:
        for turn_id in ids:
            self.resets.setdefault(turn_id, set()).add(str(notebook or ""))
        if ids:
            self._using_store(lambda: turns.save_reset(ids, str(notebook or "")))

    def is_forgotten(self, turn_id: str, notebook: Path | None) -> bool:
        """A duplicate of a notebook has the same ids and its own resets. A name that is gone was renamed."""
        return any(
            not (name and notebook) or Path(name) == notebook or not Path(name).exists()
            for name in self.resets.get(turn_id, ())
        )

    def _using_store(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            bridge.run(work)
            self.problem = ""
        except Unusable as reason:
            self.problem = str(reason)
        except ReplayError:
            self.problem = "it is damaged or too new; `%llm storage` says more"


def digest(text: str) -> str:
    """Editors and hosts change line endings, and the white space at a text's ends."""
    return hashlib.sha256(text.replace("\r", "").strip().encode(errors="replace")).hexdigest()[:32]


def _to_json(kept: KeptTurn) -> Json:
    turn = kept.turn
    return kept._asdict() | {
        "version": _VERSION,
        "turn": {
            "messages": [message_to_json(message) for message in turn.messages],
            "system": turn.system and turn.system.text,
            "tools": turn.tools,
        },
        "reply": reply_to_json(kept.reply),
    }


def _from_json(turn_id: str, record: Json) -> KeptTurn:
    if record.pop("version") != _VERSION:
        raise ValueError
    messages = tuple(map(message_from_json, record["turn"]["messages"]))
    system, reply = record["turn"]["system"], reply_from_json(record["reply"])
    tools = tuple(map(str, record["turn"]["tools"]))
    turn = Turn(messages, None if system is None else Text(system), reply.model, turn_id, tools)
    record.update(turn=turn, reply=reply)
    return KeptTurn(**record)
