"""Guessing a prompt's size without a tokenizer."""

import math
import re
import string

from nbprovider.messages import Attachment, Citation, Part, Reasoning, Text, ToolCall, ToolResult
from nbprovider.request import Request
from nbprovider.wire.encoding import dump

_PROSE = (string.ascii_letters + " ").encode()
_NOT_ASCII = bytes(range(128, 256))
_TOKENS_PER_MESSAGE = 5
TOKENS_PER_IMAGE = 1600
TOKENS_PER_PAGE = 3000
_BYTES_PER_PAGE = 50_000
# Sound takes some 30 tokens a second and video some 300, at usual bit rates.
_RECORDED_BYTES_PER_TOKEN = 300


def estimate_text(text: str) -> int:
    """Prose runs at four characters a token; digits, punctuation and other scripts are much denser."""
    data = text.encode(errors="replace")
    dense = data.translate(None, _PROSE)
    symbols = len(dense.translate(None, _NOT_ASCII))
    return math.ceil((len(data) - len(dense)) / 4.2 + symbols * 0.7 + (len(dense) - symbols) / 3)


def estimate_attachment(attachment: Attachment) -> int:
    if attachment.is_image:
        return TOKENS_PER_IMAGE
    if attachment.is_recording:
        return 1 + len(attachment.data) // _RECORDED_BYTES_PER_TOKEN
    pages = len(re.findall(rb"/Type\s*/Page\b", attachment.data))
    return TOKENS_PER_PAGE * (pages or 1 + len(attachment.data) // _BYTES_PER_PAGE)


def estimate_input(request: Request) -> int:
    texts, attachments = contents(request)
    overhead = _TOKENS_PER_MESSAGE * len(request.messages)
    return estimate_text("".join(texts)) + sum(map(estimate_attachment, attachments)) + overhead


def contents(request: Request) -> tuple[list[str], list[Attachment]]:
    """All that the model will read."""
    texts = [request.system.text] if request.system else []
    texts += [dump(item) for item in (*request.tools, *filter(None, [request.schema]))]
    texts += [_text_of(part) for message in request.messages for part in message.parts]
    return texts, [attachment for message in request.messages for attachment in message.attachments]


def _text_of(part: Part) -> str:
    if isinstance(part, ToolCall):
        return part.name + dump(part.arguments)
    if isinstance(part, Text | Reasoning):
        return part.text
    if isinstance(part, ToolResult):
        return part.text
    return part.url + part.title if isinstance(part, Citation) else ""
