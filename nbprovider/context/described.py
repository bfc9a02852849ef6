"""What a value becomes in a prompt, and the pieces that such texts share."""

import sys
from dataclasses import dataclass

from nbprovider.messages import Attachment
from nbprovider.redaction import mask

# In characters. Past this a frame, array, container or repr is shortened; a string never is.
WHOLE_LIMIT = 50_000


@dataclass(frozen=True, slots=True)
class Described:
    """`text` and `attachments` are for the model, `note` is for the user."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    note: str = ""
    shortened: bool = False


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` without the import: a library that is not loaded has no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(issubclass(type(value), getattr(loaded, name, ())) for name in classes)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def cut(text: str, limit: int) -> str:
    """Keeps both ends. Masking comes first, since half a key would no longer be recognised."""
    text = mask(text)
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail]}[… {count(len(text) - limit, 'character')} cut …]{text[-tail:]}"


def block(tag: str, name: str, body: str) -> str:
    """Shows the model where a text of several lines ends, even in the middle of a sentence."""
    return f'<{tag} name="{name}">\n{body.rstrip(chr(10))}\n</{tag}>'
