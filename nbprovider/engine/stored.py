"""Answers that were paid for once: the lookup that the replay folder and the bulk store share.

An answer is filed under a digest of the request as the user made it, beside the model and saved
settings that it was resolved to. Neither holds the prompt, a key, or a limit that a budget lowered.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from nbprovider.engine.routing import Routing
from nbprovider.errors import ConfigError, ReplayError
from nbprovider.events import Emit, ReasoningDelta, TextDelta
from nbprovider.messages import Attachment, Json, Part, Reasoning, Text, ToolCall
from nbprovider.providers.access import check_access
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import Route, kept_active, resolve
from nbprovider.reply import Reply
from nbprovider.request import Request
from nbprovider.store.records import from_record, to_record


class AnswerStore(Protocol):
    """Records are JSON objects, each with `resolved` and `reply`."""

    def load(self, key: str) -> list[Json]:
        """The records under this key, oldest first."""

    def save(self, key: str, record: Json) -> None:
        """Add the record, in place of any with the same `resolved`."""

    def unreadable(self, key: str) -> ReplayError:
        """The error for a damaged record."""


class Replay:
    """The folder in use in this process, if any."""

    folder: AnswerStore | None = None
    offline = False


class Lookup:
    """One request's place in the stores, as the settings stand now."""

    def __init__(self, key: str, routing: Routing) -> None:
        self._key, self._routing, self._config = key, routing, load_config()
        try:
            self._route: Route | None = resolve(self._config, routing.model)
        except ConfigError:
            self._route = None
        self._resolved = self._route and _resolution(self._route)

    async def recall(self) -> Reply | None:
        """The stored answer, or None. A store that lacks an answer gains it, and none is overwritten."""
        routing, key = self._routing, self._key
        stores = [] if routing.fresh else _stores(routing)
        for store in stores:
            try:
                if not (records := store.load(key)):
                    continue
                matching = [record for record in records if record["resolved"] == self._resolved]
                record = max(matching, key=lambda record: record["asked"] == routing.model, default=None)
                if record is None and store is Replay.folder:
                    record = await _stand_in(records, self._config, self._route, routing)
                reply = record and from_record(record["reply"])
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
                raise store.unreadable(key) from None
            if record and reply:
                for other in stores:
                    if other is not store and all(
                        r["resolved"] != record["resolved"] for r in other.load(key)
                    ):
                        other.save(key, record)
                return reply
        return None

    async def buy(self, live: Callable[[], Awaitable[Reply]]) -> Reply:
        """The live answer, stored. With no route, this raises the reason."""
        routing = self._routing
        resolved = self._resolved or _resolution(resolve(self._config, routing.model))
        reply = await live()
        if not reply.cut_by_budget:
            record = {"resolved": resolved, "asked": routing.model, "reply": to_record(reply)}
            for store in _stores(routing):
                store.save(self._key, record)
        return reply


async def recall(request: Request, routing: Routing) -> Reply | None:
    return await Lookup(request_key(request, routing), routing).recall() if _stores(routing) else None


async def recall_or(
    live: Callable[[], Awaitable[Reply]], request: Request, routing: Routing, emit: Emit
) -> Reply:
    """The stored answer to this request; else the live one, which is then stored."""
    if routing.store is None and Replay.folder is None:
        return await live()
    lookup = Lookup(request_key(request, routing), routing)
    if reply := await lookup.recall():
        for event in (ReasoningDelta(reply.reasoning), TextDelta(reply.text)):
            if event.text:
                emit(event)
        return reply
    if Replay.offline:
        raise ReplayError(
            "--fresh needs the model, and replay is offline."
            if routing.fresh
            else "No answer is stored for this request.",
            "Run the notebook once with `%llm replay DIR`, without --offline, and commit the folder.",
        )
    return await lookup.buy(live)


async def _stand_in(
    records: list[Json], config: Config, route: Route | None, routing: Routing
) -> Json | None:
    """What the author's settings gave, for a reader who has other settings or none.

    A folder only ever supplies answers. It never decides where a prompt is sent.
    """
    newest_first = [record for record in reversed(records) if record["asked"] == routing.model]
    if route is None:
        return next(iter(newest_first), None)
    same_model = next((record for record in newest_first if record["resolved"]["model"] == route.id), None)
    if same_model:
        return same_model if Replay.offline or not await _has_access(config, route) else None
    kept = kept_active(config)
    follows_folder = routing.model is None and not (kept and kept.chosen)
    return next(iter(newest_first), None) if follows_folder else None


async def _has_access(config: Config, route: Route) -> bool:
    try:
        await check_access(config, route)
    except ConfigError:
        return False
    return True


def request_key(request: Request, routing: Routing) -> str:
    messages = [[message.role, *map(_identity, message.parts)] for message in request.messages]
    asked = [request.system and request.system.text, messages, request.tools, request.schema]
    options = [
        request.max_tokens,
        request.temperature,
        request.effort,
        request.fast,
        request.params,
        routing.salt,
    ]
    return hashlib.sha256(json.dumps([asked, options], sort_keys=True).encode()).hexdigest()[:32]


def _stores(routing: Routing) -> list[AnswerStore]:
    """The folder wins, being what was shared. Offline it stands alone, to prove that it is complete."""
    stores = (Replay.folder, None if Replay.offline else routing.store)
    return [store for store in stores if store is not None]


def _resolution(route: Route) -> Json:
    saved = route.provider
    return {
        "model": route.id,
        "effort": saved.effort,
        "max_tokens": saved.max_tokens,
        "fast": saved.fast_mode,
    }


def _identity(part: Part) -> Any:
    if isinstance(part, Attachment):
        return [part.media_type, hashlib.sha256(part.data).hexdigest()]
    if isinstance(part, Text):
        return part.text
    if isinstance(part, Reasoning):
        return ["reasoning", part.text]
    if isinstance(part, ToolCall):
        return ["call", part.name, part.arguments]
    return ["result", part.text, part.is_error, *map(_identity, part.attachments)]
