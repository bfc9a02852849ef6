"""Which JSON Schemas a provider can enforce. Answers are validated locally whatever it does."""

import graphlib
import re
from collections.abc import Iterator
from typing import Any

from nbprovider.messages import Json

_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = ("prefixItems", "anyOf", "oneOf", "allOf")
_MAX_DEPTH, _MAX_PROPERTIES = 10, 5000
_NOTES = {"title", "description"}
_STRUCTURE = {"type", "enum", "const", "anyOf", "$ref", "$defs", "properties", "required", "items", "format"}
_STRUCTURE |= _NOTES | {"additionalProperties"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
_STRICT_KEYWORDS = _STRUCTURE | _BOUNDS | {"pattern", "definitions", "$schema"}
_FORMATS = ("date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


def is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode accepts the schema as it stands."""
    nodes = list(_walk(schema))
    return (
        schema.get("type") == "object"
        and "anyOf" not in schema
        and all(depth <= _MAX_DEPTH and _is_strict_node(node) for node, depth in nodes)
        and sum(len(node.get("properties", ())) for node, _ in nodes) <= _MAX_PROPERTIES
    )


def output_format(name: str, schema: Json) -> Json:
    """For OpenAI's wires: the schema made strict where that only narrows it, else as it stands."""
    narrowed = _narrowed(schema, _STRICT_KEYWORDS, require_all=True)
    strict = is_strict(narrowed)
    return {"name": name, "schema": narrowed if strict else schema, "strict": strict}


def closed(schema: Json) -> Json | None:
    """For Claude: the structure alone, with closed objects. None if it is open or recursive."""
    narrowed = _narrowed(schema, _STRUCTURE | {"allOf"}, require_all=False)
    fits = all(
        _has_shape(node) and (not _is_object(node) or node.get("additionalProperties") is False)
        for node, _ in _walk(narrowed)
    )
    return narrowed if fits and not _is_recursive(narrowed) else None


def _is_object(node: Json) -> bool:
    kind = node.get("type")
    typed = "object" in kind if isinstance(kind, list) else kind == "object"
    return typed or bool(node.keys() & {"properties", "patternProperties", "additionalProperties"})


def _has_shape(node: Any) -> bool:
    if not isinstance(node, dict) or not node.keys() & {"type", "anyOf", "allOf", "$ref", "enum", "const"}:
        return False
    return "array" not in node.get("type", ()) or isinstance(node.get("items"), dict)


def _is_strict_node(node: Any) -> bool:
    if not _has_shape(node) or not node.keys() <= _STRICT_KEYWORDS or ("$ref" in node and len(node) > 1):
        return False
    if node.get("format", "date") not in _FORMATS or re.search(r"\(\?<?[=!]", node.get("pattern", "")):
        return False
    if not _is_object(node):
        return True
    is_closed = "properties" in node and node.get("additionalProperties") is False
    return is_closed and set(node.get("required", ())) == set(node["properties"])


def _walk(node: Any, depth: int = 0) -> Iterator[tuple[Json, int]]:
    """Every schema inside a schema, by position, so that a property named `properties` is no trap."""
    if not isinstance(node, dict):
        yield {}, depth
        return
    depth += _is_object(node)
    yield node, depth
    children = [child for key in _NAMED for child in node.get(key, {}).values()]
    children += [child for key in _LISTED for child in node.get(key, ())]
    for child in (*children, *([node["items"]] if "items" in node else ())):
        yield from _walk(child, depth)


def _narrowed(node: Any, keywords: set[str], *, require_all: bool) -> Any:
    if not isinstance(node, dict):
        return node
    if "$ref" in node and "$defs" not in node:
        return {"$ref": node["$ref"]}
    result: Json = {}
    for key, value in node.items():
        key = "anyOf" if key == "oneOf" else key
        if key not in keywords or (key == "format" and value not in _FORMATS):
            continue
        if key in _NAMED:
            value = {
                name: _narrowed(child, keywords, require_all=require_all) for name, child in value.items()
            }
        elif key in _LISTED:
            value = [_narrowed(child, keywords, require_all=require_all) for child in value]
        elif key == "items":
            value = _narrowed(value, keywords, require_all=require_all)
        result[key] = value
    if result.get("properties") and "patternProperties" not in node:
        result.setdefault("additionalProperties", False)
        # Requiring an optional property changes the answer only if it cannot then be null or its default.
        optional = result["properties"].keys() - node.get("required", ())
        properties = node["properties"]
        if require_all and all(
            isinstance(properties[n], dict) and "default" in properties[n] for n in optional
        ):
            result["required"] = list(result["properties"])
    return result


def _is_recursive(schema: Json) -> bool:
    definitions = {f"#/$defs/{name}": body for name, body in schema.get("$defs", {}).items()} | {"#": schema}
    uses = {
        ref: {node["$ref"] for node, _ in _walk(body) if "$ref" in node} for ref, body in definitions.items()
    }
    try:
        # A reference to anywhere else might lead back too.
        return not set(graphlib.TopologicalSorter(uses).static_order()) <= uses.keys()
    except graphlib.CycleError:
        return True
