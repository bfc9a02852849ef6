"""Checks a JSON value against a Python type or a JSON Schema, without ever quoting the value."""

import functools
import itertools
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from nbprovider.errors import InputError
from nbprovider.messages import Json
from nbprovider.typed.unknown_keys import unknown_keys

MAX_DETAIL = 512
_MOST_FAULTS = 10
_LONGEST_KEY = 40
# pydantic's messages are safe to show when they are filled in with these alone.
_FROM_THE_TYPE = frozenset(
    {"expected", "class_name", "discriminator", "pattern", "multiple_of", "gt", "ge", "lt", "le"}
    | {"field_type", "min_length", "max_length", "actual_length", "max_digits", "decimal_places"}
)


class Invalid(ValueError):
    """The value does not fit. `detail` names paths and rules, never values."""

    def __init__(self, detail: str) -> None:
        self.detail = _clip(detail, MAX_DETAIL)
        super().__init__(self.detail)


@dataclass(frozen=True, slots=True)
class Validator:
    schema: Json
    validate: Callable[[Any], Any] = field(repr=False)

    @classmethod
    def for_type(cls, python_type: Any) -> "Validator":
        """`validate` gives an instance of the type. The schema has no titles, and its records are closed."""
        from pydantic import TypeAdapter

        from nbprovider.typed.plain_schema import PlainSchema

        try:
            adapter = TypeAdapter(python_type)
            schema = adapter.json_schema(schema_generator=PlainSchema)
        except Exception as error:
            # What follows pydantic's first sentence is advice on its own settings.
            reason = str(error).partition("\n")[0].partition(". Set `")[0].rstrip(".")
            remedy = "Use types that JSON can hold: str, int, list[...], Literal[...], a dataclass, a model."
            raise InputError(f"The type cannot be used: {_clip(reason, 300)}.", remedy) from None
        return cls(schema, functools.partial(_check_type, adapter, schema))

    @classmethod
    def for_schema(cls, schema: Json) -> "Validator":
        """`validate` gives the value back. Only references within the schema are followed."""
        # Not `jsonschema`, whose import takes a second beside the format checkers that Jupyter installs.
        import jsonschema_rs

        remedy = "Correct the schema. Nothing is fetched, so put definitions under $defs."
        try:
            schema = json.loads(json.dumps(schema, allow_nan=False))
            checker = jsonschema_rs.validator_for(schema, offline=True, validate_formats=False, mask="it")
        except jsonschema_rs.ValidationError as error:
            fault = f"{_path(error.instance_path)}: {_clip(error.message, 200)}"
            raise InputError(f"The JSON Schema is invalid at {fault}.", remedy) from None
        except (TypeError, ValueError) as error:
            raise InputError(f"The JSON Schema cannot be read: {error}.", remedy) from None
        return cls(schema, functools.partial(_check_schema, checker))


def _check_type(adapter: Any, schema: Json, value: Any) -> Any:
    from pydantic import ValidationError

    try:
        instance = adapter.validate_json(json.dumps(value))
    except ValidationError as error:
        faults = error.errors(include_input=False)[:_MOST_FAULTS]
        lines = [f"{_path(fault['loc'])}: {_broken_type_rule(fault)}" for fault in faults]
    else:
        lines = [f"{_path(steps)}: unknown key" for steps in unknown_keys(value, schema)[:_MOST_FAULTS]]
        if not lines:
            return instance
    raise Invalid("; ".join(lines))


def _broken_type_rule(fault: Any) -> str:
    # Only pydantic's own kinds of fault have a URL. A user's message may quote anything.
    safe = "url" in fault and fault.get("ctx", {}).keys() <= _FROM_THE_TYPE
    return str(fault["msg"] if safe else fault["type"])


def _check_schema(checker: Any, value: Any) -> Any:
    if faults := list(itertools.islice(checker.iter_errors(value), _MOST_FAULTS)):
        raise Invalid("; ".join(f"{_path(fault.instance_path)}: {fault.message}" for fault in faults))
    return value


def _path(steps: Iterable[str | int]) -> str:
    return "$" + "".join(f"[{s}]" if isinstance(s, int) else f".{_clip(s, _LONGEST_KEY)}" for s in steps)


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
