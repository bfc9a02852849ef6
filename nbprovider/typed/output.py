"""Typed results: the schema that is asked for, and the reading of what comes back."""

import json
from typing import Any, NamedTuple

from nbprovider.errors import InputError
from nbprovider.messages import Json, Message, Text
from nbprovider.request import OutputSchema
from nbprovider.typed import lenient_json
from nbprovider.typed.validation import Invalid, Validator

_WRAPPER = "value"
# A schema that constrains anything has one of these at its root.
_CONSTRAINTS = {"type", "properties", "required", "items", "enum", "const", "pattern", "$ref"}
_CONSTRAINTS |= {"anyOf", "oneOf", "allOf", "additionalProperties", "patternProperties", "prefixItems"}


class Reading(NamedTuple):
    value: Any
    # The answer as clean JSON, if it had to be repaired.
    repaired_text: str | None


class OutputType:
    """Providers want an object at the root, so any other type is asked for as `{"value": ...}`."""

    def __init__(self, validator: Validator) -> None:
        self._validator = validator
        schema = dict(validator.schema)
        if (root := schema.get("$ref", "").removeprefix("#/$defs/")) in schema.get("$defs", ()):
            schema = schema["$defs"][root] | {"$defs": schema["$defs"]}
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            shared: Json = {
                key: schema.pop(key) for key in ("$defs", "definitions", "$schema") if key in schema
            }
            closed = {"required": [_WRAPPER], "additionalProperties": False}
            schema = {"type": "object", "properties": {_WRAPPER: schema}, **closed, **shared}
        self.schema = OutputSchema("answer", schema)
        # A schema mode constrains the output, but many servers never show the schema to the model.
        shown = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        self.instruction = f"Answer with JSON only, matching this JSON Schema:\n{shown}"

    def read(self, text: str) -> Reading:
        """Raises ValueError, which says how the text fails."""
        try:
            data, repaired = lenient_json.parse_among_prose(text)
        except ValueError:
            # A model asked for one of a few labels often gives the bare word.
            if text.strip() not in self._validator.schema.get("enum", ()):
                raise
            data, repaired = text.strip(), True
        if not self._wrapped:
            value = self._validator.validate(data)
        elif isinstance(data, dict) and data.keys() == {_WRAPPER}:
            value = self._validator.validate(data[_WRAPPER])
        else:
            value, data = self._unwrapped(data), {_WRAPPER: data}
        return Reading(value, json.dumps(data, ensure_ascii=False) if repaired else None)

    def _unwrapped(self, data: Any) -> Any:
        try:
            return self._validator.validate(data)
        except Invalid as error:
            raise ValueError(
                f'the answer must be an object with the one key "{_WRAPPER}" ({error})'
            ) from None


def output_type(wanted: Any) -> OutputType:
    """For anything that pydantic can validate, or a dict holding a JSON Schema."""
    if isinstance(wanted, OutputType):
        return wanted
    if not isinstance(wanted, dict):
        return OutputType(Validator.for_type(wanted))

    if not wanted.keys() & _CONSTRAINTS:
        raise InputError(
            "A dict given as the type is read as a JSON Schema, and this one would accept any answer.",
            "Use a dataclass or a model, or write "
            '{"type": "object", "properties": {"name": {"type": "string"}}}.',
        )
    return OutputType(Validator.for_schema(wanted))


def final_text(message: Message) -> str:
    """Without the commentary that some models write before their answer."""
    texts = [part for part in message.parts if isinstance(part, Text)]
    return "".join(part.text for part in texts if (part.opaque or {}).get("phase") != "commentary")
