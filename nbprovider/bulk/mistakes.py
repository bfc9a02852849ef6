"""Prompts that mean a column and would not get its value, caught before every row is paid for."""

import re
from collections.abc import Collection
from itertools import islice

from nbprovider.bulk.rows import WHOLE_ROW
from nbprovider.context.scanner import scan
from nbprovider.errors import InputError

_COLUMNS_OFFERED = 8
_FIELD = r"""(?P<owner>\w++)(?:\.(?P<attribute>\w++)|\[(?P<quote>["']?)(?P<key>[^\[\]"'\n]++)(?P=quote)\])"""
_LOOKUP = re.compile(rf"(?<![\w\\@])(?:@\{{?|\{{ *+){_FIELD}")
_PLACEHOLDER = re.compile(r"(?<![\\@{])\{++(?P<name>[^{}\n]++)\}")
_SHELL_NAME = re.compile(r"(?<![\w\\$])\$(?P<name>[^\W\d]\w++)(?!\$)")
_REFERENCE = re.compile(r"(?<![\w\\@/])@(?:\{(?P<braced>[^{}\n]++)\}|(?P<bare>\w++))")


def reference(name: str) -> str:
    return f"@{name}" if name.isidentifier() else f"@{{{name}}}"


def check_for_mistakes(
    text: str, columns: Collection[str], used: Collection[str], variables: Collection[str]
) -> None:
    """`used` are the columns that the prompt does insert."""
    for found in _LOOKUP.finditer(text):
        owner, name = found["owner"], found["attribute"] or found["key"]
        if name in columns and (owner == WHOLE_ROW or (owner in variables and name not in used)):
            raise _mistake(f"A field of `{owner}` is not looked up, so `{name}` would not go in alone.", name)
    if WHOLE_ROW in used:
        return
    for found in _PLACEHOLDER.finditer(text):
        if (name := found["name"].strip()) in columns and name not in used:
            raise _mistake(f"`{{{name}}}` would go as typed, without the row's value.", name)
    for found in _SHELL_NAME.finditer(text):
        if (name := found["name"]) in columns and name not in used:
            raise _mistake(f"`${name}` would go as typed, without the row's value.", name)
    for found in _REFERENCE.finditer(text):
        if (name := found["braced"] or found["bare"]) in columns and name not in used:
            if found["bare"] and not name.isidentifier():
                raise _mistake(f"Without braces, `@{name}` would go as typed.", name)
            cause = f"Inside backticks or a fence, `{reference(name)}` would go without the row's value."
            raise _mistake(cause, name)


def check_inserted(name: str, text: str, columns: Collection[str], used: Collection[str]) -> None:
    """For the text of a variable, which is never searched for references."""
    if "@" not in text or WHOLE_ROW in used:
        return
    for found in scan(text):
        if found.name in columns and found.name not in used:
            raise InputError(
                f"`{reference(name)}` holds `{reference(found.name)}`, which would go as typed, "
                "without the row's value. Nothing was sent.",
                f"To use it as the prompt, call `nbprovider.map({name}, rows)`, or paste it into the cell. "
                "If you mean the text itself, put a backslash before it.",
            )


def unused_rows(columns: Collection[str]) -> InputError:
    choices = ", ".join(f"`{reference(name)}`" for name in islice(columns, _COLUMNS_OFFERED))
    return InputError(
        "The prompt uses nothing from the rows, so the model would see none of them. Nothing was sent.",
        f"Write where a value goes, as {choices}. For N answers to one prompt, run over `range(N)`.",
    )


def _mistake(cause: str, name: str) -> InputError:
    return InputError(
        f"{cause} Nothing was sent.",
        f"Write `{reference(name)}`, outside backticks and fences. "
        "If you mean the text itself, put a backslash before it.",
    )
