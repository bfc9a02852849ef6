"""The one rule on what is kept, and on whose answer a stored one is.

A record is filed under its request's digest. Beside the reply it says what the model was `asked` for as,
what that `resolved` to, that model's `identity`, and, in a folder, its `author`. It holds no prompt or key.
"""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Awaitable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar
from urllib.parse import urlsplit

from nbprovider.errors import ReplayError
from nbprovider.messages import Json
from nbprovider.providers.access import model_identity
from nbprovider.providers.choice import Choice
from nbprovider.providers.routes import kept_active
from nbprovider.redaction import mask
from nbprovider.reply import Reply
from nbprovider.runtime.files import PRIVATE, replace_file
from nbprovider.runtime.http_clients import custom_transports
from nbprovider.runtime.paths import data_folder, make_private
from nbprovider.store.disk import Unusable
from nbprovider.store.folder import ReplayFolder
from nbprovider.store.job_file import JobFile
from nbprovider.store.records import MISSHAPEN, reply_from_json, reply_to_json, request_key
from nbprovider.store.replay import Replay

if TYPE_CHECKING:
    from nbprovider.store.rows import StoredRows

Result = TypeVar("Result")


class Place(Protocol):
    """`load` and `save` may raise `Unusable`."""

    path: Path

    async def load(self, keys: Sequence[str]) -> dict[str, list[Json]]: ...

    async def save(self, key: str, record: Json) -> None: ...

    def damaged(self, key: str) -> ReplayError: ...


# By place and key, the answers that could not be written. They serve this process until they can be.
_unsaved: dict[tuple[Path, str], list[Json]] = {}


class Store:
    """The stored answers that one choice of model may use: the replay folder's, then those in `rows`."""

    key = staticmethod(request_key)

    def __init__(self, choice: Choice, rows: "StoredRows | None" = None, job: str = "") -> None:
        """With `job`, which names a bulk run's prompt, the folder keeps its answers in one file."""
        self._choice = choice
        self.offline = Replay.offline
        self._job_file = JobFile(Replay.folder, job) if Replay.folder and job else None
        self._folder = self._job_file or (Replay.folder and ReplayFolder(Replay.folder))
        # Offline the folder stands alone, to prove that it is complete.
        self.rows = None if self.offline else rows
        self._places: list[Place] = [place for place in (self._folder, self.rows) if place]
        # By place, why it could not be used.
        self.problems: dict[Path, str] = {}
        # The model of a folder's author, once its answers have stood in for the chosen one's.
        self.stand_in: str | None = None
        self._resolved: Json | None = None
        self._identity = ""
        if route := choice.resolved:
            saved = route.provider
            settings = {"effort": saved.effort, "max_tokens": saved.max_tokens, "fast": saved.fast_mode}
            self._resolved = {"model": route.id, **settings}
            # Filed apart, made-up answers neither pass for paid ones nor replace them.
            if (client := saved.http_client) is not None and (transport := custom_transports(client)):
                self._resolved["transport"] = transport
            if identity := model_identity(choice.config, route):
                self._identity = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:12]
        self._can_buy: bool | None = None

    @property
    def owner(self) -> str:
        """A digest of whose answers these are: the model, its address, its settings and its identity."""
        whose = json.dumps([self._resolved, self._choice.route.base_url, self._identity], sort_keys=True)
        return hashlib.sha256(whose.encode()).hexdigest()[:16]

    async def get(self, keys: Sequence[str]) -> dict[str, Reply]:
        """The replies that there are. Raises for a damaged one, rather than pay for it again unasked."""
        replies: dict[str, Reply] = {}
        for place in self._places:
            wanted = [key for key in keys if key not in replies]
            loaded = await self.trying(place, place.load(wanted)) if wanted else None
            for key in wanted:
                unsaved = _unsaved.get((place.path, key), [])
                if not (records := [*(loaded or {}).get(key, ()), *unsaved]):
                    continue
                try:
                    if not (record := await self._pick(place, key, records)):
                        continue
                    replies[key] = self._replayed(record)
                except MISSHAPEN:
                    raise place.damaged(key) from None
                if place is self.rows and self._folder:
                    await self._save(self._folder, key, record)
                # A row from before identities were kept becomes that of the first model to claim it.
                if record in unsaved or (place is self.rows and self._identity and "identity" not in record):
                    await self._save(place, key, record)
        return replies

    async def put(self, key: str, reply: Reply) -> list[str]:
        """Never raises, since the reply is paid for. Returns the problems that are news to this process."""
        if reply.cut_by_budget or reply.stop == "incomplete":
            return []
        record = self.record_of(reply)
        news = []
        for place in self._places:
            # A refusal is a failed row, which the next run asks again.
            if place is self.rows and reply.stop == "refusal":
                continue
            known = any(path == place.path for path, _ in _unsaved)
            if not await self._save(place, key, record) and not known:
                news.append(self.problems[place.path])
        return news

    def record_of(self, reply: Reply) -> Json:
        said = reply_to_json(reply)
        record = {
            "resolved": self._resolved,
            "asked": self._choice.asked,
            "identity": self._identity,
            "reply": said,
        }
        # Only what the model wrote is masked: the rest says whose answer it is.
        if (masked := mask(parts := json.dumps(said["parts"]))) != parts:
            said |= {"parts": json.loads(masked), "masked": True}
        return record

    async def failures(self, keys: Sequence[str]) -> dict[str, str]:
        """Why these rows failed for the folder's author. That stands for a reader who cannot ask again."""
        if not (keys and self._job_file) or await self.can_buy():
            return {}
        return await self.trying(self._job_file, self._job_file.failures(keys, self._choice.asked)) or {}

    async def finish_job(self, failures: Mapping[str, str]) -> None:
        """`failures` are the reasons of the rows that were asked and failed, by key."""
        if self._job_file and not self.offline:
            route = self._choice.resolved
            host = urlsplit(route.base_url).netloc if route else ""
            said = {key: mask(why.replace(host, "(host)") if host else why) for key, why in failures.items()}
            with contextlib.suppress(ReplayError):
                await self.trying(self._job_file, self._job_file.finish(said, self._choice.asked))

    async def can_buy(self) -> bool:
        if self._can_buy is None:
            self._can_buy = not self.offline and await self._choice.is_usable()
        return self._can_buy

    async def trying(self, place: Place, work: Awaitable[Result]) -> Result | None:
        """None if the place cannot be used, which never stops an answer."""
        try:
            return await work
        except Unusable as reason:
            self.problems[place.path] = (
                f"{place.path.name} cannot be used ({reason}), so answers may be kept only until this "
                "kernel stops, and be bought again after that"
            )
            return None

    async def _save(self, place: Place, key: str, record: Json) -> bool:
        record = record | {"identity": self._identity}
        if place is self._folder:
            record["author"] = _signature(key)

        async def saved() -> bool:
            try:
                await place.save(key, record)
            except ReplayError as error:
                raise Unusable(error.cause) from None
            return True

        others = [old for old in _unsaved.pop((place.path, key), ()) if old["resolved"] != record["resolved"]]
        succeeded = await self.trying(place, saved())
        if waiting := others if succeeded else [*others, record]:
            _unsaved[place.path, key] = waiting
        return bool(succeeded)

    async def _pick(self, place: Place, key: str, records: list[Json]) -> Json | None:
        choice = self._choice
        newest_first = [record for record in reversed(records) if choice.falls_back or not _fell_back(record)]

        def is_own(record: Json) -> bool:
            return place is not self._folder or record.get("author") == _signature(key)

        same_model = [
            record
            for record in newest_first
            if record["resolved"] == self._resolved
            and (record.get("identity", self._identity) == self._identity or not is_own(record))
        ]
        if same_model or place is not self._folder:
            return max(same_model, key=lambda record: record["asked"] == choice.asked, default=None)

        # What the author's settings gave stands in for a reader who has other settings, or none.
        # A folder only ever supplies answers. It never decides where a prompt is sent.
        candidates = [record for record in newest_first if record["asked"] == choice.asked]
        if choice.resolved is None:
            return next(iter(candidates), None)
        for record in candidates:
            if record["resolved"]["model"] == choice.resolved.id:
                return None if await self.can_buy() else record
        kept = kept_active(choice.config)
        if choice.asked is not None or (kept and kept.chosen):
            return None
        if any(map(is_own, candidates)) and await self.can_buy():
            return None
        return next(iter(candidates), None)

    def _replayed(self, record: Json) -> Reply:
        reply, route = reply_from_json(record["reply"]), self._choice.resolved
        notes = []
        if not route or record["resolved"]["model"] != route.id:
            self.stand_in = record["resolved"]["model"]
        if route and record["resolved"]["model"] != route.id:
            notes.append(f"stored answer of {reply.model}, not of your {route.id}; `%llm use` asks yours")
        elif _fell_back(record):
            notes.append(f"fallback, because {record['resolved']['model']} failed when this was stored")
        if record["resolved"].get("transport"):
            notes.append("stored from a custom HTTP transport, which may be a mock")
        if record["reply"].get("masked"):
            notes.append("a key in this answer was masked when it was stored")
        return reply.noting(*notes)


async def add_to_folder(path: Path, records: Sequence[tuple[str, Json]]) -> int:
    """Answers that were bought before replay was on, with their keys. Returns how many the folder lacked."""
    folder, added = ReplayFolder(path), 0
    for key, record in records:
        # A damaged file is left for the cell that needs it to report.
        with contextlib.suppress(ReplayError):
            present = (await folder.load([key]))[key]
            if all(old["resolved"] != record["resolved"] for old in present):
                await folder.save(key, record | {"author": _signature(key)})
                added += 1
    return added


def clear_answers() -> None:
    """Delete the stored answers of every bulk run. Replay folders are left as they are."""
    from nbprovider.store import database

    # A batch that is still running keeps its rows, or they would be submitted again.
    database.empty("answers", "outdated", "served", "batch_rows WHERE result IS NOT NULL")
    for place in [place for place in _unsaved if place[0] == database.store_path()]:
        del _unsaved[place]


def _fell_back(record: Json) -> bool:
    # A provider that picks its own model is resolved to its name alone.
    answered = record["reply"]["model"]
    return record["resolved"]["model"] not in (answered, answered.partition("/")[0])


def _signature(key: str) -> str:
    """Lets this user know their own records in a shared folder, and tells nobody else who wrote them."""
    return hashlib.sha256(_own_secret(data_folder()) + key.encode()).hexdigest()[:12]


@functools.cache
def _own_secret(folder: Path) -> bytes:
    file, secret = folder / "replay-author", os.urandom(16).hex().encode()
    with contextlib.suppress(OSError):
        if not file.exists():
            make_private(folder)
            replace_file(file, secret, PRIVATE)
        return file.read_bytes()
    return secret
