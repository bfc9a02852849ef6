"""What a value becomes in a prompt, and the pieces that such texts share."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from nbprovider.errors import InputError
from nbprovider.messages import Attachment
from nbprovider.redaction import MASK, mask

# In characters. Past this a frame, array, container or repr is shortened; a string or a file never is.
SHORTENED_PAST = 50_000
# In bytes or characters. Past this anything is refused.
SIZE_LIMIT = 32_000_000
_MOST_CELLS = 1_000_000
MASKED_NOTE = f"a key in it was sent as {MASK}"

_remarks: ContextVar[dict[str, None] | None] = ContextVar("remarks", default=None)


@dataclass(frozen=True, slots=True)
class Described:
    """`text` and `attachments` are for the model, `note` is for the user."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    note: str = ""
    shortened: bool = False
    # Any other way in which the model gets something else than was given. The note ends with these.
    remarks: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.text) + sum(len(attachment.data) for attachment in self.attachments)


def remark(text: str) -> None:
    """Tell the user this about the value that is being described, from any depth inside it."""
    if (remarks := _remarks.get()) is not None:
        remarks[text] = None


def hide_keys(text: str) -> str:
    if (masked := mask(text)) != text:
        remark(MASKED_NOTE)
    return masked


def with_remarks(make: Callable[..., Described], *arguments: Any) -> Described:
    """What `make` gives, with keys masked and with what was remarked on the way."""
    remarks: dict[str, None] = {}
    token = _remarks.set(remarks)
    try:
        described = make(*arguments)
        text, note = hide_keys(described.text), hide_keys(described.note)
    finally:
        _remarks.reset(token)
    if not remarks:
        return described
    return replace(
        described, text=text, note=mask("; ".join([note.removesuffix("."), *remarks])), remarks=tuple(remarks)
    )


def check_size(name: str, size: int, unit: str) -> None:
    if size > SIZE_LIMIT:
        raise InputError(
            f"{name} has {count(size, unit)} or more, and the limit is {SIZE_LIMIT:,}.",
            "Send a part of it, or ask about each piece in turn with --each.",
        )


def check_cells(name: str, cells: int) -> None:
    if cells > _MOST_CELLS:
        raise InputError(
            f"{name} has {cells:,} values, and --whole takes up to {_MOST_CELLS:,}.",
            "Leave out --whole for a summary, or ask about each row in turn with --each.",
        )


@contextlib.contextmanager
def needs_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(
            f"Reading {name} needs the `documents` extra.",
            'Run `pip install ".[documents]"` in the nbprovider checkout, with the Python of this kernel.',
        ) from None


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` without the import: a library that is not loaded has no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(issubclass(type(value), getattr(loaded, name, ())) for name in classes)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def kilobytes(size: int) -> str:
    return f"{max(1, round(size / 1000)):,} kB"


def cut(text: str, limit: int) -> str:
    """Keeps both ends. Masking comes first, since half a key would no longer be recognised."""
    text = hide_keys(text)
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail]}[… {count(len(text) - limit, 'character')} cut …]{text[-tail:]}"


def block(tag: str, name: str, body: str) -> str:
    """Shows the model where a text of several lines ends, even in the middle of a sentence."""
    return f'<{tag} name="{name}">\n{body.rstrip(chr(10))}\n</{tag}>'
