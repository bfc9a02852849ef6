"""JSON Schema as providers want it. Importing this imports pydantic."""

import contextlib
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from nbprovider.messages import Json


class PlainSchema(GenerateJsonSchema):
    """No titles, which cost tokens and say nothing, and no room for keys that would be ignored."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Json:
        generated = super().generate_inner(schema)
        parts = [generated]
        # A type that refers to itself has no definition yet.
        with contextlib.suppress(KeyError):
            parts.append(self.get_schema_from_definitions(generated["$ref"]) or {})
        for part in parts:
            part.pop("title", None)
            # A class's fields come first, before its config has said whether it allows extras.
            if "properties" in part and schema.get("type") not in ("model-fields", "dataclass-args"):
                part.setdefault("additionalProperties", False)
        return generated
