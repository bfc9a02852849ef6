"""What every wire's decoder shares: framing, JSON, gathering parts, and deciding how the turn ended."""

import codecs
import json
import os
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

from pydantic_core import from_json

from nbprovider.errors import BrokenStream, EmptyResponse, OutputTruncated, ProviderError, UnreadableResponse
from nbprovider.events import Emit, ReasoningDelta, TextDelta, ToolCallStarted
from nbprovider.messages import Json, Part, Reasoning, Text, ToolCall
from nbprovider.reply import Stop, Usage
from nbprovider.wire.arguments import is_cut_off, parse_arguments
from nbprovider.wire.failures import classify, readable
from nbprovider.wire.sse import MAX_EVENT_BYTES, EventTooLarge, Lines, ServerSentEvents
from nbprovider.wire.target import Target

MAX_RESPONSE_BYTES = 256 * 2**20
# What reading an event of the wrong shape raises.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class Block:
    """A part while it is arriving."""

    __slots__ = ("id", "kind", "name", "opaque", "pieces")

    def __init__(self, kind: type[Text | Reasoning | ToolCall], id: str = "", name: str = "") -> None:
        self.kind, self.id, self.name = kind, id, name
        self.pieces: list[str] = []
        self.opaque: Json = {}


class Decoder:
    """`feed` takes a response's bytes in any pieces, and emits events. `finish` gives the parts, or raises.

    The first byte tells a whole JSON body from a stream, since servers mislabel both. A whole body
    is restated as stream events, so that each wire has one dispatch.
    """

    framing: ClassVar[type[Lines]] = ServerSentEvents
    whole_body_starts: ClassVar[bytes] = b"{[<"
    # The wire's reasons for stopping, other than a normal finish.
    stops: ClassVar[Mapping[str, Stop]] = {}

    def __init__(self, route: Target, emit: Emit) -> None:
        self.route, self.emit = route, emit
        self.blocks: dict[Hashable, Block] = {}
        # `complete`: the model finished its turn. `ended`: nothing more is worth waiting for.
        self.complete = self.ended = False
        self.stop: Stop = "end"
        self.usage: Usage | None = None
        self.cost: float | None = None
        self.tier: str | None = None
        self.response_id: str | None = None
        self.served_model: str | None = None
        self.cache_miss_reason: str | None = None
        self._frames: Lines | None = None
        self._whole = bytearray()
        self._size = 0
        self._half_pair: str | None = None

    def on_event(self, event: Json) -> None:
        raise NotImplementedError

    def on_whole(self, body: Json) -> None:
        raise NotImplementedError

    def on_done_marker(self) -> None:
        """`data: [DONE]` ends the body, but says nothing of the turn on most wires."""
        self.ended = True

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        try:
            if self._size > MAX_RESPONSE_BYTES:
                raise self.unreadable(f"the response is over {MAX_RESPONSE_BYTES >> 20} MiB")
            if self._frames is None and not (data := self._hold_unless_stream(data)):
                return
            assert self._frames is not None
            for payload in self._frames.feed(data):
                if not self.ended:
                    self.on_payload(payload)
        except EventTooLarge:
            raise self.unreadable(f"one event of the response is over {MAX_EVENT_BYTES >> 20} MiB") from None
        except _MISSHAPEN:
            raise self.unreadable("the response holds a malformed event") from None

    def on_payload(self, payload: bytes) -> None:
        try:
            event = from_json(payload)
        except ValueError:
            if (marker := payload.strip()) in (b"[DONE]", b""):
                return self.on_done_marker() if marker else None
            event = self.parse(payload)
        if event.get("error"):
            raise self.failure(event)
        return self.on_event(event)

    def parse(self, payload: bytes) -> Any:
        """Slower than `from_json`, but it takes the halves of a surrogate pair that two deltas share."""
        self._half_pair = self._half_pair or ""
        return json.loads(payload.decode(errors="replace"))

    def finish(self) -> tuple[Part, ...]:
        if self._frames is None:
            self._read_whole()
        elif not self.ended:
            self._read_unterminated_event()
        if not self.complete:
            cause = "the response ended before the model finished"
            raise BrokenStream(self.route.provider.name, None, cause, "Run it again.")
        try:
            return self._parts()
        except _MISSHAPEN:
            raise self.unreadable("the response holds a malformed tool call") from None

    def add_text(self, key: Hashable, text: Any) -> None:
        if text:
            self.emit(TextDelta(self._add(self.blocks.get(key) or self.open(key, Text), text)))

    def add_reasoning(self, key: Hashable, text: Any) -> None:
        if text:
            self.emit(ReasoningDelta(self._add(self.blocks.get(key) or self.open(key, Reasoning), text)))

    def open(self, key: Hashable, kind: type[Text | Reasoning]) -> Block:
        return self.blocks.setdefault(key, Block(kind))

    def open_call(self, key: Hashable, id: Any, name: Any) -> Block:
        call_id = _whole_characters(id or f"call_{os.urandom(8).hex()}")
        block = self.blocks[key] = Block(ToolCall, call_id, _whole_characters(name or ""))
        self.emit(ToolCallStarted(block.id, block.name))
        return block

    def end_turn(self, reason: Any) -> None:
        self.complete = True
        self.stop = self.stops.get(reason, self.stop)

    def failure(self, body: Any, kind: str = "") -> ProviderError:
        return classify(self.route.provider, None, {"x-amzn-errortype": kind}, json.dumps(body))

    def unreadable(self, cause: str) -> UnreadableResponse:
        remedy = f"Check that `base_url` and `transport` are right: the wire in use is {self.route.wire}."
        return UnreadableResponse(self.route.provider.name, None, cause, remedy)

    def empty(self) -> EmptyResponse:
        remedy = f"Run it again. If it stays so, check that the server speaks {self.route.wire}."
        return EmptyResponse(self.route.provider.name, None, "the response holds no answer", remedy)

    @property
    def output_characters(self) -> int:
        return sum(
            len(piece) for block in self.blocks.values() for piece in block.pieces if type(piece) is str
        )

    def _add(self, block: Block, text: str) -> str:
        if type(text) is not str:
            raise TypeError
        if self._half_pair is not None:
            text = self._half_pair + text
            self._half_pair = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            text = _whole_characters(text.removesuffix(self._half_pair))
        block.pieces.append(text)
        return text

    def _hold_unless_stream(self, data: bytes) -> bytes:
        """The stream so far; or nothing, while the body is whole or has not shown what it is."""
        self._whole += data
        if len(self._whole) > MAX_EVENT_BYTES:
            raise EventTooLarge
        head = bytes(self._whole[:4096])
        first = head.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
        if first in self.whole_body_starts or codecs.BOM_UTF8.startswith(head):
            return b""
        self._frames = self.framing()
        return bytes(self._whole).removeprefix(codecs.BOM_UTF8)

    def _read_whole(self) -> None:
        payload = bytes(self._whole).removeprefix(codecs.BOM_UTF8).strip()
        if not payload:
            raise self.empty()
        if payload.startswith(b"<"):
            raise self.unreadable(f"the response is a web page: {readable(payload.decode(errors='replace'))}")
        try:
            body = self.parse(payload)
            if isinstance(body, list) or body.get("error"):
                raise self.failure(body)
            self.on_whole(body)
        except _MISSHAPEN:
            raise self.unreadable("the response is not the JSON that was expected") from None

    def _read_unterminated_event(self) -> None:
        try:
            self.feed(b"\n\n")
        except UnreadableResponse:
            # It was cut in the middle of an event, which `finish` reports as such.
            return

    def _parts(self) -> tuple[Part, ...]:
        parts: list[Part] = []
        cut = []
        for block in self.blocks.values():
            text, opaque = "".join(block.pieces), block.opaque or None
            if block.kind is ToolCall:
                text = _whole_characters(text)
                arguments = parse_arguments(text)
                unfinished = arguments is None or not text.strip()
                if (self.stop == "length" and unfinished) or (arguments is None and is_cut_off(text)):
                    cut.append((block.id, block.name))
                parts.append(ToolCall(block.id, block.name, arguments, text * (arguments is None), opaque))
            elif block.kind is Reasoning and (text or opaque):
                parts.append(Reasoning(text, opaque))
            elif text:
                parts.append(Text(text, opaque=opaque))
        if cut:
            raise OutputTruncated(cut)
        if self.stop == "end" and any(isinstance(part, ToolCall) for part in parts):
            self.stop = "tool_calls"
        return tuple(parts)


def count(value: Any) -> int:
    """A token count. Absent is zero, and nonsense is a malformed event."""
    number = int(value or 0)
    if not 0 <= number < 2**48:
        raise ValueError
    return number


def label(value: Any) -> str | None:
    """An id, a tier or a reason, which is optional, so that anything odd is no value."""
    return value if isinstance(value, str) and value.isascii() and 0 < len(value) < 512 else None


def _whole_characters(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
