"""A prompt and its options, made ready on the caller's thread, where the user's objects live."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from nbprovider.engine.options import Options, check_options
from nbprovider.engine.routing import Routing
from nbprovider.errors import InputError
from nbprovider.messages import Attachment, Message, Part, Text
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.providers.loading import load_config
from nbprovider.request import Request

if TYPE_CHECKING:
    from nbprovider.context.described import Described
    from nbprovider.tools.toolbox import Toolbox
    from nbprovider.typed.output import OutputType

Prompt = str | Message | Sequence[Message]
MAX_PROMPT_CHARACTERS = 64 * 2**20


@dataclass(slots=True)
class Question:
    # The new messages only, and no tools yet: MCP servers are asked for theirs later.
    request: Request
    options: Options
    toolbox: "Toolbox | None" = None
    output: "OutputType | None" = None
    # What was inserted, attached or cut, for the user.
    notes: tuple[str, ...] = ()

    def routing(self) -> Routing:
        return Routing(
            self.options.get("model"), self.options.get("fallback"), self.options.get("fresh", False)
        )

    async def request_after(self, history: Sequence[Message]) -> Request:
        if not history and not self.toolbox:
            return self.request
        tools = await self.toolbox.specs() if self.toolbox else ()
        return replace(self.request, messages=(*history, *self.request.messages), tools=tools)


def make_question(
    prompt: Prompt, options: Options, *, context: "Sequence[Described]" = (), instruction: str = ""
) -> Question:
    """`context` goes before the prompt and `instruction` after it. `@names` are looked up in `let`."""
    check_options(options)
    notes: list[str] = []
    parts: list[Part] = []
    values = options.get("let")
    system = options.get("system")
    if isinstance(system, str):
        system = _filled(system, values, parts, notes)
    for item in (*context, *_attached(options.get("attach"))):
        parts += item.attachments or ()
        parts += [Text(item.text)] if item.text else ()
        notes += [item.note] if item.note else ()

    if isinstance(prompt, str):
        text = _filled(prompt, values, parts, notes)
        earlier, last = [], Message.user(*dict.fromkeys(parts), text)
    else:
        *earlier, last = _messages(prompt)
        last = replace(last, parts=(*parts, *last.parts))
    if all(isinstance(part, Text) and not part.text.strip() for part in last.parts):
        raise InputError("The prompt is empty.", "Write the question below the `%%llm` line.")
    if (size := len(last.text)) > MAX_PROMPT_CHARACTERS:
        raise InputError(f"The prompt has {size:,} characters, far more than any model reads.", "Send less.")

    output = None
    if options.get("type") is not None:
        from nbprovider.typed.output import output_type

        output = output_type(options["type"])
        instruction = output.instruction
    if instruction:
        last = replace(last, parts=(*last.parts, Text(instruction)))
    request = Request(
        (*earlier, last),
        system if system and system.text.strip() else None,
        schema=output.schema if output else None,
        max_tokens=options.get("max_tokens"),
        temperature=options.get("temperature"),
        effort=options.get("effort"),
        fast=options.get("fast"),
        params=dict(options.get("params") or ()),
        cache=options.get("cache"),
    )
    return Question(request, options, _toolbox(options.get("tools")), output, tuple(dict.fromkeys(notes)))


def _filled(body: str, values: Mapping[str, object] | None, parts: list[Part], notes: list[str]) -> Text:
    """The text with its references inserted. No wire takes a system attachment, so all go to `parts`."""
    if values is None or "@" not in body:
        return Text(body)
    from nbprovider.context.template import Template

    template = Template(body)
    if any(name in values for name in template.names):
        remember_known_keys(load_config())
    filled = template.fill(values)
    parts += filled.attachments
    notes += filled.notes
    return filled.text


def _attached(given: Any) -> "list[Described]":
    if not given:
        return []
    from nbprovider.context.files import attach, describe_attachment

    remember_known_keys(load_config())
    items = [given] if isinstance(given, str | os.PathLike | Attachment) else given
    return [describe_attachment(item) if isinstance(item, Attachment) else attach(item) for item in items]


def _messages(prompt: Any) -> list[Message]:
    messages = list(prompt) if isinstance(prompt, list | tuple) else [prompt]
    if not messages or not all(isinstance(message, Message) for message in messages):
        raise InputError(
            "A prompt is a string, a Message or a list of Messages.",
            'Write Message.user("...") and Message.assistant("...") for the turns of a history.',
        )
    if messages[-1].role != "user":
        raise InputError("The last message must be the user's.")
    return messages


def _toolbox(tools: Any) -> "Toolbox | None":
    if tools is None or (isinstance(tools, list | tuple) and not tools):
        return None
    from nbprovider.tools.toolbox import Toolbox

    remember_known_keys(load_config())
    return Toolbox(tools)
