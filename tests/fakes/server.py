"""The fake provider: routes a request, judges it, and plays the next scripted step."""

import json
import re
import threading
from collections import deque
from functools import partial

from tests.fakes import errors
from tests.fakes.answer import Delta, plan
from tests.fakes.cache import CacheResult
from tests.fakes.connection import Listener
from tests.fakes.hosts import HOSTS
from tests.fakes.playback import play
from tests.fakes.script import Drop, Fail, Raw, Say
from tests.fakes.seen import Refusal, require
from tests.fakes.wires import anthropic_messages, chat_completions, responses

WIRES = {
    "responses": (r"/responses$", responses),
    "chat_completions": (r"/chat/completions$", chat_completions),
    "anthropic_messages": (r"/messages$", anthropic_messages),
}


class FakeServer:
    """`key` is a string, a test of the token, or None for no check."""

    def __init__(self, host="openai", key="sk-test-0123456789", *, aws_keys=None, validate=True):
        self.host = HOSTS[host]
        self.key = key
        self.aws_keys = aws_keys
        self.validate = validate
        self.default = Say("ok")
        self.models = ["small", "large"]
        self.now = 0.0
        self.requests = []
        self.other_requests = []
        self.rejections = []
        self.issued = {}  # by item or call id: what must come back with it
        self._steps = deque()
        self._releases = 0
        self._lock = threading.Lock()

    def __enter__(self):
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

    def queue(self, *steps):
        self._steps.extend(steps)

    def release(self):
        """End the stall of every request received so far, even one that has yet to reach it."""
        self._releases += 1

    def _serve(self, connection, seen):
        releases = self._releases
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
        seen.wire = next((name for name, (path, _) in WIRES.items() if re.search(path, seen.path)), None)
        if not seen.wire:
            self.other_requests.append(seen)
            return errors.as_json({"object": "list", "data": [{"id": name} for name in self.models]})
        seen.json = json.loads(seen.body)
        WIRES[seen.wire][1].read(seen, self.host)
        self.requests.append(seen)
        try:
            tokens = [seen.headers.get(name, "").removeprefix("Bearer ") for name in self.host.key_headers]
            status, message, code = self.host.bad_key
            ok = self.key is None or any(self.key(t) if callable(self.key) else t == self.key for t in tokens)
            require(ok, message.format(key=tokens[0]), status, code)
        except Refusal as refusal:
            return Fail(refusal.status, refusal.message, refusal.code)
        with self._lock:
            return self._steps.popleft() if self._steps else self.default

    def _say(self, connection, seen, say, released):
        wire = WIRES[seen.wire][1]
        answer = plan(say, seen, CacheResult())
        seen.usage, seen.reply_id = answer.usage, wire.reply_id(answer)
        if say.wait:
            connection.pause(say.wait)
        if seen.stream:
            content_type, frames = wire.CONTENT_TYPE, wire.frames(self, seen, answer)
        elif say.error_after:
            fail = Fail(500, errors.STREAM_ERROR, str(say.error_after[1]))
            _send(connection, errors.render(fail, self.host, seen))
            return
        else:
            # A buffered body counts as one delta and a remainder, so a fault can cut it.
            body = json.dumps(wire.whole(self, seen, answer)).encode()
            content_type, frames = "application/json", [Delta(body[: len(body) // 2]), body[len(body) // 2 :]]
        if self.host.name == "chatgpt":
            content_type = None
        connection.send_head(200, {"content-type": content_type, "x-request-id": f"req_{answer.serial}"})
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
    connection.send_chunk(b"", last=True)
