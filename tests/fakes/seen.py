"""A request as the fake understood it, and the way to refuse one."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

CHARACTERS_PER_TOKEN = 4
ATTACHMENT_TOKENS = 256


class Refusal(Exception):
    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.message, self.status, self.code = message, status, code


def require(condition, message, status=400, code=None):
    if not condition:
        raise Refusal(message, status, code)


def count_tokens(text):
    return -(-len(text) // CHARACTERS_PER_TOKEN)


def digest(*values):
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


@dataclass
class Block:
    """One unit of the prompt, in the order that the model reads it."""

    role: str  # tools, system, user, assistant or tool
    kind: str  # definition, text, attachment, thinking, call or result
    content: Any  # never holds a cache marker
    tokens: int
    marker: str | None = None  # the TTL of a cache marker that ends here
    message: int = -1  # the index of its message in the request


@dataclass
class Seen:
    method: str
    path: str  # as sent, without the query
    query: dict
    headers: dict = field(repr=False)
    body: bytes = field(repr=False)
    json: Any = None
    wire: str | None = None
    model: str | None = None
    stream: bool = False
    limit: int | None = None  # of output tokens
    has_schema: bool = False  # whether a local server would answer under a grammar
    tool_names: list = field(default_factory=list)
    may_search: bool = False
    max_searches: int | None = None
    attachments: list = field(default_factory=list, repr=False)
    blocks: list = field(default_factory=list, repr=False)
    usage: dict | None = None  # input (including the cache), output, cached, written
    truncated: bool = False  # whether Ollama silently cut the prompt
    reply_id: str | None = None
    refusal: str | None = None  # why the fake itself said no, a bad key included

    @property
    def system(self):
        return "\n\n".join(b.content for b in self.blocks if (b.role, b.kind) == ("system", "text"))

    @property
    def turns(self):
        texts = {}
        for block in self.blocks:
            if block.kind == "text" and block.role in ("user", "assistant"):
                texts.setdefault((block.message, block.role), []).append(block.content)
        return [(role, "".join(parts)) for (_, role), parts in texts.items()]

    @property
    def prompt(self):
        return next((text for role, text in reversed(self.turns) if role == "user"), "")

    @property
    def tool_results(self):
        return [block.content["text"] for block in self.blocks if block.kind == "result"]

    @property
    def input_tokens(self):
        return sum(block.tokens for block in self.blocks)

    def add_text(self, role, text, message=-1):
        self.blocks.append(Block(role, "text", text, count_tokens(text), message=message))

    def add_tool(self, name, definition):
        self.tool_names.append(name)
        self.blocks.append(Block("tools", "definition", definition, count_tokens(json.dumps(definition))))

    def add_thinking(self, text, signature, message):
        content = {"text": text, "signature": signature}
        self.blocks.append(Block("assistant", "thinking", content, count_tokens(text), message=message))

    def add_call(self, call_id, name, arguments, message):
        content = {"id": call_id, "name": name, "arguments": arguments}
        tokens = count_tokens(name + (arguments if isinstance(arguments, str) else json.dumps(arguments)))
        self.blocks.append(Block("assistant", "call", content, tokens, message=message))

    def add_result(self, call_id, text, message):
        content = {"id": call_id, "text": text}
        self.blocks.append(Block("tool", "result", content, count_tokens(text), message=message))

    def add_attachment(self, role, media_type, encoded, message):
        try:
            data = base64.b64decode(encoded, validate=True)
        except ValueError:
            raise Refusal("An attachment is not valid base64.") from None
        require(data, "An attachment is empty.")
        self.attachments.append((media_type, data))
        content = {"media_type": media_type, "digest": digest(encoded), "size": len(data)}
        self.blocks.append(Block(role, "attachment", content, ATTACHMENT_TOKENS, message=message))

    def add_data_url(self, role, url, message):
        head, separator, encoded = url.partition(";base64,")
        require(separator and head.startswith("data:"), "Expected a base64-encoded data URL.")
        self.add_attachment(role, head.removeprefix("data:"), encoded, message)

    def mark(self, ttl):
        require(self.blocks, "A cache marker has nothing before it.")
        self.blocks[-1].marker = ttl
