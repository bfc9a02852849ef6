"""Checks a JSON value against a Python type or a JSON Schema."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nbprovider.errors import InputError
from nbprovider.messages import Json
from nbprovider.redaction import mask
from nbprovider.typed import lenient_json
from nbprovider.typed.unknown_keys import Steps, unknown_keys

MAX_DETAIL = 512
_MOST_FAULTS = 10
_LONGEST_KEY = 40


class Invalid(ValueError):
    """The value does not fit. `detail` names paths and rules, and quotes a value only if a validator does."""

    def __init__(self, faults: Sequence[tuple[Steps, str]]) -> None:
        self.paths = [steps for steps, _ in faults]
        lines = (f"{_path(steps)}: {rule}" for steps, rule in faults[:_MOST_FAULTS])
        self.detail = _clip(mask("; ".join(lines)), MAX_DETAIL)
        super().__init__(self.detail)


@dataclass(frozen=True, slots=True)
class Validator:
    schema: Json
    _check: Callable[[Any], Any] = field(repr=False)

    def validate(self, value: Any) -> Any:
        """Raises `Invalid`. Models often write a list or an object as a string of JSON, which is read."""
        try:
            return self._check(value)
        except Invalid as error:
            if (decoded := functools.reduce(_decoded, error.paths, value)) == value:
                raise
            try:
                return self.validate(decoded)
            except Invalid:
                # The string may have been meant as one, and then its own fault is the one to mend.
                raise error from None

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
        found = error.errors(include_input=False)
        faults = [(fault["loc"], fault["msg"].removeprefix("Value error, ")) for fault in found]
    else:
        faults = [(steps, "unknown key") for steps in unknown_keys(value, schema)]
    if faults:
        raise Invalid(faults)
    return instance


def _check_schema(checker: Any, value: Any) -> Any:
    if faults := [(tuple(fault.instance_path), fault.message) for fault in checker.iter_errors(value)]:
        raise Invalid(faults)
    return value


def _decoded(value: Any, steps: Steps) -> Any:
    """A copy, in which a string of JSON at the end of the path is the list or object that it spells."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return lenient_json.parse(value).value
    if not steps or not isinstance(value, dict | list):
        return value
    step: Any = steps[0]
    # pydantic's paths also name the member of a union.
    if step not in (value if isinstance(value, dict) else range(len(value))):
        return _decoded(value, steps[1:])
    copy = value.copy()
    copy[step] = _decoded(value[step], steps[1:])
    return copy


def _path(steps: Iterable[str | int]) -> str:
    return "$" + "".join(f"[{s}]" if isinstance(s, int) else f".{_clip(s, _LONGEST_KEY)}" for s in steps)


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
