"""Every option of a request, declared once: for Python, the `%%llm` line, completion, help and the manual.

An option that has the name of a field of `Request` is passed on to it.
"""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypedDict

from nbprovider.errors import InputError
from nbprovider.messages import Attachment, Text, ToolCall
from nbprovider.request import CACHE_POLICIES, EFFORTS, CachePolicy
from nbprovider.spelling import suggest

DEFAULT_MAX_ROUNDS = 25
# Setting these would change who answers, or how the answer is read, behind the user's back.
_RESERVED_PARAMS = ("model", "models", "stream", "messages", "input", "contents")


class Kind(NamedTuple):
    """The values that an option takes."""

    expected: str
    accepts: Callable[[Any], bool]
    choices: tuple[str, ...] = ()


def _one_of(choices: tuple[str, ...]) -> Kind:
    return Kind(f"one of {', '.join(choices)}", lambda value: value in choices, choices)


def _are_params(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    if reserved := [key for key in _RESERVED_PARAMS if key in value]:
        raise InputError(f"`params` must be without `{reserved[0]}`, which nbprovider sets itself.")
    try:
        json.dumps(dict(value), allow_nan=False, sort_keys=True)
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, kind) for item in value)


ANYTHING = Kind("anything", lambda value: True)
TEXT = Kind("a string", lambda value: isinstance(value, str | Text))
SWITCH = Kind("True or False", lambda value: isinstance(value, bool))
COUNT = Kind("a whole number, 1 or more", lambda value: type(value) is int and value >= 1)
NUMBER = Kind("a number, 0 or more", lambda value: isinstance(value, int | float) and 0 <= value < math.inf)
DOLLARS = Kind("US dollars, 0 or more", lambda value: isinstance(value, int | float) and value >= 0)
VARIABLES = Kind("a dict", lambda value: isinstance(value, Mapping))
PARAMS = Kind("a dict of plain JSON values", _are_params)
MODELS = Kind("a list of models", lambda value: _is_list_of(value, str | None))
COLUMNS = Kind(
    "a column's name, or a list of them", lambda value: isinstance(value, str) or _is_list_of(value, str)
)
APPROVER = Kind("a function that takes a tool call and returns True or False", callable)


class Option(NamedTuple):
    # As on the magic line: `-s --system TEXT`. With `...` it can be repeated. Blank: it has no flag.
    usage: str = ""
    help: str = ""
    kind: Kind = ANYTHING


class Options(TypedDict, total=False):
    model: Annotated[str | None, Option()]
    system: Annotated[
        str | Text | None,
        Option("-s --system TEXT", "System prompt. Later turns of the chat inherit it.", TEXT),
    ]
    type: Annotated[
        Any, Option("-t --type EXPR", "Anything pydantic can validate, or a dict holding a JSON Schema.")
    ]
    fast: Annotated[bool | None, Option("--fast", "Use the provider's faster, dearer tier.", SWITCH)]
    tier: Annotated[
        str | None, Option("--tier TIER", "`flex`: the provider's slower, cheaper tier.", _one_of(("flex",)))
    ]
    effort: Annotated[
        str | None, Option("--effort E", "How hard to reason, from `none` to `max`.", _one_of(EFFORTS))
    ]
    max_tokens: Annotated[
        int | None, Option("--max-tokens N", "Limit the output, reasoning included.", COUNT)
    ]
    temperature: Annotated[float | None, Option("--temperature T", "Sampling temperature.", NUMBER)]
    params: Annotated[
        Mapping[str, Any] | None, Option("--param KEY=JSON ...", "Any other field of the request.", PARAMS)
    ]
    let: Annotated[
        Mapping[str, object] | None, Option("--let NAME=EXPR ...", "Give the body an `@NAME`.", VARIABLES)
    ]
    attach: Annotated[
        Sequence[str | os.PathLike[str] | Attachment] | str | os.PathLike[str] | None,
        Option("--attach PATH ...", "A text, an image or a document; or a folder or glob of them."),
    ]
    whole: Annotated[
        bool | None, Option("--whole", "Send referenced frames and containers whole, not summarised.", SWITCH)
    ]
    tools: Annotated[
        Any,
        Option("--tool NAME ...", "A function, a list of them, an MCP server, `python`, `files` or `web`."),
    ]
    approve: Annotated[
        Callable[[ToolCall], Any] | None, Option("--approve", "Ask before each tool call.", APPROVER)
    ]
    max_rounds: Annotated[
        int | None,
        Option("--max-rounds N", f"The most rounds of tool calls; {DEFAULT_MAX_ROUNDS} by default.", COUNT),
    ]
    cache: Annotated[
        CachePolicy | None,
        Option("--cache POLICY", f"Prompt caching: {', '.join(CACHE_POLICIES)}.", _one_of(CACHE_POLICIES)),
    ]
    fallback: Annotated[
        bool | None, Option("--fallback", "Let a named model fall back along the chain.", SWITCH)
    ]
    fresh: Annotated[bool | None, Option("--fresh", "Ask the model even if an answer is stored.", SWITCH)]


class BulkOptions(Options, total=False):
    sample: Annotated[
        int | None, Option("--sample N", "With `--each`: run N rows and project the whole cost.", COUNT)
    ]
    concurrency: Annotated[
        int | None, Option("--concurrency N", "With `--each`: the most requests at once.", COUNT)
    ]
    truth: Annotated[
        str | Sequence[str] | None,
        Option("--truth COLUMN ...", "With `--each`: score against this column, which is not sent.", COLUMNS),
    ]
    repeat: Annotated[
        int | None, Option("--repeat N", "With `--each`: N answers per row, and keep the commonest.", COUNT)
    ]
    # One column for each. In a cell, `--vs`.
    models: Annotated[Sequence[str | None] | None, Option(kind=MODELS)]
    batch: Annotated[
        bool | None, Option("--batch", "With `--each`: use the provider's slow, cheap batch API.", SWITCH)
    ]
    # With no budget, a job estimated above this is refused, and one that reaches it stops.
    max_estimate: Annotated[float | None, Option(kind=DOLLARS)]
    reasons: Annotated[bool | None, Option(kind=SWITCH)]
    # False: `map` shows neither its progress nor its summary.
    progress: Annotated[bool | None, Option(kind=SWITCH)]


def declared(holder: type) -> dict[str, Option]:
    """The options among a class's annotations, by name."""
    hints = holder.__annotations__.items()
    return {name: hint.__metadata__[0] for name, hint in hints if hasattr(hint, "__metadata__")}


OPTIONS, BULK_OPTIONS = declared(Options), declared(BulkOptions)


def check_options(options: Mapping[str, Any], known: Mapping[str, Option] = OPTIONS) -> None:
    for name, value in options.items():
        if name not in known:
            remedy = "It is an option of `map`." if name in BULK_OPTIONS else suggest(name, known)
            raise InputError(f"Unknown option `{name}`.", remedy)
        if value is not None and not known[name].kind.accepts(value):
            raise InputError(f"`{name}` must be {known[name].kind.expected}.")


def refuse_unnamed(called: str, unnamed: Sequence[object], example: str) -> None:
    if unnamed:
        raise InputError(f"`{called}` takes its options by name.", f"Write {example}.")
