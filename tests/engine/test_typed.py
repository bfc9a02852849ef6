"""Typed results, and the order in which a bad one is mended."""

import dataclasses
import json
from typing import Literal

import pydantic
import pytest

from nbprovider import Chat, InputError, MalformedOutput, ask
from nbprovider.typed.output import output_type
from tests.fakes import Call, Fail, Say


class Line(pydantic.BaseModel):
    item: str = pydantic.Field(min_length=1)
    count: int = pydantic.Field(1, ge=1)


class Invoice(pydantic.BaseModel):
    lines: list[Line]
    note: str | None = None


class Tree(pydantic.BaseModel):
    children: list["Tree"]


@dataclasses.dataclass
class Point:
    x: int


Topic = Literal["bug", "praise"]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}, "required": ["n"]}
GOOD, BAD = Say('{"x": 1}'), Say('{"x": "many"}')


@pytest.mark.parametrize(
    ("type", "data", "value"),
    [
        (
            Invoice,
            {"lines": [{"item": "a", "count": 2}], "note": None},
            Invoice(lines=[Line(item="a", count=2)]),
        ),
        (list[Line], {"value": [{"item": "a", "count": 1}]}, [Line(item="a")]),
        (Topic, {"value": "bug"}, "bug"),
        (Point, {"x": 1}, Point(1)),
        (Tree, {"children": [{"children": []}]}, Tree(children=[Tree(children=[])])),
        (dict[str, int], {"a": 1}, {"a": 1}),
        (SCHEMA, {"n": 3}, {"n": 3}),
    ],
)
def test_types_on_every_wire(any_wire, type, data, value):
    any_wire.queue(Say(json.dumps(data)))
    reply = ask("Extract", type=type)
    assert (reply.value, reply.notes, len(any_wire.requests)) == (value, (), 1)


def test_the_providers_own_schema_mode_is_used(any_wire):
    any_wire.queue(GOOD)
    ask("Extract", type=Point)
    assert (
        any_wire.requests[0].json.keys()
        & {
            "text",
            "response_format",
            "output_config",
            "outputConfig",
            "format",
        }
        or "responseJsonSchema" in any_wire.requests[0].json["generationConfig"]
    )


@pytest.mark.parametrize(
    ("type", "text", "value", "notes"),
    [
        (Point, '```json\n{"x": 1}\n```', Point(1), ()),
        (Point, "{'x': 1,}", Point(1), ("JSON repaired",)),
        (Point, 'Sure:\n```json\n{"x": 1}\n```\nAnything else?', Point(1), ("JSON repaired",)),
        (Point, 'Here it is: {"x": 1}', Point(1), ("JSON repaired",)),
        (list[int], "[1, 2]", [1, 2], ()),
        (Topic, "bug", "bug", ("JSON repaired",)),
    ],
)
def test_deterministic_repair_costs_nothing(connect, type, text, value, notes):
    server = connect()
    server.queue(Say(text))
    reply = ask("Extract", type=type)
    assert (reply.value, reply.notes, len(server.requests)) == (value, notes, 1)


@pytest.mark.parametrize(("setting", "model"), [("", "small"), (" mender ", "mender")])
def test_the_overseer_is_isolated_and_counted(connect, setting, model):
    def tool() -> None: ...

    server = connect()
    connect.configure(output_repair_model=setting)
    server.queue(Say("Hello"), BAD, GOOD)
    chat = Chat(system="Secret system", tools=[tool])
    chat.ask("Earlier secret")
    reply = chat.ask("Extract", type=Point)
    overseer = server.requests[2]
    assert (reply.value, reply.notes) == (Point(1), (f"repaired by gateway/{model}",))
    assert (overseer.model, overseer.tool_names, b"ecret" in overseer.body) == (model, [], False)
    assert json.loads(overseer.prompt)["candidate"] == BAD.text
    assert reply.usage.input_tokens == sum(seen.usage["input"] for seen in server.requests[1:])
    assert chat.history[-1].text == GOOD.text


@pytest.mark.parametrize("overseer", [BAD, Fail(400, "Flagged.")])
def test_a_failed_repair_is_followed_by_asking_again(connect, overseer):
    server = connect()
    server.queue(BAD, overseer, GOOD)
    assert ask("Extract", type=Point).value == Point(1)
    assert "not valid" in server.requests[2].prompt


def test_asking_again_is_bounded(connect):
    server = connect()
    server.default = BAD
    chat = Chat()
    with pytest.raises(MalformedOutput, match="After 4 attempts") as raised:
        chat.ask("Extract", type=Point)
    assert (len(server.requests), chat.history, "many" in str(raised.value)) == (5, [], False)


@pytest.mark.parametrize("text", ['{"value": [1, 2', "é" * 40_000])
def test_a_partial_or_oversized_text_never_reaches_the_overseer(connect, text):
    server = connect()
    server.queue(Say(pieces=[text]), Say('{"value": [1, 2, 3]}'))
    assert ask("Extract", type=list[int]).value == [1, 2, 3]
    assert "not valid" in server.requests[1].prompt


def test_a_reply_that_was_cut_short_is_never_repaired(connect):
    server = connect()
    server.queue(Say('{"value": [1, 2', stop="length"))
    with pytest.raises(MalformedOutput, match="cut short"):
        ask("Extract", type=list[int])
    assert len(server.requests) == 1


def test_tools_then_a_typed_result(any_wire):
    def measure() -> int:
        return 1

    any_wire.queue(Say(calls=[Call("measure")]), GOOD)
    assert ask("Measure", tools=[measure], type=Point).value == Point(1)


class Loose(pydantic.BaseModel):
    customer: str | None = None
    parts: "list[Loose] | Point | None" = None
    named: dict[str, Point] = {}


class Open(pydantic.BaseModel, extra="allow"):
    inner: Loose | None = None


@pytest.mark.parametrize(
    ("type", "data"),
    [
        (Loose, {"Customer": "Acme"}),
        (Loose, {"result": {"customer": "Acme"}}),
        (Loose, {"parts": [{"Customer": "Acme"}]}),
        (Loose, {"parts": {"x": 1, "y": "Acme"}}),
        (Loose, {"named": {"a": {"x": 1, "y": "Acme"}}}),
        (Open, {"inner": {"Customer": "Acme"}}),
        (tuple[int, Loose], {"value": [1, {"Customer": "Acme"}]}),
    ],
)
def test_a_key_that_the_schema_forbids_is_invalid(type, data):
    with pytest.raises(ValueError, match="unknown key") as raised:
        output_type(type).read(json.dumps(data))
    assert "Acme" not in str(raised.value)


def test_a_type_that_allows_extras_stays_open():
    assert output_type(Open).read('{"more": {"a": 1}}').value.more == {"a": 1}


@pytest.mark.parametrize(
    "text", ['A: {"x": 1} or {"x": 2}', 'So {"a": {"x": 1}', '```\n{"x": 1}\n```\nor\n```\n{"x": 2}\n```']
)
def test_json_among_prose_is_never_guessed_at(text):
    with pytest.raises(ValueError, match="JSON"):
        output_type(Point).read(text)


@pytest.mark.parametrize("type", [{"name": "str"}, {"title": "str", "format": "str"}, {"name": str}, {}])
def test_a_dict_that_is_no_schema_is_refused_unsent(connect, type):
    server = connect()
    with pytest.raises(InputError, match="any answer"):
        ask("Extract", type=type)
    assert server.requests == []


@pytest.mark.parametrize("answer", ["I cannot tell.", '{"value": "neutral"}'])
def test_a_label_that_the_repairer_guessed_is_not_the_answer(connect, answer):
    server = connect()
    server.queue(Say(answer), Say('{"value": "praise"}'), Say('{"value": "bug"}'))
    assert ask("It crashes", type=Topic).value == "bug"
    assert [b"It crashes" in seen.body for seen in server.requests] == [True, False, True]


@pytest.mark.parametrize(
    "answer", ["I would call this Praise.", "这是praise的内容", r'{"label": "\npraise"}']
)
def test_a_label_that_the_answer_gave_is_repaired(connect, answer):
    server = connect()
    server.queue(Say(answer), Say('{"value": "praise"}'))
    assert ask("Thanks", type=Topic).value == "praise"
    assert len(server.requests) == 2
