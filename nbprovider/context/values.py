"""Turns any value into text and attachments. The same value always gives the same bytes."""

import functools
import inspect
import io
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, overload

from nbprovider.context import arrays, figures, files, frames, images, source, tables
from nbprovider.context.described import Described, check_size, count, cut, is_a, with_remarks
from nbprovider.context.literals import describe_literal, scalar_text
from nbprovider.errors import InputError, NbProviderError
from nbprovider.messages import Attachment

Converter = TypeVar("Converter", bound=Callable[[Any], object])

_converters: dict[type, Callable[[Any], object]] = {}


@overload
def register(cls: type) -> Callable[[Converter], Converter]: ...
@overload
def register(cls: type, function: Converter) -> Converter: ...
def register(cls: type, function: Callable[[Any], object] | None = None) -> Callable[..., Any]:
    """Say what the model gets for instances of `cls` and its subclasses. Also a decorator.

    `function(value)` returns a string, an `Attachment`, or any other value that can be referenced.
    """
    if not isinstance(cls, type) or not (function is None or callable(function)):
        raise InputError("register() takes a class and a function.", "Write register(Order, order_as_text).")
    if function is None:
        return lambda function: register(cls, function)
    _converters[cls] = function
    return function


def describe(value: object, name: str, *, whole: bool = False) -> Described:
    """With `whole`, what is too large is refused and not shortened."""
    if isinstance(value, Described):
        return value
    try:
        return with_remarks(_describe, value, name, whole)
    except NbProviderError:
        raise
    except Exception as error:
        # The cause is not chained: its text has not been masked.
        raise InputError(
            f"{name} ({type(value).__name__}) could not be turned into text: {_reason(error)}",
            "Pass a part of it with --let, or say how to write it with nbprovider.register.",
        ) from None


def _describe(value: object, name: str, whole: bool) -> Described:
    if _converters and (convert := _converter(value)):
        converted = convert(value)
        # A function may return its own type, such as the head of a frame.
        if _converter(converted) is not convert:
            return _describe(converted, name, whole)
        value = converted
    if isinstance(value, str):
        return _string(value, name)
    if text := scalar_text(value):
        return Described(text, (), f"{name}: {type(value).__name__}")
    if inspect.isroutine(value) or inspect.isclass(value) or _wraps_function(value):
        return source.describe_source(value, name, whole)
    if described := _rich(value, name, whole):
        return described
    if isinstance(value, Iterator):
        raise InputError(
            f"{name} ({type(value).__name__}) can be read only once, and sending it would use it up.",
            "Make a list of it first. For an open file, give its Path.",
        )
    return describe_literal(value, name, functools.partial(_nested, whole=whole), whole)


def _string(value: str, name: str) -> Described:
    check_size(name, len(value), "character")
    # `str.__str__` gives the characters of a subclass too, such as a member of a string enum.
    return Described(str.__str__(value), (), f"{name}: {count(len(value), 'character')}")


def _rich(value: object, name: str, whole: bool) -> Described | None:
    """For the kinds of value that have a form of their own, wherever they are found."""
    if isinstance(value, Described):
        return value
    if isinstance(value, Attachment):
        return files.describe_attachment(value)
    if isinstance(value, Path):
        return files.describe_file(value)
    if isinstance(value, bytes | bytearray | memoryview | io.BytesIO):
        data = value.getvalue() if isinstance(value, io.BytesIO) else bytes(value)
        # The bytes of a memoryview or a buffer are not in its repr.
        return files.describe_bytes(data, name) or (
            None if isinstance(value, bytes | bytearray) else _describe(data, name, whole)
        )
    if table := tables.table_of(value):
        return frames.describe_table(table, name, whole)
    if picture := figures.image_of(value, name):
        return images.describe_image(picture, name)
    if is_a(value, "numpy", "ndarray"):
        return arrays.describe_array(value, name, whole)
    return None


def _nested(value: object, name: str, whole: bool) -> Described | None:
    if _converter(value):
        return _describe(value, name, whole)
    # Settings often hold the path of a file of secrets, which nobody means to send with them.
    if isinstance(value, Path) and (value.name.startswith(".") or not value.expanduser().is_file()):
        raise InputError(
            f"A Path goes as its file's contents, and {value} is hidden, missing or a folder.",
            "To send its name, make it a `str`.",
        )
    return _rich(value, name, whole)


def _converter(value: object) -> Callable[[Any], object] | None:
    return next((_converters[cls] for cls in type(value).__mro__ if cls in _converters), None)


def _wraps_function(value: object) -> bool:
    return callable(value) and inspect.isfunction(inspect.getattr_static(value, "__wrapped__", None))


def _reason(error: Exception) -> str:
    return cut(traceback.format_exception_only(error)[0].strip(), 300)
