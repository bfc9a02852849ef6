"""A host's batch API. Each line is judged and answered as a live request would be."""

import json
import re
import threading
import time
from dataclasses import dataclass, field

from tests.fakes import errors
from tests.fakes.answer import plan
from tests.fakes.batches import anthropic, gemini, openai
from tests.fakes.cache import PromptCache
from tests.fakes.diagnostics import diagnose
from tests.fakes.protocols import PROTOCOLS, judge, wire_of
from tests.fakes.script import Fail
from tests.fakes.seen import Refusal, Seen, require

APIS = {"anthropic": anthropic, "gemini": gemini} | dict.fromkeys(
    ("openai", "groq", "azure", "compatible"), openai
)


@dataclass
class Batch:
    number: int
    path: str  # of each line, were it sent live
    headers: dict
    lines: dict  # by id: the body
    facts: dict  # what else it was created with
    created: float = field(default_factory=time.time)
    state: str = "running"  # then cancelling, completed, expired, cancelled, or failed
    results: dict = field(default_factory=dict)  # by id: the status and the body
    polls: int = 0
    is_deleted: bool = False

    @property
    def is_over(self):
        return self.state not in ("running", "cancelling")

    @property
    def answered(self):
        return sum(status == 200 for status, _ in self.results.values())


class Batches:
    def __init__(self, server):
        self.server, self.api = server, APIS.get(server.host.name)
        self.all = []
        self.files = {}  # by id: its name, purpose and bytes
        self.billed = []  # each line that was answered
        self.polls_needed = 1  # None: a batch runs until `finish`
        self.queue_rows = None  # the most that may wait at once
        self.intercept = lambda seen, act: act()  # gives the step to play
        self.lock = threading.RLock()
        self._cache = PromptCache()

    def serves(self, seen):
        return bool(self._route(seen))

    def __call__(self, seen):
        def act():
            handle, groups = self._route(seen)
            try:
                with self.lock:
                    return handle(self, seen, *groups)
            except Refusal as refusal:
                if refusal.status == 400:
                    self.server.rejections.append(refusal.message)
                return Fail(refusal.status, refusal.message, refusal.code)

        return self.intercept(seen, act)

    def add(self, seen, path, lines, **facts):
        self.all.append(batch := Batch(len(self.all), path, seen.headers, lines, facts))
        return batch

    def has_room(self, rows):
        waiting = sum(len(batch.lines) for batch in self.all if not batch.is_over)
        return self.queue_rows is None or waiting + rows <= self.queue_rows

    def find(self, id):
        found = [batch for batch in self.listed() if self.api.id_of(batch) == id]
        require(found, f"No batch found with id {id}.", 404)
        return found[0]

    def listed(self):
        return [batch for batch in reversed(self.all) if not batch.is_deleted]

    def page(self, after, limit):
        """With whether more follow."""
        ids = [self.api.id_of(batch) for batch in self.listed()]
        rest = [self.looked_at(batch) for batch in self.listed()[ids.index(after) + 1 if after else 0 :]]
        size = min(int(limit), self.server.page_size)
        return rest[:size], len(rest) > size

    def looked_at(self, batch):
        batch.polls += 1
        if batch.state == "cancelling":
            self.finish(batch, "cancelled", rows=0)
        elif batch.state == "running" and self.polls_needed is not None and batch.polls >= self.polls_needed:
            self.finish(batch)
        return batch

    def work(self, batch, rows=None):
        """Answers the first so many lines."""
        with self.lock:
            for id in list(batch.lines)[:rows]:
                if id not in batch.results:
                    batch.results[id] = self._answer(batch, batch.lines[id])

    def finish(self, batch, state="completed", rows=None):
        with self.lock:
            self.work(batch, rows)
            batch.state = state
            self.api.on_end(self, batch)

    def _answer(self, batch, body):
        server = self.server
        seen = Seen("POST", batch.path, {}, batch.headers, json.dumps(body).encode())
        seen.wire = wire_of(seen)
        try:
            judge(server, seen)
            require(not seen.stream, "Streaming is not supported in a batch.")
            step = server.default(seen) if callable(server.default) else server.default
        except Refusal as refusal:
            server.rejections.append(refusal.message)
            step = Fail(refusal.status, refusal.message, refusal.code)
        if isinstance(step, Fail):
            return step.status, json.loads(errors.render(step, server.host, seen).body)
        cached = self._cache.look_up(server.host, seen, server.now)
        cached.diagnostics = diagnose(server, seen, cached)
        answer = plan(step, seen, cached, server.host)
        seen.usage = answer.usage
        self.billed.append(seen)
        return 200, PROTOCOLS[seen.wire].wire.whole(server, seen, answer)

    def _route(self, seen):
        for (method, pattern), handle in self.api.ROUTES.items() if self.api else ():
            if method == seen.method and (match := re.search(f"{pattern}$", seen.path)):
                return handle, match.groups()
        return None
