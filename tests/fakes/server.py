"""The fake provider: routes a request, judges it, and plays the next scripted step."""

import json
import threading
from collections import deque
from functools import partial

from tests.fakes import errors, shapes
from tests.fakes.answer import Delta, plan
from tests.fakes.batches import Batches
from tests.fakes.cache import PromptCache
from tests.fakes.connection import Listener
from tests.fakes.credentials import authenticate, check_headers
from tests.fakes.diagnostics import diagnose
from tests.fakes.hosts import HOSTS
from tests.fakes.listings import listing
from tests.fakes.playback import play
from tests.fakes.protocols import PROTOCOLS, judge, parse, wire_of
from tests.fakes.rules.common import ollama_window
from tests.fakes.script import Drop, Fail, Raw, Say
from tests.fakes.seen import Refusal, require


class FakeServer:
    """`key` is a string, a test of the token, or None for no check. `aws_keys` is an id and a secret."""

    def __init__(self, host="openai", key="sk-test-0123456789", *, aws_keys=None, validate=True):
        self.host = HOSTS[host]
        self.key = key
        self.aws_keys = aws_keys
        self.validate = validate
        self.default = Say("ok")
        self.routes = {}  # path suffix: the step, or callable, for a request that is not inference
        self.models = ["small", "large"]
        self.page_size = 1000  # caps a page of a paged list
        self.context_length = None  # in tokens, in place of the model's own
        self.capabilities = ["completion", "tools", "thinking", "vision"]  # of Ollama's models
        self.now = 0.0
        self.requests = []
        self.other_requests = []
        self.rejections = []  # a bad key is not among them
        self.issued = {}  # by item or call id: what must come back with it
        self.answered = {}  # by reply id: its request
        self.paused = False  # whether the last answer is a turn that may be sent back
        self.batches = Batches(self)
        self._cache = PromptCache()
        self._steps = deque()
        self._releases = 0
        self._lock = threading.Lock()

    def __enter__(self):
        # Loaded here so that a test's short timeout never has to cover it.
        for wire in self.host.wires:
            if self.validate and wire in shapes.SOURCES:
                shapes.load(wire)
        self._listener = Listener(self._serve)
        self.port = self._listener.address[1]
        self.root = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.root}/v1"
        return self

    def __exit__(self, *exception):
        self._listener.stop()

    @property
    def connections(self):
        return self._listener.accepted

    @property
    def open_connections(self):
        return len(self._listener.open)

    def use_tls(self, context):
        self._listener.tls = context

    def queue(self, *steps):
        self._steps.extend(steps)

    def release(self):
        """End the stall of every request received so far, even one that has yet to reach it."""
        self._releases += 1

    def _serve(self, connection, seen):
        releases = self._releases
        seen.wire = wire_of(seen)
        step = self._decide(seen)
        if callable(step):
            step = step(seen)
        match step:
            case Say():
                self._say(connection, seen, step, lambda: self._releases > releases)
            case Fail():
                _send(connection, errors.render(step, self.host, seen))
            case Raw():
                _send(connection, step)
            case Drop():
                raise ConnectionAbortedError
            case _:
                raise TypeError(f"Not a step: {step!r}")

    def _decide(self, seen):
        step = invalid = denied = None
        try:
            step = self._inspect(seen)
        except Refusal as refusal:
            invalid = refusal
        try:
            if seen.wire or not self.host.open_listing:
                authenticate(self, seen)
        except Refusal as refusal:
            denied = refusal
        with self._lock:
            (self.requests if seen.wire else self.other_requests).append(seen)
            if refusal := denied or invalid:
                seen.refusal = refusal.message
                if not denied:
                    self.rejections.append(refusal.message)
                return Fail(refusal.status, refusal.message, refusal.code)
            return step or (self._steps.popleft() if self._steps else self.default)

    def _inspect(self, seen):
        """Returns the step for a request that is not inference."""
        if seen.wire:
            try:
                judge(self, seen)
            finally:
                # A fault of route or header comes before any in the body.
                require(seen.wire in self.host.wires, f"No route for {seen.path} on {self.host.name}.", 404)
                check_headers(self.host, seen)
            return None
        check_headers(self.host, seen)
        if self.batches.serves(seen):
            return self.batches
        if seen.body:
            parse(seen)
        scripted = (step for suffix, step in self.routes.items() if seen.path.endswith(suffix))
        return next(scripted, None) or errors.as_json(listing(self, seen))

    def _say(self, connection, seen, say, released):
        wire = PROTOCOLS[seen.wire].wire
        cached = self._cache.look_up(self.host, seen, self.now)
        cached.diagnostics = diagnose(self, seen, cached)
        answer = plan(say, seen, cached, self.host)
        if seen.truncated:
            answer.usage["input"] = ollama_window(self, seen)
        seen.usage, seen.reply_id = answer.usage, wire.reply_id(answer)
        self.answered[seen.reply_id] = seen
        self.paused = say.stop == "paused"
        if say.wait:
            connection.pause(say.wait)
        # As on the real services, an entry can be read only once the reply that wrote it has begun.
        self._cache.store(cached, self.now)
        if seen.stream:
            content_type, frames = wire.CONTENT_TYPE, wire.frames(self, seen, answer)
        elif say.error_after:
            fail = Fail(500, errors.STREAM_ERROR, str(say.error_after[1]))
            _send(connection, errors.render(fail, self.host, seen))
            return
        else:
            # A buffered body counts as one delta and a remainder, so a fault can cut it.
            body = json.dumps(wire.whole(self, seen, answer)).encode()
            half = len(body) // 2
            content_type, frames = "application/json", [Delta(body[:half]), body[half:]]
        if self.host.name == "chatgpt":
            content_type = None
        headers = {"content-type": content_type, "x-request-id": f"req_{answer.serial}"}
        connection.send_head(200, headers | say.headers)
        play(connection, say, frames, partial(wire.error_frame, self.host), released)


def _send(connection, raw):
    headers = {"content-type": raw.content_type} | {
        name.lower(): value for name, value in raw.headers.items()
    }
    if isinstance(raw.body, bytes):
        connection.send_whole(raw.status, headers, raw.body)
        return
    connection.send_head(raw.status, headers)
    for chunk in raw.body:
        connection.send_chunk(chunk)
        if raw.gap:
            connection.pause(raw.gap)
    connection.send_chunk(b"", last=True)
