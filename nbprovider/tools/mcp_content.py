"""The content of an MCP result, as text and attachments."""

import base64
import contextlib
import json

from mcp import types

from nbprovider.context.files import describe_media
from nbprovider.errors import InputError
from nbprovider.messages import Attachment
from nbprovider.tools.results import Outcome


def to_outcome(result: types.CallToolResult, tool: str) -> Outcome:
    texts: list[str] = []
    attachments: list[Attachment] = []
    left_out: list[str] = []
    for block in result.content:
        content = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(content, types.TextContent | types.TextResourceContents):
            texts.append(content.text)
        elif isinstance(content, types.ResourceLink):
            texts.append(f"[link: {content.name}, {content.uri}]")
        else:
            encoded = content.blob if isinstance(content, types.BlobResourceContents) else content.data
            described = None
            with contextlib.suppress(InputError, ValueError):
                described = describe_media(base64.b64decode(encoded), f"{tool}_{len(attachments) + 1}")
            if described is None:
                left_out.append(content.mime_type or "binary data")
                texts.append(f"[left out, since it cannot be attached: {left_out[-1]}]")
            else:
                texts.append(described.text)
                attachments += described.attachments
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    note = f"{tool} gave {', '.join(left_out)}, which cannot be attached." if left_out else ""
    return Outcome("\n".join(texts), tuple(attachments), result.is_error, note)
