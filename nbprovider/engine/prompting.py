"""From a prompt and its options to a `Run`, on the caller's thread, where the user's objects live."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from nbprovider.engine.attachments import with_fit_attachments
from nbprovider.engine.options import OPTIONS, Options, check_options
from nbprovider.engine.run import Run, replay_store
from nbprovider.errors import InputError
from nbprovider.messages import PYTHON_TOOL, Attachment, Message, Part, Text
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.providers.choice import choose
from nbprovider.request import Request

if TYPE_CHECKING:
    from nbprovider.context.described import Described
    from nbprovider.tools.python import PythonTool
    from nbprovider.tools.scratch import Scratch
    from nbprovider.tools.toolbox import Toolbox

Prompt = str | Message | Sequence[Message]
MAX_PROMPT_CHARACTERS = 64 * 2**20
# The options that a request takes as they are.
_PASSED_ON = OPTIONS.keys() & {field.name for field in fields(Request)} - {"system", "tools", "params"}


def new_run(
    prompt: Prompt,
    options: Options,
    *,
    context: "Sequence[Described]" = (),
    instruction: str = "",
    python: "PythonTool | None" = None,
) -> Run:
    """`context` goes before the prompt and `instruction` after it. `@names` are looked up in `let`.

    `python` is given where the model's code runs on other names than those of `let`.
    """
    check_options(options)
    choice = choose(options.get("model"), options.get("fallback"))
    values, system = options.get("let"), options.get("system")
    inserts = values and any(isinstance(text, str) and "@" in text for text in (prompt, system))
    python = python or python_tool(options)
    if inserts or python or options.get("attach") or options.get("tools"):
        remember_known_keys(choice.config)
    if python:
        context = (python.introduction, *context)

    notes: list[str] = []
    parts: list[Part] = []
    if isinstance(system, str):
        system = _filled(system, options, parts, notes)
    for item in (*context, *_attached(options.get("attach"))):
        parts += item.attachments or ()
        parts += [Text(item.text)] if item.text else ()
        notes += [item.note] if item.note else ()

    if isinstance(prompt, str):
        text = _filled(prompt, options, parts, notes)
        earlier, last = [], Message.user(*dict.fromkeys(parts), text)
    else:
        messages, changes = with_fit_attachments(_messages(prompt))
        notes += changes
        *earlier, last = messages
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
    toolbox = _toolbox(options.get("tools"), python)
    given: Mapping[str, Any] = options
    request = Request(
        (*earlier, last),
        system if system and system.text.strip() else None,
        schema=output.schema if output else None,
        web=toolbox is not None and toolbox.web,
        params=dict(options.get("params") or ()),
        **{name: given[name] for name in _PASSED_ON & given.keys() if given[name] is not None},
    )
    return Run(
        request,
        choice,
        options,
        toolbox=toolbox,
        python=python,
        output=output,
        notes=tuple(dict.fromkeys(notes)),
        store=replay_store(choice),
    )


def _filled(body: str, options: Options, parts: list[Part], notes: list[str]) -> Text:
    """The text with its references inserted. No wire takes a system attachment, so all go to `parts`."""
    if (values := options.get("let")) is None or "@" not in body:
        return Text(body)
    from nbprovider.context.template import Template

    filled = Template(body).fill(values, whole=bool(options.get("whole")))
    parts += filled.attachments
    notes += filled.notes
    return filled.text


def _attached(given: Any) -> "list[Described]":
    if not given:
        return []
    from nbprovider.context.files import attach

    items = [given] if isinstance(given, str | os.PathLike | Attachment) else given
    return [attach(item) for item in items]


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


def names_python(tools: Any) -> bool:
    if isinstance(tools, list | tuple):
        return any(map(names_python, tools))
    return isinstance(tools, str) and tools == PYTHON_TOOL


def python_tool(
    options: Options, earlier: "Scratch | None" = None, *, inherited: bool = False
) -> "PythonTool | None":
    """If the options name it, or it is inherited and someone can approve its code."""
    if not (names_python(options.get("tools")) or (inherited and options.get("approve"))):
        return None
    if not options.get("approve"):
        raise InputError(
            "The `python` tool runs the model's code on this machine, so it needs `approve`.",
            'Pass a function that reads `call.arguments["code"]` and returns True or False.',
        )
    from nbprovider.tools.python import PythonTool

    return PythonTool(options.get("let") or {}, earlier)


def _toolbox(tools: Any, python: "PythonTool | None") -> "Toolbox | None":
    if python is None and (tools is None or (isinstance(tools, list | tuple) and not tools)):
        return None
    from nbprovider.tools.toolbox import Toolbox

    return Toolbox([() if tools is None else tools, python or ()])
