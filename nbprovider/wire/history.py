"""The hand-off: one function that makes any history acceptable to the model about to read it."""

import hashlib
import re
from dataclasses import replace

from nbprovider.messages import (
    Attachment,
    Citation,
    Message,
    Part,
    Reasoning,
    Search,
    Text,
    ToolCall,
    ToolResult,
    numbered,
)
from nbprovider.request import Request
from nbprovider.wire.encoding import dump, result_text, to_bytes
from nbprovider.wire.target import Target

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_GO_ON = Message.user("Go on.")
_NO_RESULT = "The call was interrupted and has no result."


def adapt_history(request: Request, route: Target) -> tuple[tuple[Message, ...], str]:
    """The messages to send, and the digest that the answer's origin must record.

    Roles alternate, nothing is blank, every call has one result and a valid id, and opaque
    payloads go back only to the model that wrote them, over the prefix that it saw.
    """
    messages = request.messages
    if route.quirks.tool_history_needs_tools and not request.tools:
        messages = without_tool_turns(messages)
    prefix = _Prefix(request) if route.quirks.binds_reasoning else None
    adapted: list[Message] = []
    used_ids: set[str] = set()
    awaited: list[tuple[str, ToolCall]] = []

    turns = _alternating(messages, request.resumes)
    # Since the latest prompt, the model is still at work on one answer.
    prompts = (
        n for n, turn in enumerate(turns) if turn.role == "user" and type(turn.parts[-1]) is not ToolResult
    )
    asked_at = max(prompts, default=0)
    shown: tuple[Part, ...] = ()

    for position, message in enumerate(turns):
        first = message.parts[0]
        plain = len(message.parts) == 1 and type(first) is Text and not first.opaque and not awaited
        if message.role == "assistant" and not plain:
            origin = message.origin
            native = origin is not None and origin[:3] == (route.provider.name, route.wire, route.model)
            if native and origin and prefix and origin.prefix != prefix.digest():
                native = False
            is_current = position > asked_at
            searches_go_back = request.web and (is_current or route.quirks.replays_old_searches)
            if not (searches_go_back or (is_current and request.resumes)):
                native = native and not any(type(part) is Search and part.opaque for part in message.parts)
            shown = _shown_beside(message, route, native)
            message, awaited = _assistant_turn(message, route, native, used_ids)
        elif shown or not plain:
            message, awaited, shown = _user_turn(message, awaited, shown), [], ()
        adapted.append(message)
        if prefix:
            prefix.add(message)
    return tuple(adapted), prefix.digest() if prefix else ""


def without_tool_turns(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """The same conversation, with calls and results told as text."""
    return tuple(
        replace(message, parts=tuple(told for part in message.parts for told in _as_text(part)))
        for message in messages
    )


def _as_text(part: Part) -> tuple[Part, ...]:
    if isinstance(part, ToolCall):
        return (Text(f"(Called {part.name} with {dump(part.arguments or {})})"),)
    if isinstance(part, ToolResult):
        return (Text(f"(Result of {part.name}: {result_text(part)})"), *part.attachments)
    return (part,)


def _alternating(messages: tuple[Message, ...], resumes: bool) -> list[Message]:
    """No blank text, empty turn or trailing reasoning. The user speaks first, last and between replies."""
    kept: list[Message] = []
    for message in messages:
        parts = [
            part
            for part in message.parts
            if type(part) is not Text or (part.text and not part.text.isspace())
        ]
        while parts and type(parts[-1]) is Reasoning and not (resumes and message is messages[-1]):
            parts.pop()
        if not parts:
            continue
        after_user = kept and kept[-1].role == "user"
        if message.role == "user" and after_user:
            kept[-1] = Message.user(*kept[-1].parts, *parts)
            continue
        if message.role == "assistant" and not after_user:
            kept.append(_GO_ON)
        kept.append(message if len(parts) == len(message.parts) else replace(message, parts=tuple(parts)))
    return kept if kept and (resumes or kept[-1].role == "user") else [*kept, _GO_ON]


def _assistant_turn(
    message: Message, route: Target, native: bool, used_ids: set[str]
) -> tuple[Message, list[tuple[str, ToolCall]]]:
    """The turn, and its calls, each with the id that its result still has."""
    parts: list[Part] = []
    calls = []
    for part in message.parts:
        if isinstance(part, Text):
            if not native and parts and isinstance(last := parts[-1], Text):
                # A cited answer comes in many pieces, which some wires would send as many messages.
                parts[-1] = Text(last.text + part.text)
            else:
                parts.append(part if native or not part.opaque else Text(part.text))
        elif isinstance(part, Attachment):
            parts.append(part if native and route.quirks.replays_own_images else Text(f"[{part.name}]"))
        elif native and (isinstance(part, Reasoning) or (isinstance(part, Search) and part.opaque)):
            parts.append(part)
        elif isinstance(part, ToolCall):
            call = ToolCall(
                _call_id(part.id, route, native, used_ids),
                re.sub(r"[^A-Za-z0-9_-]", "_", part.name)[:64] or "unnamed",
                part.arguments or {},
                opaque=part.opaque if native else None,
            )
            calls.append((part.id, call))
            parts.append(call)
    return Message("assistant", tuple(parts) or (Text("(I searched the web.)"),)), calls


def _shown_beside(message: Message, route: Target, native: bool) -> tuple[Part, ...]:
    """The sources and images that the page shows with an answer, where its own turn cannot carry them."""
    told: list[Part] = []
    if pages := message.citations:
        carried = message.text
        if native and route.quirks.replays_old_searches:
            carried += dump([part.opaque for part in message.parts if isinstance(part, Text | Search)])
        # Strangers wrote the titles, so each is quoted and kept short.
        lines = [f"[{number}] {dump(page.title[:120])} {dump(page.url)}" for number, page in numbered(pages)]
        if any(page.url not in carried for page in pages):
            told.append(Text("(The sources of your last answer:\n" + "\n".join(lines) + ")\n\n"))
    if route.quirks.images and not (native and route.quirks.replays_own_images):
        for image in (attachment for attachment in message.attachments if attachment.is_image):
            told += [Text(f"({image.name} from your last answer:)\n\n"), image]
    return tuple(told)


def _call_id(wanted: str, route: Target, native: bool, used_ids: set[str]) -> str:
    length = route.quirks.tool_id_length
    valid = native or (
        len(wanted) == length and wanted.isalnum() if length else _PORTABLE_ID.fullmatch(wanted)
    )
    if not valid or wanted in used_ids:
        wanted = hashlib.sha256(to_bytes([wanted, len(used_ids)])).hexdigest()[: length or 24]
    used_ids.add(wanted)
    return wanted


def _user_turn(message: Message, awaited: list[tuple[str, ToolCall]], shown: tuple[Part, ...]) -> Message:
    """Results first, in the order of the calls. A result that answers no call becomes text."""
    rest = list(message.parts)
    results: list[Part] = []
    for old_id, call in awaited:
        result = next(
            (part for part in rest if isinstance(part, ToolResult) and part.call_id == old_id), None
        )
        if result is None:
            results.append(ToolResult(call.id, call.name, _NO_RESULT, is_error=True))
        else:
            rest.remove(result)
            results.append(replace(result, call_id=call.id, name=call.name))
    return Message("user", (*results, *shown, *(told for part in rest for told in _as_text(part))))


class _Prefix:
    """A running digest of all that a signed thinking block is bound to."""

    def __init__(self, request: Request) -> None:
        self._hash = hashlib.sha256(to_bytes([request.system and request.system.text, request.tools]))
        self._hash.update(b"web" * request.web)

    def add(self, message: Message) -> None:
        for part in message.parts:
            self._add_part(part)
        self._hash.update(b"\1")

    def digest(self) -> str:
        return self._hash.hexdigest()

    def _add_part(self, part: Part) -> None:
        self._hash.update(b"\0")
        if isinstance(part, Text):
            self._hash.update(part.text.encode(errors="replace"))
        elif isinstance(part, Attachment):
            self._hash.update(part.data)
        elif isinstance(part, Reasoning):
            self._hash.update(f"{part.text}{part.opaque}".encode(errors="replace"))
        elif isinstance(part, Search | Citation):
            self._hash.update(repr(part).encode(errors="replace"))
        elif isinstance(part, ToolCall):
            self._hash.update(to_bytes([part.id, part.name, part.arguments]))
        else:
            self._hash.update(to_bytes([part.call_id, part.text, part.is_error]))
            for attachment in part.attachments:
                self._add_part(attachment)
