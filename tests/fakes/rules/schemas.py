"""The parts of JSON Schema that each vendor's strict mode takes."""

import re

from tests.fakes.seen import require

FORMATS = ("date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
NEVER_STRICT = (
    *("oneOf", "patternProperties", "propertyNames", "uniqueItems", "contains"),
    *("minProperties", "maxProperties", "minLength", "maxLength"),
)
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxItems")
TYPING = ("type", "anyOf", "$ref", "enum", "const")


def walk(schema, depth=1):
    """Each schema inside `schema`, with how many objects deep it lies."""
    if not isinstance(schema, dict):
        return
    yield schema, depth
    for child in schema.get("properties", {}).values():
        yield from walk(child, depth + 1)
    nested = [schema.get("items"), *schema.get("$defs", {}).values(), *schema.get("definitions", {}).values()]
    for key in ("anyOf", "allOf", "oneOf", "prefixItems"):
        nested += schema.get(key, [])
    for child in nested:
        yield from walk(child, depth)


def _has_type(schema, name):
    kind = schema.get("type")
    return name in kind if isinstance(kind, list) else kind == name


def _is_object(schema):
    return _has_type(schema, "object") or "properties" in schema


def _target(root, reference, owner):
    node = root
    for key in reference.split("/")[1:]:
        node = node.get(key, {})
    require(reference.startswith("#") and node, f"Invalid schema for {owner}: no target for '{reference}'.")
    return node


def check_parameters(root, owner):
    """What holds for a tool, strict or not."""
    require("properties" in root, f"Invalid schema for {owner}: object schema missing properties.")
    for schema, _ in walk(root):
        itemless = _has_type(schema, "array") and "items" not in schema
        require(not itemless, f"Invalid schema for {owner}: array schema missing items.")


def check_grammar(root):
    """llama.cpp's compiler takes only anchored patterns, with no escapes for classes and no lookaround."""
    for schema, _ in walk(root):
        pattern = schema.get("pattern", "^$")
        compiles = re.fullmatch(r"\^.*\$", pattern) and not re.search(r"\\[dwsDWSb]|\(\?", pattern)
        require(compiles and schema.get("maxLength", 0) < 2000, "model runner has unexpectedly stopped", 500)


def check_openai(root, owner):
    def need(condition, problem):
        require(condition, f"Invalid schema for {owner}: {problem}.", code="invalid_json_schema")

    need(root.get("type") == "object" and "anyOf" not in root, "the root must be an object")
    nodes = list(walk(root))
    need(sum(len(schema.get("properties", {})) for schema, _ in nodes) <= 5000, "too many properties")
    for schema, depth in nodes:
        for key in (*NEVER_STRICT, "default", "allOf"):
            need(key not in schema, f"'{key}' is not permitted")
        need(any(key in schema for key in TYPING), "a schema must have a 'type' key")
        need(schema.get("format", "date") in FORMATS, f"'{schema.get('format')}' is not a valid format")
        need(not re.search(r"\(\?<?[=!]", schema.get("pattern", "")), "regex lookaround is not supported")
        if "$ref" in schema:
            need(len(schema) == 1, "$ref cannot have siblings")
            _target(root, schema["$ref"], owner)
        if _has_type(schema, "array"):
            need(isinstance(schema.get("items"), dict), "an array needs 'items'")
        if _is_object(schema):
            need(depth <= 10, "objects are nested more than 10 deep")
            need(schema.get("additionalProperties") is False, "'additionalProperties' must be false")
            need("properties" in schema, "an object needs 'properties'")
            complete = set(schema.get("required", [])) == set(schema["properties"])
            need(complete, "'required' must list every key in 'properties'")


def check_claude(root, owner):
    def need(condition, problem):
        require(condition, f"Invalid schema for {owner}: {problem}.")

    for schema, _ in walk(root):
        for key in (*NEVER_STRICT, *BOUNDS):
            need(key not in schema, f"'{key}' is not supported")
        need(schema.get("minItems", 0) <= 1, "'minItems' must be 0 or 1")
        need(
            schema.get("format", "uri") in (*FORMATS, "uri"),
            f"format '{schema.get('format')}' is not supported",
        )
        if _is_object(schema):
            need(schema.get("additionalProperties") is False, "'additionalProperties' must be false")

    finished = set()

    def follow(schema, trail):
        for reference in {node["$ref"] for node, _ in walk(schema) if "$ref" in node} - finished:
            need(reference not in trail, "recursive schemas are not supported")
            follow(_target(root, reference, owner), {*trail, reference})
            finished.add(reference)

    follow(root, set())


def check_claude_totals(strict_tools, output_schemas, claude):
    limited = claude.schema_limits
    require(len(strict_tools) <= (20 if limited else 256), "Too many strict tools.")
    optional = unions = 0
    for root in [*strict_tools, *output_schemas]:
        for schema, _ in walk(root):
            for name, child in schema.get("properties", {}).items():
                optional += name not in schema.get("required", [])
                unions += "anyOf" in child or isinstance(child.get("type"), list)
    require(not limited or optional <= 24, "Schemas contain too many optional parameters.")
    require(not limited or unions <= 16, "Schemas contain too many parameters with union types.")
