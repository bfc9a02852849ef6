"""Checks a JSON value against a Python type or a JSON Schema, without ever quoting the value."""

import functools
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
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
        import jsonschema
        import referencing

        remedy = "Correct the schema."
        if not isinstance(schema, dict):
            raise InputError(f"A JSON Schema is a dict, not {type(schema).__name__}.", remedy)
        try:
            schema = json.loads(json.dumps(schema, allow_nan=False))
            dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
            dialect.check_schema(schema)
            _check_references(schema)
        except jsonschema.SchemaError as error:
            where = _path(error.absolute_path)
            raise InputError(
                f"The JSON Schema is invalid at {where}: {error.message[:200]}.", remedy
            ) from None
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"The JSON Schema cannot be read: {error}.", remedy) from None
        return cls(schema, functools.partial(_check_schema, dialect(schema, registry=referencing.Registry())))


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
    try:
        faults = list(itertools.islice(checker.iter_errors(value), _MOST_FAULTS))
    except RecursionError:
        raise Invalid("$: nested too deeply to check, or the schema refers to itself without end") from None
    if faults:
        lines = (f"{_path(fault.absolute_path)}: {_broken_schema_rule(fault)}" for fault in faults)
        raise Invalid("; ".join(dict.fromkeys(lines)))
    return value


def _broken_schema_rule(fault: Any) -> str:
    rule = fault.validator_value
    if fault.validator is None:
        return "not allowed"
    if fault.validator == "required" and isinstance(rule, list):
        rule = [name for name in rule if name not in fault.instance]
    return f"breaks {fault.validator} {_clip(json.dumps(rule, ensure_ascii=False), 160)}"


def _check_references(schema: Json) -> None:
    """Finds a broken reference now, before an answer has been paid for."""
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    def references(resource: Any, resolver: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(resource.contents, dict):
            for keyword in {"$ref", "$dynamicRef"} & resource.contents.keys():
                yield resource.contents[keyword], resolver
        for child in resource.subresources():
            yield from references(child, resolver.in_subresource(child))

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    for reference, resolver in references(root, Registry().resolver_with_root(root)):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            cause = f"The JSON Schema refers to {_clip(reference, 200)}, which is not inside it."
            raise InputError(cause, "Put the definition under $defs. Nothing is fetched.") from None


def _path(steps: Iterable[str | int]) -> str:
    return "$" + "".join(f"[{s}]" if isinstance(s, int) else f".{_clip(s, _LONGEST_KEY)}" for s in steps)


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
