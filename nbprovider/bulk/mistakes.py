"""Prompts that mean a column and would not get its value, caught before every row is paid for."""

import re
from collections.abc import Collection

from nbprovider.bulk.rows import WHOLE_ROW
from nbprovider.errors import InputError

_FIELD = rf"""{WHOLE_ROW}(?:\.(?P<attribute>\w++)|\[(?P<quote>["']?)(?P<key>[^\[\]"'\n]++)(?P=quote)\])"""
_ROW_FIELD = re.compile(rf"(?<![\w\\@])(?:@\{{?|\{{ *+){_FIELD}")
_PLACEHOLDER = re.compile(r"(?<![\\@{])\{++(?P<name>[^{}\n]++)\}")
_REFERENCE = re.compile(r"(?<![\w\\@/])@(?:\{(?P<braced>[^{}\n]++)\}|(?P<bare>\w++))")


def reference(name: str) -> str:
    return f"@{name}" if name.isidentifier() else f"@{{{name}}}"


def check_for_mistakes(text: str, columns: Collection[str], used: Collection[str]) -> None:
    """`used` are the columns that the prompt does insert."""
    for found in _ROW_FIELD.finditer(text):
        if (name := found["attribute"] or found["key"]) in columns:
            raise _mistake(
                f"A field of `{WHOLE_ROW}` is not looked up, so `{name}` would not go in alone.", name
            )
    if WHOLE_ROW in used:
        return
    for found in _PLACEHOLDER.finditer(text):
        if (name := found["name"].strip()) in columns and name not in used:
            raise _mistake(f"`{{{name}}}` would go as typed, without the row's value.", name)
    for found in _REFERENCE.finditer(text):
        if (name := found["braced"] or found["bare"]) in columns and name not in used:
            cause = f"Inside backticks or a fence, `{reference(name)}` would go without the row's value."
            raise _mistake(cause, name)


def _mistake(cause: str, name: str) -> InputError:
    return InputError(
        f"{cause} Nothing was sent.",
        f"Write `{reference(name)}`, outside backticks and fences. "
        "If you mean the text itself, put a backslash before it.",
    )
