"""A Python function that a model may call."""

import copy
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from nbprovider.errors import InputError
from nbprovider.messages import Json
from nbprovider.request import ToolSpec
from nbprovider.typed.validation import Validator

_LONGEST_NAME = 64


class Tool:
    """A sync or async function, described by its type hints and docstring. It is still callable.

    With a JSON Schema in `parameters`, the hints are ignored and the function gets `**arguments`.
    """

    spec: ToolSpec
    # Otherwise what it prints and plots is gathered for it.
    reports_own_output = False

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Json | None = None,
    ) -> None:
        if isinstance(function, Tool):
            name = function.spec.name if name is None else name
            description = function.spec.description if description is None else description
            parameters = function._raw_schema if parameters is None else parameters
            function = function.function
        self._raw_schema: Json | None = parameters
        source = function.func if isinstance(function, functools.partial) else function
        name = _checked_name(source, name)
        _check_callable(source, name)
        self.function: Callable[..., Any] = function
        self.is_async = any(map(inspect.iscoroutinefunction, (source, type(source).__call__)))

        summary = inspect.getdoc(source) or ""
        if parameters is None:
            from nbprovider.tools import docstrings
            from nbprovider.tools.signatures import Signature

            signature = Signature(function, name)
            summary, notes = docstrings.split(summary)
            self._validator, self._split = signature.validator(notes), signature.split
        else:
            if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
                raise InputError(f'The parameters of tool {name} must be a schema of "type": "object".')
            self._validator, self._split = Validator.for_schema(parameters), lambda arguments: ([], arguments)
        self.spec = ToolSpec(name, summary if description is None else description, self._validator.schema)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.spec.name})"

    def bind(self, arguments: Json) -> Callable[[], Any]:
        """The call, ready to be made. Raises `Invalid`."""
        # A copy, so that a function which changes its arguments does not change the history.
        positional, keywords = self._split(self._validator.validate(copy.deepcopy(arguments)))
        return functools.partial(self.function, *positional, **keywords)


def valid_name(name: str) -> str:
    """The nearest name that every provider accepts."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (name if re.match(r"[A-Za-z_]", name) else f"_{name}")[:_LONGEST_NAME]


def _checked_name(source: object, name: str | None) -> str:
    if name is None:
        return valid_name(getattr(source, "__name__", type(source).__name__).strip("<>"))
    if not isinstance(name, str) or name != valid_name(name):
        remedy = f"Use up to {_LONGEST_NAME} ASCII letters, digits, _ and -, starting with a letter."
        raise InputError(f"Providers do not accept {name!r} as the name of a tool.", remedy)
    return name


def _check_callable(source: object, name: str) -> None:
    if not callable(source) or isinstance(source, type):
        kind = "a class" if isinstance(source, type) else f"a value of type {type(source).__name__}"
        raise InputError(
            f"A tool is a function, not {kind}.", "Pass the function itself, without calling it."
        )
    if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
        raise InputError(f"Tool {name} is a generator.", "Return its result instead of yielding it.")
