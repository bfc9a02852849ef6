"""Which path speaks which wire, and the judging of a request on it."""

import json
import re
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from tests.fakes import shapes
from tests.fakes.rules.common import check_window
from tests.fakes.seen import Refusal, require

PATHS = {
    "responses": r"/responses$",
    "chat_completions": r"/chat/completions$",
    "anthropic_messages": r"/messages$",
    "bedrock_converse": r"/model/[^/]+/converse(-stream)?$",
    "ollama_chat": r"(?<!/v1)/api/chat$",
    "gemini_content": r"(?<!/openai)/models/[^/]+:(streamG|g)enerateContent$",
}


@dataclass(frozen=True)
class Protocol:
    wire: ModuleType
    rules: ModuleType


PROTOCOLS = {
    name: Protocol(import_module(f"tests.fakes.wires.{name}"), import_module(f"tests.fakes.rules.{name}"))
    for name in PATHS
}


def wire_of(seen):
    matches = (name for name, pattern in PATHS.items() if re.search(pattern, seen.path))
    return next(matches, None) if seen.method == "POST" else None


def _refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


def parse(seen):
    try:
        seen.json = json.loads(seen.body.decode(), parse_constant=_refuse_constant)
    except ValueError as error:
        raise Refusal(f"The request body is not valid JSON: {error}") from None


def judge(server, seen):
    """Fill in `seen`, and raise a Refusal if the service would not take it."""
    host, protocol = server.host, PROTOCOLS[seen.wire]
    parse(seen)
    try:
        try:
            protocol.wire.read(seen, host)
        finally:
            # Where both object, the SDK's types give the better reason.
            if server.validate and seen.wire in shapes.SOURCES:
                shapes.validate(seen.wire, protocol.rules.for_sdk(seen, host), host)
        require(seen.model, "model is required")
        protocol.rules.check(server, seen)
        check_window(server, seen)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise Refusal(f"Malformed request: {error!r}") from error
