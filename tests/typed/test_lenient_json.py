import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider.typed.lenient_json import MAX_CHARACTERS, MAX_DEPTH, parse

scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
)


@pytest.mark.parametrize(
    "text", ['{"a": 1}', ' ```json\n{"a": 1}\n```\n', '```\n{"a": 1}```', '```json{"a":1}```']
)
def test_valid_json_is_not_a_repair(text):
    assert parse(text) == ({"a": 1}, False)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": [1, 2,],}', {"a": [1, 2]}),
        ("{'a': True, 'b': None, 'c': 'it\\'s \"so\"'}", {"a": True, "b": None, "c": 'it\'s "so"'}),
        ('{a: 1 "b": 2}', {"a": 1, "b": 2}),
        ('{"a": 1, // one\n /* two */ "b": 2}', {"a": 1, "b": 2}),
        ('{"code": " x = 1\n\ty\n"}', {"code": " x = 1\n\ty\n"}),
        (r'{"pattern": "\d+\.\\"}', {"pattern": "\\d+\\.\\"}),
        ('{"code": "print("a", "b")"}', {"code": 'print("a", "b")'}),
        ('{"text": "```json\\n{}\\n```",}', {"text": "```json\n{}\n```"}),
        ("```json\n[1, 2,]\n```", [1, 2]),
    ],
)
def test_repairs_keep_every_value_as_written(text, value):
    assert parse(text) == (value, True)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hush, no",
        "{{{",
        '{"hush": "data/ra',
        '{"hush": 12',
        '{"hush": tru}',
        '{"hush": }',
        '{"hush": 1,000}',
        '{"hush": NaN}',
        '{"hush": 1e999}',
        '{"hush": 1}{"hush": 2}',
        '{"hush": 1}{"b": 2}',
        '{"hush": 1} and more',
        '["hush", ...]',
        '```json\n{"hush": 1}',
    ],
)
def test_guesses_are_refused_without_quoting_the_text(text):
    with pytest.raises(ValueError, match="JSON") as caught:
        parse(text)
    assert "hush" not in repr(caught.value)
    assert caught.value.__context__ is None


def test_limits():
    assert parse("[" * MAX_DEPTH + "]" * MAX_DEPTH).value
    for depth in (MAX_DEPTH + 1, 100_000):
        with pytest.raises(ValueError, match="nested"):
            parse("[" * depth + "]" * depth)
    for text in (
        " " * MAX_CHARACTERS + "1",
        "[" * 500 + "1," + "]" * 500,
    ):
        with pytest.raises(ValueError, match="JSON"):
            parse(text)


@settings(derandomize=True, deadline=None)
@given(values, st.booleans())
def test_a_trailing_comma_changes_nothing(value, ascii_only):
    assert parse(f'{{"v": {json.dumps(value, ensure_ascii=ascii_only)},}}') == ({"v": value}, True)


@settings(derandomize=True, deadline=None)
@given(values, st.data())
def test_no_prefix_is_accepted(value, data):
    text = json.dumps({"v": value})
    with pytest.raises(ValueError, match="JSON"):
        parse(text[: data.draw(st.integers(0, len(text) - 1))])


@settings(derandomize=True, deadline=None)
@given(st.text("{}[]:,\"'\\/* \n1a-", max_size=20))
def test_any_text_gives_json_or_a_value_error(text):
    try:
        value = parse(f"[{text}]").value
    except ValueError as error:
        assert "JSON" in str(error)
    else:
        assert json.loads(json.dumps(value, allow_nan=False)) == value


def test_a_long_answer_is_repaired_too():
    assert parse("[" + "1," * 60_000 + "]") == ([1] * 60_000, True)
