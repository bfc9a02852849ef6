import dataclasses
import datetime
import enum
import socket
import subprocess
import sys
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator
from typing_extensions import TypedDict

from nbprovider.errors import InputError
from nbprovider.typed.validation import Invalid, Validator

INTEGERS = {"type": "array", "items": {"type": "integer"}}


class Size(enum.Enum):
    SMALL = "small"


class Book(BaseModel):
    model_config = ConfigDict(strict=True)
    title: str
    due: datetime.date

    @field_validator("title")
    @classmethod
    def known(cls, title):
        if title != "Emma":
            raise ValueError(f"{title} is unknown")
        return title


@dataclasses.dataclass
class Point:
    x: int


class Row(TypedDict):
    size: Size


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        (Book, {"title": "Emma", "due": "2026-01-02"}, Book(title="Emma", due=datetime.date(2026, 1, 2))),
        (list[Point], [{"x": 1}], [Point(1)]),
        (Row, {"size": "small"}, {"size": Size.SMALL}),
        (Literal["bug", "praise"], "bug", "bug"),
    ],
)
def test_json_becomes_the_type(kind, given, value):
    assert Validator.for_type(kind).validate(given) == value


def test_a_schema_has_no_titles_but_keeps_a_field_of_that_name():
    assert Validator.for_type(Book).schema == {
        "type": "object",
        "properties": {"title": {"type": "string"}, "due": {"type": "string", "format": "date"}},
        "required": ["title", "due"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("make", "kind", "given", "expected"),
    [
        (Validator.for_type, list[Point], [{"x": "hush"}], "$[0].x: Input should be a valid integer"),
        (Validator.for_type, Literal["a", "b"], "hush", "'a' or 'b'"),
        (Validator.for_type, list[Literal["a" * 99]], ["hush"] * 99, "$[1]"),
        (
            Validator.for_schema,
            {"properties": {"a": {"enum": [1]}}},
            {"a": "hush"},
            "$.a: it is not one of 1",
        ),
        (Validator.for_schema, {"required": ["a", "b"]}, {"a": "hush"}, '"b" is a required'),
    ],
)
def test_the_detail_is_short_and_quotes_no_value(make, kind, given, expected):
    with pytest.raises(Invalid) as caught:
        make(kind).validate(given)
    assert expected in caught.value.detail
    assert "hush" not in caught.value.detail
    assert len(caught.value.detail) <= 512


@pytest.mark.parametrize("kind", [threading.Thread, 5, "Undefined", list["Undefined"]])  # noqa: F821
def test_an_unusable_type_is_refused(kind):
    with pytest.raises(InputError, match="type cannot be used"):
        Validator.for_type(kind)


@pytest.mark.parametrize(
    "schema", [{"type": "text"}, [], {"enum": {1}}, {"items": {"$ref": "#/$defs/gone"}}, {"pattern": "("}]
)
def test_an_unusable_schema_is_refused(schema):
    with pytest.raises(InputError, match="JSON Schema"):
        Validator.for_schema(schema)


def test_local_references_are_followed():
    validator = Validator.for_schema({"items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}})
    assert validator.validate([1]) == [1]
    with pytest.raises(Invalid):
        validator.validate(["1"])


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(InputError, match="Nothing is fetched"):
            Validator.for_schema({"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema"})
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_dict_type_loads_none_of_the_format_checkers_that_jupyter_installs():
    code = (
        "import sys; from nbprovider.typed.output import output_type;"
        "assert output_type({'type': 'integer'}).read('1').value == 1;"
        "assert not {'jsonschema', 'rfc3987_syntax', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("kind", "given", "words"),
    [
        (Book, {"title": "Ulysses", "due": "2026-01-02"}, "$.title: Ulysses is unknown"),
        (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "cow"}, "'cat', 'dog'"),
    ],
)
def test_a_validators_own_words_are_kept(kind, given, words):
    with pytest.raises(Invalid) as caught:
        Validator.for_type(kind).validate(given)
    assert words in caught.value.detail


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        (dict[str, list[int]], {"counts": "[400, 17]"}, {"counts": [400, 17]}),
        (list[Point] | None, '["{\\"x\\": 1}"]', [Point(1)]),
        (tuple[str, list[int] | Point], ["[1]", "[1]"], ("[1]", [1])),
        (list[int] | str, "[1]", "[1]"),
    ],
)
def test_json_in_a_string_is_read_only_where_no_string_fits(kind, given, value):
    assert Validator.for_type(kind).validate(given) == value


@pytest.mark.parametrize("given", ["[400, 17", "400, 17", '["a"]'])
def test_a_string_that_is_cut_off_or_wrong_stays_invalid(given):
    for validator in (Validator.for_type(list[int]), Validator.for_schema(INTEGERS)):
        with pytest.raises(Invalid):
            validator.validate(given)
        assert validator.validate("[1]") == [1]
