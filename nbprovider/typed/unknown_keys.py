"""Finds the keys that a type's schema forbids. pydantic would drop them, and fill in defaults."""

from typing import Any

from nbprovider.messages import Json

Steps = tuple[str | int, ...]


def unknown_keys(value: Any, root: Json) -> list[Steps]:
    """The path of each. `root` is a schema that pydantic wrote."""
    # The branches of a recursive union would otherwise check each level twice as often as the last.
    checked: dict[tuple[int, int], list[Steps]] = {}

    def resolved(schema: Any) -> Json:
        if not isinstance(schema, dict):
            return {}
        found: Json = root.get("$defs", {}).get(schema.get("$ref", "").removeprefix("#/$defs/"), schema)
        return found

    def check(value: Any, schema: Any) -> list[Steps]:
        if not isinstance(value, dict | list) or not (schema := resolved(schema)):
            return []
        if (key := (id(value), id(schema))) not in checked:
            checked[key] = search(value, schema)
        return checked[key]

    def search(value: Any, schema: Json) -> list[Steps]:
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            possible = (branch for branch in map(resolved, branches) if _could_be(value, branch))
            return min((check(value, branch) for branch in possible), key=len, default=[])
        if isinstance(value, list):
            named, rest = dict(enumerate(schema.get("prefixItems", ()))), schema.get("items")
        else:
            patterned = next(iter(schema.get("patternProperties", {}).values()), None)
            named, rest = schema.get("properties", {}), schema.get("additionalProperties", patterned)
        found: list[Steps] = []
        for step, item in enumerate(value) if isinstance(value, list) else value.items():
            rule = named.get(step, rest)
            found += [(step,)] if rule is False else [(step, *steps) for steps in check(item, rule)]
        return found

    return check(value, root)


def _could_be(value: Any, branch: Json) -> bool:
    if isinstance(value, list):
        return bool(branch.get("type", "array") == "array")
    tags = {name: rule["const"] for name, rule in branch.get("properties", {}).items() if "const" in rule}
    return (
        branch.get("type", "object") == "object"
        and all(name in value for name in branch.get("required", ()))
        and all(value.get(name, tag) == tag for name, tag in tags.items())
    )
