import json

import pytest

from nbprovider.request import ToolSpec
from nbprovider.wire.portable_schemas import for_grammar, tool_parameters
from nbprovider.wire.quirks import Quirks

NO_REFERENCES = Quirks(tool_schema_references=False)


def having(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("rule", "sent"),
    [
        ({"pattern": r"^\d{4}$"}, {"pattern": "^[0-9]{4}$"}),
        ({"pattern": "^(ab|cd)-[A-Z_]+$"}, {"pattern": "^(ab|cd)-[A-Z_]+$"}),
        ({"maxLength": 20}, {"maxLength": 20}),
        ({"maxLength": 5000, "description": "A note."}, {"description": "A note. (maxLength: 5000)"}),
        *(
            ({"pattern": pattern}, {"description": f"(pattern: {pattern})"})
            for pattern in (
                "[0-9]{4}",
                r"^\w+$",
                r"^[\d.]+$",
                "^(?!x).$",
                "^a|b$",
                "^(a{99}){99}$",
                "^a{5000}$",
            )
        ),
    ],
)
def test_a_grammar_gets_only_rules_that_it_can_hold(rule, sent):
    schema = having(pattern={"type": "array", "items": rule})
    assert for_grammar(schema, Quirks()) == having(pattern={"type": "array", "items": sent})
    assert for_grammar(schema, Quirks(any_schema_pattern=True)) == schema


def test_references_are_written_out_until_they_recur():
    node = having(kind={"const": "leaf"}, next={"$ref": "#/$defs/Node"})
    schema = having(root={"$ref": "#/$defs/Node", "description": "First."}) | {"$defs": {"Node": node}}
    assert tool_parameters(ToolSpec("f", "", schema), NO_REFERENCES) == having(
        root=having(kind={"enum": ["leaf"]}, next={"type": "object"}) | {"description": "First."}
    )


def test_references_that_double_at_each_level_stay_small():
    levels = {f"d{n}": having(**dict.fromkeys("ab", {"$ref": f"#/$defs/d{n + 1}"})) for n in range(40)}  # noqa: RUF024
    schema = {"$ref": "#/$defs/d0", "$defs": levels}
    assert len(json.dumps(tool_parameters(ToolSpec("f", "", schema), NO_REFERENCES))) < 100_000


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        ({}, having()),
        ({"type": "object"}, having()),
        (having(a={"type": "array"}), having(a={"type": "array", "items": {}})),
    ],
)
def test_what_hosts_insist_on_is_filled_in(schema, sent):
    assert tool_parameters(ToolSpec("f", "", schema), Quirks()) == sent
