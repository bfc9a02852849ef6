"""What a value becomes in a prompt, and the pieces that such texts share."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from nbprovider.messages import Attachment
from nbprovider.redaction import MASK, mask

# In characters. Past this a frame, array, container or repr is shortened; a string never is.
WHOLE_LIMIT = 50_000
MASKED_NOTE = f"a key in it was sent as {MASK}"

# Keys are masked piece by piece, before anything is cut or quoted, and this records that one was.
_key_was_hidden = ContextVar("key_was_hidden", default=False)


@dataclass(frozen=True, slots=True)
class Described:
    """`text` and `attachments` are for the model, `note` is for the user."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    note: str = ""
    shortened: bool = False
    masked: bool = False


def hide_keys(text: str) -> str:
    if (masked := mask(text)) != text:
        _key_was_hidden.set(True)
    return masked


def without_keys(make: Callable[..., Described], *arguments: Any) -> Described:
    """What `make` gives, masked, with a note if that changed anything."""
    _key_was_hidden.set(False)
    described = make(*arguments)
    text, note = hide_keys(described.text), hide_keys(described.note)
    if not _key_was_hidden.get():
        return described
    return replace(described, text=text, note=f"{note}; {MASKED_NOTE}", masked=True)


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` without the import: a library that is not loaded has no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(issubclass(type(value), getattr(loaded, name, ())) for name in classes)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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
