"""The `%%llm` line: the options of a request, and those that only a cell has."""

import keyword
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from nbprovider.engine.formats import INSTRUCTIONS, format_named
from nbprovider.engine.options import BULK_OPTIONS, COUNT, NUMBER, Option, Options, declared
from nbprovider.errors import InputError
from nbprovider.notebook.words import raw_words, unquoted
from nbprovider.spelling import nearest, suggest

DEFAULT_CHAT = "main"


@dataclass(slots=True)
class CellOptions:
    """As typed: expressions and names are not yet looked up."""

    model: str | None = None
    # The options that Python takes too, by their keywords.
    keywords: dict[str, Any] = field(default_factory=dict)
    chat: Annotated[
        str | None, Option("-c --chat NAME", f"A named conversation. The default is `{DEFAULT_CHAT}`.")
    ] = None
    once: Annotated[bool, Option("--once", "No history is read or written.")] = False
    output: Annotated[
        str | None, Option("-o --output NAME", "Bind the answer: a `str`, or the typed value.")
    ] = None
    format: Annotated[str | None, Option("-f --format F", f"One of {', '.join(INSTRUCTIONS)}.")] = None
    cells: Annotated[
        int | None, Option("--cells N", "Send the last N code cells with their outputs.", COUNT)
    ] = None
    above: Annotated[
        bool, Option("--above", "Send every cell above this one, Markdown included, with outputs.")
    ] = False
    yes: Annotated[bool, Option("--yes", "Run the code of `--tool python` without asking.")] = False
    raw: Annotated[bool, Option("--raw", "Leave `@names` as typed.")] = False
    vs: Annotated[list[str], Option("--vs MODEL ...", "Ask this model too, side by side.")] = field(
        default_factory=list
    )
    dry_run: Annotated[
        bool, Option("--dry-run", "Show the request and its estimated cost, and send nothing.")
    ] = False
    each: Annotated[
        str | None, Option("--each EXPR", "Run once per row of a frame, or per item of a Series or list.")
    ] = None
    # The flags that were given.
    flags: set[str] = field(default_factory=set, compare=False)
    # The option whose unquoted value stands just before the model, which may be the rest of that value.
    model_follows: str | None = field(default=None, compare=False)

    @property
    def chat_name(self) -> str | None:
        """None for a cell that is in no chat."""
        return None if self.once or self.each is not None else self.chat or DEFAULT_CHAT


class Flag(NamedTuple):
    """An option as the line has it."""

    name: str
    flag: str
    short: str
    # What its value is called. Blank for a switch.
    value: str
    repeats: bool
    help: str
    # Raises a ValueError that says what was expected.
    read: Callable[[str], Any]
    choices: tuple[str, ...]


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
        # What starts like a number or a list, or is Python's word for a JSON one, is a slip and no string.
        if key and (bare != value or (bare[:1].isalpha() and bare not in ("True", "False", "None"))):
            return key, bare
    raise ValueError('KEY=JSON, such as top_p=0.9, store=true, user=ann or stop=["END"]')


_READERS: dict[object, Callable[[str], Any]] = {
    COUNT: _count,
    NUMBER: _number,
    "output": _variable,
    "format": format_named,
    "params": _parameter,
    "let": _binding,
}


def _flag(name: str, option: Option) -> Flag:
    words = option.usage.split()
    short = "" if words[0].startswith("--") else words.pop(0)
    flag, value, repeats = (*words, "", "")[:3]
    help = option.help + " Repeatable." * bool(repeats)
    read = _READERS.get(name) or _READERS.get(option.kind, str)
    choices = tuple(INSTRUCTIONS) if name == "format" else option.kind.choices
    return Flag(name, flag, short, value, bool(repeats), help, read, choices)


OPTIONS = (
    *(_flag(name, option) for name, option in (BULK_OPTIONS | declared(CellOptions)).items() if option.usage),
    _flag("fast", Option("--no-fast", "Do not use the fast tier, whatever is saved.")),
)
BY_FLAG = {flag: option for option in OPTIONS for flag in (option.flag, option.short) if flag}
_OPEN_ENDED = ("--system", "--tool", "--attach", "--chat", "--vs")
_CONFLICTS = (
    ("--once", "--chat"),
    ("--yes", "--approve"),
    ("--fast", "--no-fast"),
    ("--type", "--format"),
    ("--raw", "--let"),
    ("--above", "--cells"),
    ("--each", "--chat"),
    ("--each", "--raw"),
    ("--vs", "--fallback"),
)
_ONLY_WITH_EACH = BULK_OPTIONS.keys() - declared(Options).keys()
_NEEDS = (*((one.flag, "--each") for one in OPTIONS if one.name in _ONLY_WITH_EACH), ("--approve", "--tool"))


def parse_cell_options(line: str) -> CellOptions:
    values: dict[str, Any] = {}
    given: set[str] = set()
    words = iter(raw_words(line))
    open_ended = None
    for word in words:
        if word[0] not in "-–—−":
            if "model" in values:
                raise InputError(
                    "The `%%llm` line takes one model, and options.",
                    'The prompt goes on the lines below. A value with spaces needs quotes: -s "Be brief".',
                )
            if open_ended == "--vs":
                raise InputError("--vs takes one model.", "Repeat --vs for each. The first model goes first.")
            values.update(model=unquoted(word), model_follows=open_ended)
            continue
        flag, equals, attached = word.partition("=")
        option = _option(flag)
        value = (attached if equals else next(words, None)) if option.value else None
        if not option.value:
            if equals:
                raise InputError(f"{option.flag} takes no value.")
            values[option.name] = not option.flag.startswith("--no-")
        elif option.repeats:
            values.setdefault(option.name, []).append(_value(option, value))
        elif option.flag in given:
            raise InputError(f"{option.flag} is given twice.", "Keep one.")
        else:
            values[option.name] = _value(option, value)
        given.add(option.flag)
        open_ended = (
            option.flag if option.flag in _OPEN_ENDED and value and value == unquoted(value) else None
        )

    for first, second in _CONFLICTS:
        if first in given and second in given:
            raise InputError(f"{first} and {second} cannot be used together.", "Leave out one of them.")
    for flag, needed in _NEEDS:
        if flag in given and needed not in given:
            raise InputError(f"{flag} needs {needed}.")
    keywords = {name: values.pop(name) for name in list(values) if name in BULK_OPTIONS and name != "model"}
    return CellOptions(**values, keywords=keywords, flags=given)


def _option(flag: str) -> Flag:
    if option := BY_FLAG.get(flag):
        return option
    if flag in ("-m", "--model"):
        raise InputError(f"There is no `{flag}`.", "The model is the first word, as in `%%llm anthropic`.")
    word, flags = flag.lstrip("-–—−"), {known.lstrip("-"): known for known in BY_FLAG}
    begun = (name for name in flags if len(word) > 2 and name.startswith(word))
    match = nearest(word, flags, cutoff=0.75) or next(begun, None)
    remedy = f"Did you mean `{flags[match]}`?" if match else "`%llm help` lists the options."
    raise InputError(f"Unknown option `{flag[:40]}`.", remedy)


def _value(option: Flag, word: str | None) -> Any:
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
