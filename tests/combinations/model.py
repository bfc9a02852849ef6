"""What answers behind the fake servers, and its own record of what it was asked, said and billed.

Questions are marked `Q7`, and all that it says is marked `A1007`, so either can be traced.
"""

import json
import re
import signal
import threading
import time
from dataclasses import dataclass, replace

from tests.fakes import Call, Drop, Fail, Raw, Say, Seen
from tests.released.session import PICTURE
from tests.support.providers import KEY

PRICES = {"*": {"input": 1.0, "output": 4.0, "cached_input": 1.0, "cache_write": 1.0}}
FIRST_SERIAL = 1000
CALLS = {
    "look_up": {"city": "Oslo"},
    "chart": {},
    "python": {"code": "print(secret, 6 * 7)"},
    "read_file": {"path": "notes.txt"},
}
_MARK = re.compile(r'\bQ\d+\b|(?<=\bA)\d{4}\b|(?<="value": )\d{4}\b')


def marks_in(text):
    return _MARK.findall(text)


@dataclass
class Exchange:
    provider: str
    seen: Seen
    serial: int
    # The marks of the questions and answers that it was shown, in order.
    shown: tuple[str, ...]
    # `answer`, `calls`, `summary`, or the name of a fault.
    kind: str
    is_in_batch: bool
    said: str = ""

    @property
    def is_for_summary(self):
        return "summaries of conversations" in self.seen.system

    @property
    def question(self):
        return next((mark for mark in reversed(self.shown) if mark.startswith("Q")), None)

    @property
    def bill(self):
        usage, price = self.seen.usage, PRICES["*"]
        # With no stream, that fault is an HTTP error.
        if usage is None or (self.kind == "error event" and not self.seen.stream):
            return 0.0
        return (usage["input"] * price["input"] + usage["output"] * price["output"]) / 1e6


class Model:
    def __init__(self, combination):
        self.combination = combination
        self.record = []
        self.is_healthy = False
        self._lock = threading.Lock()

    def __getitem__(self, serial):
        return self.record[int(serial) - FIRST_SERIAL]

    def in_full(self, marks):
        """With what each summary was made from in its place."""
        for mark in marks:
            is_summary = mark.isdigit() and self[mark].is_for_summary
            yield from self.in_full(self[mark].shown) if is_summary else [mark]

    def serve(self, provider, server):
        server.default = lambda seen: self._respond(provider, server, seen)

    def _respond(self, provider, server, seen):
        with self._lock:
            position = len(self.record)
            shown = tuple(mark for _, text in seen.turns for mark in marks_in(text))
            is_in_batch = all(seen is not live for live in server.requests)
            exchange = Exchange(provider, seen, FIRST_SERIAL + position, shown, "", is_in_batch)
            self.record.append(exchange)
            exchange.kind, say = self._sound(exchange)
            fault = self.combination.fault
            if self.is_healthy or position not in self.combination.faulty or fault is None:
                return say
            if (step := _spoiled(say, fault, exchange)) is not say:
                exchange.kind = exchange.kind if fault == "says the key" else fault
            exchange.said = getattr(step, "text", "")
            if exchange.kind == "Stop" and is_in_batch:
                # A line cannot stall, so the poll that it is answered in does.
                time.sleep(0.5)
            return step

    def _sound(self, exchange):
        seen, serial = exchange.seen, exchange.serial
        if exchange.is_for_summary:
            return "summary", Say(f"In short, A{serial} was said.")
        # Of the latest question on.
        texts = [n for n, block in enumerate(seen.blocks) if block.kind == "text" and block.role == "user"]
        asked = [n for n in texts if exchange.question in marks_in(seen.blocks[n].content)]
        turn = seen.blocks[asked[-1] if asked else 0 :]
        said = " ".join(block.content for block in turn if block.kind == "text")
        called = {block.content["name"] for block in turn if block.kind == "call"}
        found = {
            "searches": ["rain"],
            "sources": [("https://a.test/rain", "Rain")],
            "reasoning": "Let me see.",
        }
        wanted = [name for name in CALLS if name in seen.tool_names and name not in called]
        if wanted and "last round of tools" not in said:
            return "calls", Say(calls=[Call(name, CALLS[name]) for name in wanted[:2]], **found)
        if "JSON Schema" in said or "repair JSON" in seen.system:
            return "answer", Say(json.dumps({"value": serial}), **found)
        return "answer", Say(
            f"It is A{serial} and no other.", images=[PICTURE] * self.combination.draws, **found
        )


def _spoiled(say, fault, exchange):
    """`say` itself where this fault cannot happen."""
    seen = exchange.seen
    # Some services repeat the key in an error.
    echo = f"It failed for {KEY}." if KEY in str(seen.headers) else "It failed."
    match fault:
        case "401" | "402" | "400" | "429" | "503":
            return Fail(int(fault), echo, headers={"retry-after-ms": "1"})
        case "no response" | "garbage" | "dropped" | "ended early" | "error event" if exchange.is_in_batch:
            return Fail(500, echo)
        case "no response":
            return Drop()
        case "garbage":
            return Raw(f"<html>{echo}</html>".encode(), content_type="text/html")
        case "dropped":
            return replace(say, drop_after=6)
        case "ended early":
            return replace(say, end_after=4)
        case "error event":
            return replace(say, error_after=(6, 500))
        case "length" | "incomplete":
            return replace(say, stop=fault)
        case "refusal" if seen.wire != "ollama_chat":
            return replace(say, stop=fault, calls=())
        case "paused" if seen.wire in ("anthropic_messages", "gemini_content") and seen.may_search:
            return replace(say, text="", calls=(), stop="paused")
        case "empty":
            return Say(" ")
        case "prose" if say.text.startswith("{"):
            return Say("About a dozen.")
        case "cut call" if say.calls:
            return replace(say, calls=[Call(say.calls[0].name, '{"city": "Os')], stop="length")
        case "unknown tool" if say.calls:
            return replace(say, calls=[Call("absent")])
        case "says the key":
            text = say.text if say.text[:1] in "{" else f"{say.text} {echo}"
            return replace(
                say, text=text, reasoning=echo, sources=[("https://a.test/", echo)], searches=[echo]
            )
        case "Stop":
            threading.Timer(0.02, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
            return replace(say, stall_after=4)
    return say
