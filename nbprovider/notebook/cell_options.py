"""The options of `%%llm`, as one table that parsing, help, completion and the manual all read."""

import keyword
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbprovider.engine.formats import INSTRUCTIONS, format_named
from nbprovider.errors import InputError
from nbprovider.notebook.words import raw_words, unquoted
from nbprovider.request import CACHE_POLICIES, EFFORTS
from nbprovider.spelling import nearest, suggest

DEFAULT_CHAT = "main"


@dataclass(slots=True)
class CellOptions:
    """As typed: expressions and names are not yet looked up."""

    model: str | None = None
    system: str | None = None
    chat: str | None = None
    once: bool = False
    output: str | None = None
    type: str | None = None
    format: str | None = None
    fast: bool | None = None
    effort: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    param: list[tuple[str, Any]] = field(default_factory=list)
    let: list[tuple[str, str]] = field(default_factory=list)
    attach: list[str] = field(default_factory=list)
    cells: int | None = None
    raw: bool = False
    tool: list[str] = field(default_factory=list)
    approve: bool = False
    cache: str | None = None
    each: str | None = None
    sample: int | None = None
    concurrency: int | None = None
    vs: list[str] = field(default_factory=list)
    fallback: bool = False
    fresh: bool = False
    dry_run: bool = False
    # The option whose unquoted value stands just before the model, which may be the rest of that value.
    model_follows: str | None = field(default=None, compare=False)


class Option(NamedTuple):
    flag: str
    # What its value is called. Blank for a switch.
    value: str
    help: str
    short: str = ""
    # Raises a ValueError that says what was expected.
    read: Callable[[str], Any] = str
    choices: tuple[str, ...] = ()


def _count(text: str) -> int:
    digits = text.replace("_", "").replace(",", "")
    if not digits.isdecimal() or len(digits) > 12 or int(digits) < 1:
        raise ValueError("a whole number, 1 or more")
    return int(digits)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError("a number such as 0.2") from None


def _variable(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise ValueError("a variable's name; assign it to a column or key in the next cell")
    return text


def _binding(text: str) -> tuple[str, str]:
    name, _, expression = text.partition("=")
    if not name.strip().isidentifier() or not expression.strip():
        raise ValueError("NAME=EXPR, such as top=df.head()")
    return name.strip(), unquoted(expression.strip())


def _parameter(text: str) -> tuple[str, Any]:
    import json

    key, _, value = text.partition("=")
    bare = unquoted(value)
    try:
        return key, json.loads(bare if key else "")
    except (ValueError, RecursionError):
        if key and bare != value:
            return key, bare
    raise ValueError('KEY=JSON, such as top_p=0.9, user="ann" or stop=["END"]')


OPTIONS = (
    Option("--system", "TEXT", "System prompt. Later turns of the chat inherit it.", "-s"),
    Option("--chat", "NAME", f"A named conversation. The default is `{DEFAULT_CHAT}`.", "-c"),
    Option("--once", "", "No history is read or written."),
    Option("--output", "NAME", "Bind the answer: a `str`, or the typed value.", "-o", _variable),
    Option("--type", "EXPR", "Anything pydantic can validate, or a dict holding a JSON Schema.", "-t"),
    Option("--format", "F", f"One of {', '.join(INSTRUCTIONS)}.", "-f", format_named, tuple(INSTRUCTIONS)),
    Option("--fast", "", "Use the provider's faster, dearer tier."),
    Option("--no-fast", "", "Do not, whatever is saved."),
    Option("--effort", "E", "How hard to reason, from `none` to `max`.", choices=EFFORTS),
    Option("--max-tokens", "N", "Limit the output, reasoning included.", read=_count),
    Option("--temperature", "T", "Sampling temperature.", read=_number),
    Option("--param", "KEY=JSON", "Any other field of the request. Repeatable.", read=_parameter),
    Option("--let", "NAME=EXPR", "Give the body an `@NAME`. Repeatable.", read=_binding),
    Option("--attach", "PATH", "An image, a PDF or a text file. Repeatable."),
    Option("--cells", "N", "Send the last N code cells with their outputs.", read=_count),
    Option("--raw", "", "Leave `@names` as typed."),
    Option("--tool", "NAME", "A function, a list of them, an MCP server or `files`. Repeatable."),
    Option("--approve", "", "Ask before each tool call."),
    Option("--cache", "POLICY", f"Prompt caching: {', '.join(CACHE_POLICIES)}.", choices=CACHE_POLICIES),
    Option("--each", "EXPR", "Run once per row of a frame, or per item of a Series or list."),
    Option("--sample", "N", "With `--each`: run N rows and project the whole cost.", read=_count),
    Option("--concurrency", "N", "With `--each`: the most requests at once.", read=_count),
    Option("--vs", "MODEL", "Ask this model too, side by side. Repeatable."),
    Option("--fallback", "", "Let a named model fall back along the chain."),
    Option("--fresh", "", "Ask the model even if an answer is stored."),
    Option("--dry-run", "", "Show the request and its estimated cost, and send nothing."),
)
BY_FLAG = {flag: option for option in OPTIONS for flag in (option.flag, option.short) if flag}
_OPEN_ENDED = ("--system", "--tool", "--attach", "--chat", "--vs")
_CONFLICTS = (
    ("--once", "--chat"),
    ("--fast", "--no-fast"),
    ("--type", "--format"),
    ("--raw", "--let"),
    ("--each", "--chat"),
    ("--each", "--vs"),
    ("--each", "--raw"),
    ("--vs", "--fallback"),
)


def parse_cell_options(line: str) -> CellOptions:
    options = CellOptions()
    given: set[str] = set()
    words = iter(raw_words(line))
    open_ended = None
    for word in words:
        if word[0] not in "-–—−":
            if options.model is not None:
                raise InputError(
                    "The `%%llm` line takes one model, and options.",
                    'The prompt goes on the lines below. A value with spaces needs quotes: -s "Be brief".',
                )
            if open_ended == "--vs":
                raise InputError("--vs takes one model.", "Repeat --vs for each. The first model goes first.")
            options.model, options.model_follows = unquoted(word), open_ended
            continue
        flag, equals, attached = word.partition("=")
        option = _option(flag)
        name = option.flag.removeprefix("--").removeprefix("no-").replace("-", "_")
        value = (attached if equals else next(words, None)) if option.value else None
        if not option.value:
            if equals:
                raise InputError(f"{option.flag} takes no value.")
            setattr(options, name, not option.flag.startswith("--no-"))
        elif isinstance(values := getattr(options, name), list):
            values.append(_value(option, value))
        elif option.flag in given:
            raise InputError(f"{option.flag} is given twice.", "Keep one.")
        else:
            setattr(options, name, _value(option, value))
        given.add(option.flag)
        open_ended = (
            option.flag if option.flag in _OPEN_ENDED and value and value == unquoted(value) else None
        )

    for first, second in _CONFLICTS:
        if first in given and second in given:
            raise InputError(f"{first} and {second} cannot be used together.", "Leave out one of them.")
    for flag, needed in (("--sample", "--each"), ("--concurrency", "--each"), ("--approve", "--tool")):
        if flag in given and needed not in given:
            raise InputError(f"{flag} needs {needed}.")
    return options


def _option(flag: str) -> Option:
    if option := BY_FLAG.get(flag):
        return option
    if flag in ("-m", "--model"):
        raise InputError(f"There is no `{flag}`.", "The model is the first word, as in `%%llm anthropic`.")
    match = nearest("--" + flag.lstrip("-–—−"), BY_FLAG)
    remedy = f"Did you mean `{match}`?" if match else "`%llm help` lists the options."
    raise InputError(f"Unknown option `{flag[:40]}`.", remedy)


def _value(option: Option, word: str | None) -> Any:
    if word is None or word in BY_FLAG:
        raise InputError(f"{option.flag} needs a value.", f"Write {option.flag} {option.value}.")
    text = unquoted(word)
    try:
        value = option.read(text)
    except ValueError as expected:
        raise InputError(f"{option.flag} takes {expected}.") from None
    if option.choices and value not in option.choices:
        raise InputError(f"{option.flag} has no value `{text[:40]}`.", suggest(text, option.choices))
    return value
