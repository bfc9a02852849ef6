"""What every wire's decoder shares: framing, JSON, gathering parts, and deciding how the turn ended."""

import base64
import codecs
import contextlib
import json
import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from jiter import from_json

from nbprovider.errors import (
    BrokenStream,
    EmptyResponse,
    GenerationFailed,
    OutputTruncated,
    ProviderError,
    RequestRejected,
    UnreadableResponse,
)
from nbprovider.events import AttachmentReceived, Emit, ReasoningDelta, Searching, TextDelta, ToolCallStarted
from nbprovider.messages import Attachment, Citation, Json, Part, Reasoning, Search, Text, ToolCall
from nbprovider.reply import Stop, Usage
from nbprovider.report import encodable
from nbprovider.wire.arguments import is_cut_off, parse_arguments
from nbprovider.wire.failures import classify, readable
from nbprovider.wire.sse import MAX_EVENT_BYTES, EventTooLarge, Lines, ServerSentEvents
from nbprovider.wire.stops import FAILURES, STOPS
from nbprovider.wire.target import Target

MAX_RESPONSE_BYTES = 256 * 2**20
_KEEP_ALIVE = re.compile(rb"(?i)null|ping|alive|heartbeat|processing")
# What reading an event of the wrong shape raises.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
# Around the reading of usage and the like, which is not worth an answer. Unread usage is estimated.
if_readable = contextlib.suppress(*_MISSHAPEN)


class Block:
    """A part while it is arriving."""

    __slots__ = ("id", "kind", "name", "opaque", "pieces", "whole")

    def __init__(self, kind: type[Text | Reasoning | ToolCall], id: str = "", name: str = "") -> None:
        self.kind, self.id, self.name = kind, id, name
        self.pieces: list[str] = []
        self.opaque: Json = {}
        # The part itself, if it arrived in one piece.
        self.whole: Part | None = None


class Decoder:
    """`feed` takes a response's bytes in any pieces, and emits events. `finish` gives the parts, or raises.

    The first byte tells a whole JSON body from a stream, since servers mislabel both. A whole body
    is restated as stream events, so that each wire has one dispatch.
    """

    framing: ClassVar[type[Lines]] = ServerSentEvents
    whole_body_starts: ClassVar[bytes] = b"{[<"
    # The wire's own reasons for stopping, beside those of `STOPS`.
    stops: ClassVar[Mapping[str, Stop]] = {}

    def __init__(self, route: Target, emit: Emit) -> None:
        self.route, self.emit = route, emit
        self.blocks: dict[Hashable, Block] = {}
        # `complete`: the model finished its turn. `ended`: nothing more is worth waiting for.
        self.complete = self.ended = False
        self.stop: Stop = "end"
        # Why the finished turn is of no use. It is raised at the end, since its usage may still follow.
        self.voided_by: ProviderError | None = None
        # In tokens, if the request set one.
        self.output_limit: int | None = None
        # The model stopped midway, and goes on if it is sent its own turn.
        self.paused = False
        # What the user should be told: why the answer is incomplete, and which parts were not read.
        self.notes: list[str] = []
        # How many parts have begun, read or not. With the output, it tells work from keep-alives.
        self.parts_begun = 0
        self._unread: list[str] = []
        self._stray_words = ""
        self.cited: list[Citation] = []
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
                if self.ended:
                    break
                if self.complete and self.usage:
                    # The answer and its bill are in, so a garbled trailer changes neither.
                    with contextlib.suppress(*_MISSHAPEN):
                        self.on_payload(payload)
                else:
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
            return self._read_irregular(payload)
        if type(event) is not dict:
            return self._read_irregular(payload)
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
        if self.voided_by:
            raise self.voided_by
        if not self.complete:
            cause = f"the response ended before the model finished{self._stray_words}"
            if self._stray_words and not self.blocks:
                raise self.unreadable(cause)
            raise BrokenStream(self.route.provider.name, None, cause, "Run it again.")
        try:
            parts = self._parts()
        except _MISSHAPEN:
            raise self.unreadable("the response holds a malformed tool call") from None
        if self._unread:
            cause = f"the response holds a part that cannot be shown: {', '.join(self._unread)}"
            if self.stop == "end" and all(isinstance(part, Reasoning | Search) for part in parts):
                raise UnreadableResponse(self.route.provider.name, None, cause, "Ask for text instead.")
            self.notes.append(cause)
        return parts

    def add_text(self, key: Hashable, text: Any) -> None:
        if not text:
            return
        block = self.blocks.get(key) or self.open(key, Text)
        # This runs for every token, so the usual case makes no further call.
        if self._half_pair is None and type(text) is str:
            block.pieces.append(text)
        else:
            text = self._add(block, text)
        self.emit(TextDelta(text))

    def add_reasoning(self, key: Hashable, text: Any) -> None:
        if text:
            self.emit(ReasoningDelta(self._add(self.blocks.get(key) or self.open(key, Reasoning), text)))

    def add_search(self, step: Search) -> None:
        step = replace(step, query=encodable(str(step.query)))
        if step != Search():
            self._add_whole(step)
        if step.query:
            self.emit(Searching(step.query))

    def add_file(self, media_type: str, encoded: str) -> None:
        """`encoded` is base64. Hosts may restate a file when they finish."""
        data = base64.b64decode(encoded, altchars=b"-_")
        files = [block.whole for block in self.blocks.values() if isinstance(block.whole, Attachment)]
        if all(file.data != data for file in files):
            media_type = label(media_type) or "application/octet-stream"
            kind, _, suffix = media_type.partition(";")[0].partition("/")
            file = Attachment(data, media_type, f"{kind}-{len(files) + 1}.{suffix}")
            self._add_whole(file)
            self.emit(AttachmentReceived(file))

    def add_linked_file(self, url: str) -> None:
        """Only a `data:` URL holds the file. Any other is named and never fetched."""
        head, _, encoded = url.partition(";base64,")
        if head.startswith("data:") and encoded:
            self.add_file(head.removeprefix("data:"), encoded)
        else:
            self.notes.append(f"the answer has an image at {url[:2000]}")

    def _add_whole(self, part: Part) -> None:
        self.open(("whole", len(self.blocks)), Text).whole = part

    def open(self, key: Hashable, kind: type[Text | Reasoning]) -> Block:
        return self.blocks.setdefault(key, Block(kind))

    def open_call(self, key: Hashable, id: Any, name: Any) -> Block:
        call_id = encodable(id or f"call_{os.urandom(8).hex()}")
        block = Block(ToolCall, call_id, encodable(name or ""))
        if not any((other.id, other.name) == (block.id, block.name) for other in self.blocks.values()):
            self.emit(ToolCallStarted(block.id, block.name))
        self.blocks[key] = block
        return block

    def cannot_read(self, kind: Any) -> None:
        """For a part of the response that is on none of the wire's lists. It is named, never just dropped."""
        if (name := f"`{(label(kind) or 'untyped')[:40]}`") not in self._unread and len(self._unread) < 8:
            self._unread.append(name)

    def end_turn(self, reason: Any) -> None:
        """`reason` is the provider's word. A good end, which gateways add, never replaces a bad one."""
        self.complete = True
        word = str(reason).lower()
        stop = self.stops.get(str(reason)) or STOPS.get(word)
        if stop is None and word in FAILURES:
            self.void_turn(f"the model stopped with `{reason}`", word)
        elif self.stop in ("end", "tool_calls"):
            self.stop = stop or "incomplete"
            if self.stop == "incomplete":
                self.notes.append(f"the provider ended it with `{(label(reason) or '?')[:80]}`")

    def void_turn(self, message: str, code: str | int) -> None:
        """What the model finished writing is billed. A failure of the service ends the response at once."""
        error = self.failure({"error": {"message": message, "code": code}})
        if not isinstance(error, GenerationFailed | RequestRejected):
            raise error
        self.complete, self.voided_by = True, self.voided_by or error

    def end_without_reason(self) -> None:
        """The stream closed in good order, but without the reason that this host gives for an end."""
        self.complete = True
        calls = [block for block in self.blocks.values() if block.kind is ToolCall]
        # Arguments show by themselves whether they are whole.
        if (
            self.stop == "end"
            and not (calls and calls[-1].pieces)
            and self.route.quirks.names_stop is not False
        ):
            self.stop = "incomplete"
            self.notes.append(f"the provider never said that it had finished{self._stray_words}")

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

    @property
    def progress(self) -> tuple[int, int, int]:
        """Changes while the model works, and not for keep-alives of any form."""
        return self.output_characters, self.parts_begun + len(self.blocks), len(self._whole.strip())

    def _read_irregular(self, payload: bytes) -> None:
        """An event that is not one JSON object in plain UTF-8."""
        if b"{" not in payload and b"}" not in payload:
            # `null`, or words. If the stream then breaks, the words may be why.
            if not _KEEP_ALIVE.search(payload):
                self._stray_words = f", after: {readable(payload.decode(errors='replace'))}"
            return
        try:
            event = self.parse(payload)
        except ValueError:
            # Events with no blank line between them.
            if len(lines := payload.split(b"\n")) == 1:
                raise
            for line in lines:
                if not self.ended:
                    self.on_payload(line)
            return
        for member in event if isinstance(event, list) else [event]:
            if member.get("error"):
                raise self.failure(member)
            self.on_event(member)

    def _add(self, block: Block, text: str) -> str:
        if type(text) is not str:
            raise TypeError
        if self._half_pair is not None:
            text = self._half_pair + text
            self._half_pair = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            text = encodable(text.removesuffix(self._half_pair))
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
            if isinstance(body, list) or body.get("error") or _is_bare_error(body):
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
        for block in self._distinct_blocks():
            text, opaque = "".join(block.pieces), block.opaque or None
            if block.whole:
                parts.append(block.whole)
            elif block.kind is ToolCall:
                parts += self._calls_in(block)
            elif block.kind is Reasoning and (text or opaque):
                parts.append(Reasoning(text, opaque))
            elif text.isspace() and parts and isinstance(last := parts[-1], Text):
                # Hosts split a cited answer into many blocks, but refuse a blank one in a request.
                parts[-1] = Text(last.text + text, opaque=last.opaque)
            elif text:
                parts.append(Text(text, opaque=opaque))
        calls = [part for part in parts if isinstance(part, ToolCall)]
        if cut := [(call.id, call.name) for call in calls if self._is_cut(call)]:
            raise OutputTruncated(cut)
        if calls and self.stop == "end":
            self.stop = "tool_calls"
        elif not calls and self.stop == "tool_calls":
            self.stop = "incomplete"
            self.notes.append("the provider said that a tool was called, but sent no call")
        return (*parts, *dict.fromkeys(self.cited))

    def _distinct_blocks(self) -> list[Block]:
        """A call that was sent again, under the same id and name, is joined to its first sending."""
        distinct: dict[Hashable, Block] = {}
        for block in self.blocks.values():
            first = distinct.setdefault((block.id, block.name) if block.kind is ToolCall else block, block)
            if first is not block:
                first.pieces += block.pieces
                first.opaque = block.opaque | first.opaque
        return list(distinct.values())

    def _calls_in(self, block: Block) -> list[ToolCall]:
        text, opaque = encodable("".join(block.pieces)), block.opaque or None
        found = parse_arguments(block.pieces if text == "".join(block.pieces) else [text])
        if not found or (self.stop in ("length", "incomplete") and not text.strip()):
            return [ToolCall(block.id, block.name, None, text, opaque)]
        others = [ToolCall(f"{block.id}_{n}", block.name, more) for n, more in enumerate(found[1:], 2)]
        return [ToolCall(block.id, block.name, found[0], opaque=opaque), *others]

    def _is_cut(self, call: ToolCall) -> bool:
        return call.arguments is None and (
            self.stop in ("length", "incomplete") or is_cut_off(call.malformed)
        )


def count(value: Any) -> int:
    """A token count. Absent is zero, and nonsense is a malformed event."""
    number = int(value or 0)
    if not 0 <= number < 2**48:
        raise ValueError
    return number


def label(value: Any) -> str | None:
    """An id, a tier or a reason, which is optional, so that anything odd is no value."""
    return value if isinstance(value, str) and value.isascii() and 0 < len(value) < 512 else None


def _is_bare_error(body: Json) -> bool:
    """Words where an answer should be, as gateways send under status 200."""
    return any(
        isinstance(body.get(key), str) and body[key] for key in ("message", "detail", "msg")
    ) and not any(body.get(key) for key in ("choices", "content", "output", "candidates"))
