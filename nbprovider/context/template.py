"""A prompt's body with its `@name` references, scanned once and filled any number of times."""

from collections.abc import Mapping
from typing import NamedTuple

from nbprovider.context.described import Described
from nbprovider.context.scanner import scan
from nbprovider.context.values import describe
from nbprovider.messages import Attachment, Span, Text
from nbprovider.spelling import mistyped

_MOST_CHECKED_NAMES = 20
_MOST_LISTED_NAMES = 5


class Prompt(NamedTuple):
    text: Text
    attachments: tuple[Attachment, ...] = ()
    notes: tuple[str, ...] = ()


class Template:
    """`names` holds each referenced name once, in order; `braced` those written as `@{...}`."""

    def __init__(self, body: str) -> None:
        self.body = body
        self._references = scan(body)
        self.names = tuple(dict.fromkeys(found.name for found in self._references))
        self.braced = tuple(dict.fromkeys(found.name for found in self._references if found.braced))
        self._misses: tuple[str, ...] | None = None
        self._followed_by_code = {
            found.name for found in self._references if not found.braced and _is_code(body, found.end)
        }

    def fill(self, values: Mapping[str, object], *, whole: bool = False) -> Prompt:
        """Unknown names stay as typed, and what is inserted is never scanned."""
        known = {name: describe(values[name], name, whole=whole) for name in self.names if name in values}
        attachments: dict[Attachment, None] = {}
        notes = [*self._notes_on_unknown(values)]
        for name, described in known.items():
            for attachment in described.attachments:
                attachments[attachment] = None
            if note := described.note + "; --whole sends it all" * described.shortened:
                notes.append(f"@{note}" if note.startswith(name) else note)
            if name in self._followed_by_code:
                notes.append(f"@{name} went in as it is. What follows it is not evaluated: use --let.")
        return Prompt(self.text(known), tuple(attachments), tuple(dict.fromkeys(notes)))

    def _notes_on_unknown(self, values: Mapping[str, object]) -> tuple[str, ...]:
        """Looked for once, since every row of a job has the same names."""
        if self._misses is None:
            unknown = [name for name in self.names if name not in values][:_MOST_CHECKED_NAMES]
            names = [n for n in values if isinstance(n, str) and not n.startswith("_")] if unknown else []
            meant = {name: mistyped(name, names) for name in unknown}
            notes = [
                f"@{name} is no variable, so it went as typed. Did you mean @{meant[name]}?"
                for name in unknown
                if meant[name]
            ]
            if others := [f"@{name[:60]}" for name in unknown if not meant[name]]:
                listed = ", ".join(others[:_MOST_LISTED_NAMES]) + ", …" * (len(others) > _MOST_LISTED_NAMES)
                notes.append(f"Sent as typed, since no variable has the name: {listed}.")
            self._misses = tuple(notes)
        return self._misses

    def text(self, known: Mapping[str, Described]) -> Text:
        pieces: list[str] = []
        spans = []
        position = length = 0
        for start, end, name, _ in self._references:
            if described := known.get(name):
                pieces += self.body[position:start], described.text
                inserted_at = length + start - position
                position, length = end, inserted_at + len(described.text)
                spans.append(Span(inserted_at, length, f"@{name}"))
        pieces.append(self.body[position:])
        return Text("".join(pieces), tuple(spans))


def _is_code(body: str, position: int) -> bool:
    """Whether an attribute, subscript or call starts here, as in `@df.shape`."""
    following = body[position : position + 2]
    return following.startswith(("[", "(")) or (following.startswith(".") and following[1:].isidentifier())
