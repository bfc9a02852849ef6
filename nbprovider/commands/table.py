"""The one table of commands, which `%llm`, the terminal, Tab completion, help and the manual all read.

    @command("use MODEL [--no-save]", complete=model_ids)
    def use(model: str, no_save: bool = False) -> Report:
        '''This line is its help.'''

The lower-case words that open a usage line are the name. Arguments are passed in order, options by keyword.

    MODEL  [MODEL]  MODEL ...    an argument that is required, optional, repeated
    on|off  URL|off              one of these words; any word, with `off` offered
    [--text]  [--since AGE]      a switch; an option with a value
    [-- COMMAND ...]             every word after `--`
    [options]                    the function reads the rest of the line, as `%%llm` does

A first parameter named `console` or `session` is supplied by the interface. Only a kernel has a session.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from nbprovider.commands.typed_keys import LONGEST_LIKELY_NAME, check_no_key
from nbprovider.errors import InputError
from nbprovider.report import ReportTable
from nbprovider.spelling import nearest

Function = TypeVar("Function", bound=Callable[..., Any])

_NAME = re.compile(r"[a-z]+(?: [a-z]+)*(?= |$)")
_OPTION = re.compile(r"\[(--[a-z-]*) ?([^\]]*)\]")
# A word processor turns `--` into a longer dash. `-5` is a value.
_LIKE_AN_OPTION = re.compile(r"[-–—−]+([A-Za-z]|$)")


class Cursor(NamedTuple):
    """Where Tab was pressed."""

    word: str
    session: Any


Completer = Callable[[Cursor], Iterable[str]]


class Command:
    def __init__(self, usage: str, run: Callable[..., Any], completers: Sequence[Completer | None]) -> None:
        self.usage, self.run, self._completers = usage, run, completers
        self.help = (inspect.getdoc(run) or "").partition("\n")[0]
        self.name: str = _NAME.findall(usage)[0]
        self.reads_line = usage.endswith("[options]")
        # Each flag, with what its value is called. That is blank for a switch.
        self.options: dict[str, str] = dict(_OPTION.findall(usage))
        arguments = _OPTION.sub("", usage.removeprefix(self.name))
        self._arguments = re.findall(r"[^\s\[\].]+", arguments)
        self._repeats = "..." in arguments
        self._signature = inspect.signature(run)
        self.needs = next(
            (name for name in ("console", "session") if name in self._signature.parameters), None
        )

    def parse(self, words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        """Its arguments and keywords. No error repeats an argument, which could be a key."""
        if self.needs != "session":
            check_no_key(*words)
        arguments: list[str] = []
        given: dict[str, Any] = {}
        rest = iter(words)
        for word in rest:
            flag, equals, value = word.partition("=")
            if not _LIKE_AN_OPTION.match(word):
                arguments.append(word)
            elif flag not in self.options:
                raise self.refusal(f"has no option `{flag if len(flag) <= LONGEST_LIKELY_NAME else '…'}`")
            elif flag in given:
                raise self.refusal(f"takes `{flag}` once")
            elif flag == "--":
                given[flag] = list(rest)
            elif self.options[flag]:
                given[flag] = self._chosen(value if equals else next(rest, ""), self.options[flag], flag)
            elif equals:
                raise self.refusal(f"takes no value for `{flag}`")
            else:
                given[flag] = True
        for word, placeholder in zip(arguments, self._arguments, strict=False):
            self._chosen(word, placeholder)
        keywords = {}
        for flag, placeholder in self.options.items():
            keyword = (flag[2:] or placeholder.split()[0]).lower().replace("-", "_")
            keywords[keyword] = given.get(flag, self._signature.parameters[keyword].default)
        try:
            self._signature.bind(*([self.needs] if self.needs else []), *arguments, **keywords)
        except TypeError:
            missing = self._arguments[len(arguments) :]
            raise self.refusal(f"needs {missing[0]}" if missing else "cannot take that") from None
        return arguments, keywords

    def refusal(self, fault: str) -> InputError:
        usages = [other.usage for name, other in COMMANDS.items() if f"{name} ".startswith(f"{self.name} ")]
        return InputError(f"`%llm {self.name}` {fault}.", "Write: %llm " + ", or %llm ".join(usages))

    def offers(self, before: Sequence[str], cursor: Cursor) -> Iterable[str]:
        """All that could follow these words."""
        if before and (placeholder := self.options.get(before[-1])):
            return _fixed_words(placeholder)
        place = sum(
            not word.startswith("-") and not self.options.get(last)
            for last, word in zip(("", *before), before, strict=False)
        )
        if self._repeats:
            place = min(place, len(self._arguments) - 1)
        if cursor.word.startswith("-") or place >= len(self._arguments):
            return [flag for flag in self.options if flag not in before]
        completer = self._completers[place] if place < len(self._completers) else None
        return [*(completer(cursor) if completer else ()), *_fixed_words(self._arguments[place])]

    def _chosen(self, word: str, placeholder: str, flag: str = "") -> str:
        if flag and (not word or word in self.options):
            raise self.refusal(f"needs a value for `{flag}`")
        if placeholder.islower() and word not in (choices := _fixed_words(placeholder)):
            listed = " or ".join(f"`{choice}`" for choice in choices)
            raise self.refusal(f"takes {listed} for `{flag}`" if flag else f"takes {listed}")
        return word


COMMANDS: dict[str, Command] = {}


def command(
    usage: str, complete: Completer | Sequence[Completer | None] = ()
) -> Callable[[Function], Function]:
    """`complete` gives what Tab offers for the first argument, or for each in turn."""

    def declare(run: Function) -> Function:
        declared = Command(usage, run, [complete] if callable(complete) else complete)
        COMMANDS[declared.name] = declared
        return run

    return declare


def find(words: Sequence[str], commands: Mapping[str, Command], hint: str) -> tuple[Command, Sequence[str]]:
    """The command with the longest name that opens `words`, and the words after that name."""
    ours = words[: words.index("--")] if "--" in words else words
    if not words or {"-h", "--help"} & {*ours}:
        return commands["help"], [word for word in words[:1] if word in commands]
    for length in (2, 1):
        if found := commands.get(" ".join(words[:length])):
            return found, words[length:]
    check_no_key(words[0])
    match = nearest(words[0], commands, cutoff=0.7)
    raise InputError(
        f"Unknown command `{words[0][:40]}`.", f"Did you mean `%llm {match}`? {hint}" if match else hint
    )


def help_table(commands: Mapping[str, Command], name: str | None = None) -> ReportTable:
    """Of one command and those under it, or else of all."""
    names = [other for other in commands if other.split()[0] == name] or commands
    rows = [(commands[other].usage, commands[other].help) for other in sorted(names)]
    return ReportTable(("Command", "Meaning"), rows, "%llm COMMAND")


def _fixed_words(placeholder: str) -> list[str]:
    return [word for word in placeholder.split("|") if word.islower()]
