import datetime
import enum
import functools
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel

from nbprovider.errors import InputError
from nbprovider.tools.tool import Tool
from nbprovider.typed.validation import Invalid


class Meal(enum.Enum):
    LUNCH = "lunch"


class Guest(BaseModel):
    name: str


def test_required_plain_parameters_give_a_strict_schema():
    def weather(city: Annotated[str, "Where."], title: int):
        """Look outside."""
        return city * title

    tool = Tool(weather)
    assert tool.spec == (
        "weather",
        "Look outside.",
        {
            "type": "object",
            "properties": {"city": {"type": "string", "description": "Where."}, "title": {"type": "integer"}},
            "required": ["city", "title"],
            "additionalProperties": False,
        },
    )
    assert tool("ab", title=2) == "abab"
    with pytest.raises(Invalid, match="other"):
        tool.bind({"city": "a", "title": 1, "other": 2})


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    a (int): The first\n        number.\n    b: The second.",
        "Parameters\n----------\na : int\n    The first\n    number.\nb\n    The second.",
        ":param int a: The first\n    number.\n:param b: The second.",
    ],
)
@pytest.mark.parametrize("after", ["", "\n\nReturns\n-------\nThe sum."])
def test_docstring_styles(section, after):
    def add(a: int, b: int): ...

    add.__doc__ = f"Add.\n\n{section}{after}"
    spec = Tool(add).spec
    assert [p["description"] for p in spec.parameters["properties"].values()] == [
        "The first number.",
        "The second.",
    ]
    assert spec.description.split() == f"Add.{after}".split()


def test_the_function_gets_real_objects_and_its_own_defaults():
    log = []

    def book(meal: Meal, /, day: "datetime.date", *, guests: list[Guest], into: list = log, **tips: float):
        return meal, day, guests, into is log, tips

    arguments = {"meal": "lunch", "day": "2026-03-01", "guests": [{"name": "Al"}], "cook": "2"}
    expected = (Meal.LUNCH, datetime.date(2026, 3, 1), [Guest(name="Al")], True, {"cook": 2.0})
    assert Tool(book).bind(arguments)() == expected


def test_bound_arguments_and_text_defaults_stay_private():
    def query(
        lock: threading.Thread, sql: str, table: str, dsn="hush", n=5, by: Literal["a", "b"] = "a", **rest
    ):
        return table

    tool = Tool(functools.partial(query, None, table="hush"))
    defaults = {name: schema.get("default") for name, schema in tool.spec.parameters["properties"].items()}
    assert defaults == {"sql": None, "dsn": None, "n": 5, "by": "a"}
    assert "hush" not in str(tool.spec)
    assert tool.bind({"sql": "", "table": "other"})() == "hush"


def test_methods_lambdas_and_callable_objects():
    class Till:
        def größe(self, n: int): ...

        async def __call__(self, n: int): ...

    tools = [Tool(Till().größe), Tool(lambda n: n), Tool(Till())]
    assert [(t.spec.name, t.is_async) for t in tools] == [("gr__e", False), ("lambda", False), ("Till", True)]
    assert all(tool.spec.parameters["required"] == ["n"] for tool in tools)


def test_a_raw_schema_is_unchanged_and_so_are_the_arguments():
    schema = {"title": "T", "type": "object", "properties": {"tags": {"type": "array"}}}
    tool = Tool(lambda tags: tags.pop(), name="pop", description="Pop.", parameters=schema)
    arguments = {"tags": [1]}
    assert tool.spec == ("pop", "Pop.", schema)
    assert tool.bind(arguments)() == 1
    assert arguments == {"tags": [1]}
    with pytest.raises(Invalid):
        tool.bind({"tags": 1})


def test_wrapping_a_tool_keeps_what_is_not_changed():
    first = Tool(lambda **given: given, name="a", description="Kept.", parameters={"required": ["x"]})
    assert Tool(first, name="b").spec == ("b", "Kept.", {"required": ["x"]})


def takes_thread(thread: threading.Thread): ...
def takes_unknown(value: "Unknown"): ...  # noqa: F821
def yields():
    yield


@pytest.mark.parametrize(
    ("function", "options", "expected"),
    [
        (takes_thread, {}, "functools.partial"),
        (takes_unknown, {}, "Unknown"),
        (yields, {}, "generator"),
        (Guest, {}, "a class"),
        (3, {}, "int"),
        (len, {"name": "a b"}, "name of a tool"),
        (len, {"parameters": {"type": "array"}}, "object"),
    ],
)
def test_what_cannot_be_a_tool_is_refused(function, options, expected):
    with pytest.raises(InputError, match=expected):
        Tool(function, **options)


@pytest.mark.parametrize(
    "after", ["Never call it twice.", "Note:\n    It is slow.", "Returns:\n    The sum."]
)
def test_what_follows_the_parameters_stays_in_the_description(after):
    def add(a: int): ...

    add.__doc__ = f"Add.\n\nArgs:\n    a: The first.\n\n{after}"
    assert Tool(add).spec.description == f"Add.\n\n{after}"


def test_annotations_that_the_model_never_fills_in_need_not_exist():
    def load(db: "Engine", meal: "Meal", guests: list["Guest"]) -> "pd.DataFrame":  # noqa: F821
        return meal

    assert Tool(functools.partial(load, db=None)).bind({"meal": "lunch", "guests": "[]"})() is Meal.LUNCH
