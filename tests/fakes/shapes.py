"""Checks a body against the official SDKs' parameter types and botocore's service model.

Importing an SDK takes seconds, so its types are reduced to plain data once per version, in __pycache__.
"""

import collections.abc
import enum
import functools
import importlib
import json
import re
import types
import typing
import uuid
from importlib.metadata import version
from pathlib import Path

from tests.fakes.seen import Refusal, digest

SOURCES = {
    "responses": ("openai", "types.responses.response_create_params", "ResponseCreateParamsBase"),
    "chat_completions": ("openai", "types.chat.completion_create_params", "CompletionCreateParamsBase"),
    "anthropic_messages": ("anthropic", "types.message_create_params", "MessageCreateParamsBase"),
    "bedrock_converse": ("botocore", "bedrock-runtime", "ConverseStreamRequest"),
    "gemini_content": ("google-genai", "google.genai.types", None),
}
SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
JSON_TYPES = SCALARS | {list: "array", dict: "object"}
AWS_SCALARS = {"blob": "string", "long": "integer", "float": "number", "double": "number"}
ANYTHING = {}
NOTHING = {"choices": []}


def _from_type(annotation, records):
    import typing_extensions as extensions

    origin, arguments = extensions.get_origin(annotation), extensions.get_args(annotation)
    if origin in (extensions.Required, extensions.NotRequired, extensions.Annotated):
        return _from_type(arguments[0], records)
    if origin in (typing.Literal, extensions.Literal):
        return {"enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        choices = [_from_type(argument, records) for argument in arguments]
        return {"choices": [leaf for choice in choices for leaf in choice.get("choices", [choice])]}
    if origin in (dict, collections.abc.Mapping):
        return {"type": "object", "values": _from_type(arguments[1], records)}
    if origin is not None:
        is_list = issubclass(origin, collections.abc.Iterable) and origin.__name__ != "IO"
        return {"type": "array", "items": _from_type(arguments[0], records)} if is_list else NOTHING
    if extensions.is_typeddict(annotation):
        name = f"{annotation.__module__}.{annotation.__name__}"
        if name not in records:
            records[name] = {}
            hints = extensions.get_type_hints(annotation, include_extras=True)
            records[name] = {
                "type": "object",
                "fields": {key: _from_type(hint, records) for key, hint in hints.items()},
                "required": [key for key, hint in hints.items() if "Required[" in repr(hint)],
            }
        return {"record": name}
    if hasattr(annotation, "model_fields"):
        name = annotation.__name__
        if name not in records:
            records[name] = {}
            fields = {field.alias: field.annotation for field in annotation.model_fields.values()}
            records[name] = _optional_fields(fields, records)
        return {"record": name}
    if isinstance(annotation, enum.EnumType):
        return {"enum": [member.value for member in annotation]}
    if annotation is bytes:
        return {"type": "string"}
    if annotation in (object, typing.Any):
        return ANYTHING
    # What remains, such as a path or a response object, has no JSON form.
    return {"type": SCALARS[annotation]} if annotation in SCALARS else NOTHING


def _optional_fields(annotations, records):
    fields = {key: _from_type(annotation, records) for key, annotation in annotations.items()}
    return {"type": "object", "fields": fields, "required": []}


def _from_google(sdk, records):
    """The SDK has a type for each field of the body, but none for the body."""
    fields = {
        "contents": list[sdk.Content],
        "systemInstruction": sdk.Content,
        "tools": list[sdk.Tool],
        "toolConfig": sdk.ToolConfig,
        "generationConfig": sdk.GenerationConfig,
        "safetySettings": list[sdk.SafetySetting],
        "serviceTier": sdk.ServiceTier,
        "cachedContent": str,
        "continuationToken": str,
    }
    return _optional_fields(fields, records)


def _from_aws(shape, records):
    limits = {key: shape.metadata[key] for key in ("min", "max", "pattern", "enum") if key in shape.metadata}
    match shape.type_name:
        case "structure" if shape.is_document_type:
            return ANYTHING
        case "structure":
            if shape.name not in records:
                records[shape.name] = {}
                members = {k: v for k, v in shape.members.items() if "location" not in v.serialization}
                records[shape.name] = {
                    "type": "object",
                    "fields": {key: _from_aws(member, records) for key, member in members.items()},
                    "required": [key for key in shape.required_members if key in members],
                } | ({"min": 1, "max": 1} if shape.is_tagged_union else {})
            return {"record": shape.name}
        case "list":
            return {"type": "array", "items": _from_aws(shape.member, records)} | limits
        case "map":
            return {"type": "object", "values": _from_aws(shape.value, records)} | limits
        case name:
            return {"type": AWS_SCALARS.get(name, name)} | limits


def _compile(package, module, name):
    records = {}
    if package == "google-genai":
        root = _from_google(importlib.import_module(module), records)
        return records | {"root": root}
    if package == "botocore":
        from botocore.session import get_session

        root = _from_aws(get_session().get_service_model(module).shape_for(name), records)
    else:
        root = _from_type(getattr(importlib.import_module(f"{package}.{module}"), name), records)
        records[root["record"]]["fields"]["stream"] = {"type": "boolean"}
    return records | {"root": records[root["record"]]}


@functools.cache
def load(wire):
    here = Path(__file__)
    stamp = digest(version(SOURCES[wire][0]), here.read_text(encoding="utf-8"))
    path = here.parent / "__pycache__" / f"{wire}.{stamp}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        draft.write_text(json.dumps(_compile(*SOURCES[wire])))
        draft.replace(path)
    return json.loads(path.read_text())


def _fault(value, shape, records, path):
    """The path and description of the first thing wrong, or None."""
    shape = records[shape["record"]] if "record" in shape else shape
    if "choices" in shape:
        return _choice_fault(value, shape["choices"], records, path)
    kind = JSON_TYPES[type(value)]
    if shape.get("type", kind) != kind and (shape["type"], kind) != ("number", "integer"):
        return path, f"expected {shape['type']}, got {kind}"
    if "enum" in shape and value not in shape["enum"]:
        return path, f"{value!r:.60} is not one of {shape['enum']}"
    if "min" in shape or "max" in shape:
        size = value if kind in ("integer", "number") else len(value)
        if not shape.get("min", size) <= size <= shape.get("max", size):
            return path, f"size or value {size} is outside {shape.get('min')} to {shape.get('max')}"
    if "pattern" in shape and not re.fullmatch(shape["pattern"], value):
        return path, f"must match {shape['pattern']}"
    if "fields" in shape:
        if unknown := [key for key in value if key not in shape["fields"]]:
            return (*path, unknown[0]), "unknown field"
        if missing := [key for key in shape["required"] if key not in value]:
            return (*path, missing[0]), "field required"
        children = ((key, item, shape["fields"][key]) for key, item in value.items())
    elif "values" in shape:
        children = ((key, item, shape["values"]) for key, item in value.items())
    elif "items" in shape:
        children = ((index, item, shape["items"]) for index, item in enumerate(value))
    else:
        return None
    return next(filter(None, (_fault(item, of, records, (*path, key)) for key, item, of in children)), None)


def _choice_fault(value, choices, records, path):
    def tag_fits(choice):
        fields = records.get(choice.get("record"), {}).get("fields", {})
        tags = [tag for tag in ("type", "role") if isinstance(value, dict) and tag in value and tag in fields]
        return all(value[tag] in fields[tag].get("enum", [value[tag]]) for tag in tags)

    faults = []
    for choice in filter(tag_fits, choices):
        if not (fault := _fault(value, choice, records, path)):
            return None
        faults.append(fault)
    return max(faults, key=lambda fault: len(fault[0]), default=(path, "unknown type or role"))


def validate(wire, body, host):
    records = load(wire)
    if fault := _fault(body, records["root"], records, ()):
        where, problem = ".".join(map(str, fault[0])), fault[1]
        if problem == "unknown field":
            refuse_field(host, where)
        raise Refusal(f"Invalid '{where}': {problem}.", code="invalid_value")


def refuse_field(host, field):
    status, message, code = host.unknown_field
    raise Refusal(message.format(field=field), status, code)


def without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}
