"""The parameters of a function, as a JSON Schema and a validator. Importing this imports pydantic."""

import enum
import functools
import inspect
import math
import sys
from collections.abc import Callable, Mapping
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, with_config
from pydantic.fields import FieldInfo
from typing_extensions import Format, TypedDict

from nbprovider.errors import InputError
from nbprovider.messages import Json
from nbprovider.typed.validation import Validator

# From Python 3.14 on, reading a signature evaluates its annotations unless told not to.
_UNEVALUATED: Json = {"annotation_format": Format.FORWARDREF} if sys.version_info >= (3, 14) else {}


class Signature:
    """What a model may pass. Whatever a partial has bound is neither shown to it nor its to change."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        self._bound = function.keywords.keys() if isinstance(function, functools.partial) else set[str]()
        try:
            parameters = [
                _evaluated(parameter, function)
                for parameter in inspect.signature(function, **_UNEVALUATED).parameters.values()
                if parameter.kind is not Parameter.VAR_POSITIONAL and parameter.name not in self._bound
            ]
        except Exception as error:
            remedy = "Define the types it names first, or give Tool a JSON Schema in `parameters`."
            raise InputError(f"The signature of tool {name} cannot be read: {error}.", remedy) from None
        self._rest = next((p for p in parameters if p.kind is p.VAR_KEYWORD), None)
        self.parameters = {p.name: p for p in parameters if p is not self._rest}

    def validator(self, notes: Mapping[str, str]) -> Validator:
        fields = {name: _field_type(parameter) for name, parameter in self.parameters.items()}
        extra = {"extra_items": _annotation(self._rest)} if self._rest else {}
        record = TypedDict("Arguments", fields, **extra)  # type: ignore[misc]
        config = ConfigDict() if self._rest else ConfigDict(extra="forbid")
        try:
            validator = Validator.for_type(with_config(config)(record))
        except InputError as error:
            remedy = f"{error.remedy} Bind any other argument with functools.partial."
            raise InputError(f"A parameter of tool {self._name} is unfit. {error.cause}", remedy) from None
        for name, schema in validator.schema["properties"].items():
            if name in notes:
                schema.setdefault("description", notes[name])
            if name in self.parameters:
                schema.update(_shown_default(self.parameters[name].default, schema))
        return validator

    def split(self, arguments: Json) -> tuple[list[Any], Json]:
        """Validated arguments, as the positional and keyword arguments of a call."""
        keywords = {name: value for name, value in arguments.items() if name not in self._bound}
        leading = [p for p in self.parameters.values() if p.kind is p.POSITIONAL_ONLY]
        return [keywords.pop(p.name, p.default) for p in leading], keywords


def _evaluated(parameter: Parameter, function: Any) -> Parameter:
    """Only what the model fills in is evaluated. Other annotations may exist for type checkers alone."""
    source = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
    namespace = getattr(source if inspect.isroutine(source) else type(source).__call__, "__globals__", {})
    holder = SimpleNamespace(__annotations__={"it": _annotation(parameter)})
    return parameter.replace(annotation=get_type_hints(holder, namespace, include_extras=True)["it"])


def _annotation(parameter: Parameter) -> Any:
    return Any if parameter.annotation is Parameter.empty else parameter.annotation


def _field_type(parameter: Parameter) -> Any:
    kind = _annotation(parameter)
    if get_origin(kind) is Annotated and (notes := [n for n in get_args(kind)[1:] if isinstance(n, str)]):
        kind = Annotated[kind, Field(description=" ".join(notes))]
    if isinstance(parameter.default, FieldInfo):
        return Annotated[kind, parameter.default]
    return kind if parameter.default is Parameter.empty else NotRequired[kind]


def _shown_default(default: object, schema: Json) -> Json:
    """Free text stays here, since a default may be a password or a connection string."""
    chosen = isinstance(default, enum.Enum) or "enum" in schema
    value = default.value if isinstance(default, enum.Enum) else default
    plain = type(value) in (bool, int) or (isinstance(value, float) and math.isfinite(value))
    return {"default": value} if plain or (chosen and isinstance(value, str)) else {}
