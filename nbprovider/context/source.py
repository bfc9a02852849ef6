"""The source of a function or a class, wherever it was defined."""

import ast
import inspect
import linecache
import os
import textwrap
from collections.abc import Iterator
from typing import Any

from nbprovider.context.described import SHORTENED_PAST, Described, block, count, cut
from nbprovider.context.literals import without_addresses


def describe_source(value: Any, name: str, whole: bool) -> Described:
    text = _source(value)
    note = f"source, {count(len(text.splitlines()), 'line')}" if text else "no source found; signature only"
    text = text or _signature(value)
    shortened = len(text) > SHORTENED_PAST and not whole
    note = f"{name}: {note}{', shortened' if shortened else ''}"
    return Described(
        block("source", name, cut(text, SHORTENED_PAST) if shortened else text), (), note, shortened
    )


def _source(value: Any) -> str:
    if inspect.isclass(value) and value.__module__ == "__main__" and (text := _class_in_cell(value)):
        return text
    try:
        return textwrap.dedent(inspect.getsource(value))
    except (OSError, TypeError):
        return ""


def _signature(value: Any) -> str:
    try:
        parameters = str(inspect.signature(value))
    except (ValueError, TypeError):
        parameters = "(...)"
    return without_addresses(f"{value.__qualname__}{parameters}\n{inspect.getdoc(value) or ''}")


def _class_in_cell(cls: type) -> str:
    """`inspect` looks for a class in its module's file. Cells have none, but their lines are cached."""
    methods = [member.__code__ for member in vars(cls).values() if inspect.isfunction(member)]
    homes = {code.co_filename for code in methods}
    # A method tells which cell made this very class. Without one, the latest definition is taken.
    latest_first = list(linecache.cache)[::-1]
    for filename in sorted(latest_first, key=lambda filename: filename not in homes):
        entry: Any = linecache.cache.get(filename, ())
        is_cell = len(entry) == 4 and (entry[1] is None or not os.path.isfile(entry[3]))  # noqa: PTH113
        if is_cell and (found := list(_definitions(entry[2], cls.__name__))):
            return found[-1]
    return ""


def _definitions(lines: list[str], name: str) -> Iterator[str]:
    text = "".join(lines)
    if f"class {name}" not in text:
        return
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and node.name == name:
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            yield textwrap.dedent("".join(lines[first - 1 : node.end_lineno]))
