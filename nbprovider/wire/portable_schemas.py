"""Schemas restated for hosts that read only part of JSON Schema. Values are checked against the original."""

import functools
import re
from collections.abc import Callable
from typing import Any

from nbprovider.messages import Json
from nbprovider.request import ToolSpec
from nbprovider.wire.quirks import Quirks

_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = ("prefixItems", "anyOf", "oneOf", "allOf")
_SINGLE = ("items", "additionalProperties")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
# A grammar spells out each repetition, and llama.cpp refuses one of some thousands.
_MOST_REPEATS = 200
# References can double a schema's size at each level.
_MOST_EXPANSIONS = 500

_ATOM = r"(?:[A-Za-z0-9 _:/@#,=-]|\\\.|\[(?:[A-Za-z0-9]-[A-Za-z0-9]|[A-Za-z0-9 _.])+-?\])"
_REPEAT = r"(?:[*+?]|\{\d{1,2}(?:,\d{0,2})?\})?"
_RUN = rf"(?:{_ATOM}{_REPEAT})++"
# What every grammar compiler takes: anchored runs of plain characters and classes, in unrepeated groups.
_PLAIN_PATTERN = re.compile(rf"\^(?:{_RUN}|\({_RUN}(?:\|{_RUN})*\)\??)++\$")


def tool_parameters(tool: ToolSpec, quirks: Quirks) -> Json:
    """An object with `properties`, and arrays with `items`, as OpenAI and LM Studio insist."""
    schema = tool.parameters
    if not quirks.tool_schema_references or "$ref" in schema:
        schema = _inlined(schema)
    schema = _each(for_grammar(schema, quirks), _with_items)
    return schema | {"type": "object", "properties": schema.get("properties") or {}}


def for_grammar(schema: Json, quirks: Quirks) -> Json:
    """Rules that would crash a grammar compiler, or be refused by it, are told in words instead."""
    return schema if quirks.any_schema_pattern else _each(schema, _compilable)


def _compilable(node: Json) -> Json:
    told = [key for key in _COUNTS if isinstance(node.get(key), int) and node[key] > _MOST_REPEATS]
    if isinstance(pattern := node.get("pattern"), str):
        if _PLAIN_PATTERN.fullmatch(plain := pattern.replace(r"\d", "[0-9]")):
            node = node | {"pattern": plain}
        else:
            told.append("pattern")
    if not told:
        return node
    words = " ".join([node.get("description", ""), *(f"({key}: {node[key]})" for key in told)])
    return {key: value for key, value in node.items() if key not in told} | {"description": words.strip()}


def _with_items(node: Json) -> Json:
    return node | {"items": {}} if node.get("type") == "array" and "items" not in node else node


def _inlined(root: Json) -> Json:
    """With each reference replaced by its target. Where that would never end, any object will do."""
    expansions = 0

    def expand(trail: tuple[str, ...], node: Json) -> Json:
        nonlocal expansions
        node = {key: value for key, value in node.items() if key not in ("$defs", "definitions")}
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        if not isinstance(reference := node.pop("$ref", None), str):
            return _with_children(node, functools.partial(expand, trail))
        expansions += 1
        if reference in trail or expansions > _MOST_EXPANSIONS:
            return {"type": "object"} | node
        return expand((*trail, reference), _target(root, reference) | node)

    return expand(("#",), root)


def _target(root: Json, reference: str) -> Json:
    node: Any = root
    for step in reference.split("/")[1:]:
        if isinstance(node, list):
            node = {str(position): child for position, child in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def _each(node: Json, change: Callable[[Json], Json]) -> Json:
    return change(_with_children(node, lambda child: _each(child, change)))


def _with_children(node: Json, change: Callable[[Json], Json]) -> Json:
    """By position, so that a property named `pattern` or `items` is no trap."""

    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    result = dict(node)
    for key, value in node.items():
        if key in _NAMED and isinstance(value, dict):
            result[key] = {name: changed(child) for name, child in value.items()}
        elif key in _LISTED and isinstance(value, list):
            result[key] = [changed(child) for child in value]
        elif key in _SINGLE:
            result[key] = changed(value)
    return result
