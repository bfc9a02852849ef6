"""What the ledger keeps of a prompt: digests, and an excerpt of where it left the one before."""

import functools
import hashlib
from typing import Literal, NamedTuple

from nbprovider.messages import Attachment, Citation, Part, Reasoning, Search, Span, Text, ToolCall
from nbprovider.redaction import MASK, mask
from nbprovider.request import Request
from nbprovider.wire.tokens import TOKENS_PER_IMAGE

Section = Literal["tools", "schema", "system", "history", "question"]
_RANKS = {"tools": 0, "schema": 1, "system": 2, "history": 3, "question": 3}

# Only the latest prompt of each of the most recent chats is kept as text.
_CHATS_KEPT = 32
_CONTEXT_CHARACTERS = 30
_EXCERPT_CHARACTERS = 50
_LONGEST_KEY = 4096
# Questions that share less than this are simply different questions.
_LEAST_REPEATED_CHARACTERS = 400
_CHARACTERS_PER_ATTACHMENT = 4 * TOKENS_PER_IMAGE
_LONG_ENOUGH_TO_REMEMBER = 2000
_DIGESTS_KEPT = 512
# Stands for an excerpt in the ledger's file, which holds no text of a prompt.
NOT_KEPT = "…"


class Change(NamedTuple):
    """The first difference from the chat's previous prompt."""

    section: Section
    # The variable, tool or file that the differing text came from, or blank.
    source: str
    # One of the excerpts is blank if a whole part was added or removed.
    before: str
    after: str
    # Characters that precede the changed part.
    start: int
    # Characters, from the changed part on, that the previous prompt had too.
    repeated: int


class Fingerprint(NamedTuple):
    """Of a prompt. Its head is all that precedes the messages: tools, schema and system text."""

    head: int
    head_characters: int
    has_history: bool
    # Digests of this prompt and of the longest earlier one that it begins with. 0: none.
    whole: int
    extends: int
    change: Change | None


# The record of a request that no model read.
UNREAD = Fingerprint(0, 0, False, 0, 0, None)


class _Piece(NamedTuple):
    section: Section
    text: str
    source: str = ""
    spans: tuple[Span, ...] = ()
    # Characters that an attachment stands for.
    weight: int = 0


class Fingerprinter:
    def __init__(self) -> None:
        self._digests: set[int] = set()
        self._latest: dict[tuple[str | None, str], tuple[list[_Piece], Fingerprint]] = {}

    def take(self, request: Request) -> tuple[Fingerprint, int]:
        """The prompt's fingerprint and its size in characters. It becomes the latest of its chat."""
        pieces = _head(request)
        head = functools.reduce(_followed_by, pieces, 1)
        head_characters = _size(pieces)
        whole, extends = head, 0
        for message in request.messages:
            section: Section = "question" if message is request.messages[-1] else "history"
            for part in message.parts:
                pieces.append(piece := _piece(part, section))
                whole = _followed_by(whole, piece)
            if whole in self._digests:
                extends = whole

        thread = request.chat, request.purpose
        earlier_pieces, earlier = self._latest.pop(thread, ([], None))
        change = None if earlier is None else _first_change(earlier_pieces, pieces)
        has_history = len(request.messages) > 1
        if request.purpose == "row":
            # Rows of one run differ in one place, so they share one record.
            prompt = Fingerprint(head, head_characters, has_history, 0, extends, change)
            if earlier and earlier[:-1] == prompt[:-1] and _section(earlier.change) == _section(change):
                prompt = earlier
        else:
            prompt = Fingerprint(head, head_characters, has_history, whole, extends, change)
            self._digests.add(whole)
        self._latest[thread] = pieces, prompt
        if len(self._latest) > _CHATS_KEPT:
            del self._latest[next(iter(self._latest))]
        return prompt, _size(pieces)


_long_digests: dict[int, int] = {}


def _digest(content: str | bytes) -> int:
    """The same in every process. `hash` is not, but its object keeps it, so it finds a repeat at once."""
    is_long = len(content) > _LONG_ENOUGH_TO_REMEMBER
    if is_long and (known := _long_digests.get(hash(content))):
        return known
    data = content.encode(errors="replace") if isinstance(content, str) else content
    digest = int.from_bytes(hashlib.sha256(data).digest()[:7])
    if is_long:
        if len(_long_digests) >= _DIGESTS_KEPT:
            _long_digests.clear()
        _long_digests[hash(content)] = digest
    return digest


def _followed_by(digest: int, piece: _Piece) -> int:
    return (digest * 1_000_003 + _digest(piece.text)) % (2**61 - 1)


def _size(pieces: list[_Piece]) -> int:
    return sum([piece.weight + len(piece.text) for piece in pieces])


def _section(change: Change | None) -> Section | None:
    return change.section if change else None


def _head(request: Request) -> list[_Piece]:
    pieces = [
        _Piece("tools", f"{tool.name}: {tool.description} {tool.parameters}", tool.name)
        for tool in request.tools
    ]
    if request.schema:
        pieces.append(_Piece("schema", str(request.schema.schema), request.schema.name))
    if request.system:
        pieces.append(_Piece("system", request.system.text, "", request.system.spans))
    return pieces


def _piece(part: Part, section: Section) -> _Piece:
    if isinstance(part, Text):
        return _Piece(section, part.text, "", part.spans)
    if isinstance(part, Reasoning):
        return _Piece(section, part.text)
    if isinstance(part, ToolCall):
        return _Piece(section, f"{part.name}({part.arguments})", part.name)
    if isinstance(part, Search | Citation):
        return _Piece(section, repr(part))
    if isinstance(part, Attachment):
        return _Piece(section, _stand_in(part), part.name, (), _CHARACTERS_PER_ATTACHMENT)
    text = "".join([part.text, *map(_stand_in, part.attachments)])
    return _Piece(section, text, part.name, (), _CHARACTERS_PER_ATTACHMENT * len(part.attachments))


def _stand_in(attachment: Attachment) -> str:
    return f"[{attachment.media_type}, {len(attachment.data):,} bytes, {_digest(attachment.data):x}]"


def _first_change(earlier: list[_Piece], pieces: list[_Piece]) -> Change | None:
    for index, (old, new) in enumerate(zip(earlier, pieces, strict=False)):
        if old.text != new.text:
            return _change(earlier[index:], pieces[index:], _size(pieces[:index]))
    return None


def _change(earlier: list[_Piece], pieces: list[_Piece], start: int) -> Change | None:
    old, new = earlier[0], pieces[0]
    if new.section == "question" and len(pieces) == 1 and len(new.text) < _LEAST_REPEATED_CHARACTERS:
        return None
    known = {piece.text for piece in earlier}
    repeated = min(_size(earlier), _size([piece for piece in pieces if piece.text in known]))
    old_rank, new_rank = _RANKS[old.section], _RANKS[new.section]
    if old_rank < new_rank or new.text in known:
        return Change(old.section, old.source, _excerpt(old.text, 0), "", start, repeated)
    if new_rank < old_rank or old.text in {piece.text for piece in pieces}:
        return Change(new.section, new.source, "", _excerpt(new.text, 0), start, repeated)

    leading = _common_start(old.text, new.text)
    repeated = min(_size(earlier), repeated + _shared_characters(old.text, new.text, leading))
    if new.section == "question" and repeated < _LEAST_REPEATED_CHARACTERS:
        return None
    source = _source_at(new, leading) or _source_at(old, leading)
    before, after = _excerpt(old.text, leading), _excerpt(new.text, leading)
    return Change(new.section, source, before, after, start, repeated)


def _common_start(first: str, second: str) -> int:
    """By halving, so that the comparing is done in C."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first.startswith(second[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low


def _shared_characters(old: str, new: str, leading: int) -> int:
    """The common start and end, and the unchanged lines between them."""
    old, new = old[leading:], new[leading:]
    trailing = _common_start(old[::-1], new[::-1])
    lines = set(old[: len(old) - trailing].splitlines(keepends=True))
    between = new[: len(new) - trailing].splitlines(keepends=True)
    return leading + trailing + sum([len(line) for line in between if line in lines])


def _source_at(piece: _Piece, offset: int) -> str:
    return next((span.source for span in piece.spans if span.start <= offset < span.end), piece.source)


def _excerpt(text: str, offset: int) -> str:
    start, end = max(0, offset - _CONTEXT_CHARACTERS), offset + _EXCERPT_CHARACTERS
    # Part of a key would no longer be recognised once it was cut.
    if mask(around := text[max(0, start - _LONGEST_KEY) : end + _LONGEST_KEY]) != around:
        return MASK
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
