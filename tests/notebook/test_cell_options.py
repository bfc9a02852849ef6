"""The `%%llm` line, as people type it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider import InputError
from nbprovider.engine.options import OPTIONS
from nbprovider.notebook.cell_options import BY_FLAG, CellOptions, parse_cell_options


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {}),
        ("  ollama/qwen3:8b --once  # try it", {"model": "ollama/qwen3:8b", "once": True}),
        ('-s "Costs $5 {x}, isn\'t \\"it\\" \\d"', {"system": 'Costs $5 {x}, isn\'t "it" \\d'}),
        ("-s “Be brief”", {"system": "Be brief"}),
        ("-s ''", {"system": ""}),
        ("--system='Be brief' --max-tokens=2,000", {"system": "Be brief", "max_tokens": 2000}),
        ("-t Literal['a', 'b c']", {"type": "Literal['a', 'b c']"}),
        ("--type \"Literal['a', 'b']\"", {"type": "Literal['a', 'b']"}),
        (
            '--let a=df["x y"] --let "b=1 + 2" --let c="f(1, 2)"',
            {"let": [("a", 'df["x y"]'), ("b", "1 + 2"), ("c", "f(1, 2)")]},
        ),
        (
            '--param stop=["\\n", "b"] --param u="ann" --param \'o={"a": 1}\'',
            {"params": [("stop", ["\n", "b"]), ("u", "ann"), ("o", {"a": 1})]},
        ),
        (
            "--attach C:\\data\\ann's.png --attach 'my file.pdf'",
            {"attach": ["C:\\data\\ann's.png", "my file.pdf"]},
        ),
        ("--no-fast -f md --temperature 0", {"fast": False, "format": "markdown", "temperature": 0}),
    ],
)
def test_lines(line, expected):
    keywords = {name: value for name, value in expected.items() if name in OPTIONS and name != "model"}
    own = {name: value for name, value in expected.items() if name not in keywords}
    assert parse_cell_options(line) == CellOptions(**own, keywords=keywords)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("What is a p-value?", "prompt goes on the lines below"),
        ("--temprature 1", "Did you mean `--temperature`"),
        ("—once", "Did you mean `--once`"),
        ("-s", "needs a value"),
        ("-o --once", "needs a value"),
        ("-o my-result", "a variable's name"),
        ("--max-tokens many", "a whole number"),
        ("--effort hihg", "Did you mean `high`"),
        ("-f image", "not supported"),
        ("--param top_p", "KEY=JSON"),
        ('-s "open', "never closed"),
        ("-t list[int", "never closed"),
        ("--once -c other", "cannot be used together"),
        ("-s a -s b", "twice"),
        ("--sample 3", "needs --each"),
        ("-s " + "x" * 200_000, "over 100,000"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes(line, message):
    with pytest.raises(InputError, match=message):
        parse_cell_options(line)


@settings(derandomize=True)
@given(st.lists(st.sampled_from([*BY_FLAG, *"  \"'“”[]()\\=#-1²a"]) | st.text(max_size=3)))
def test_any_line_parses_or_is_refused(pieces):
    try:
        assert isinstance(parse_cell_options("".join(pieces)), CellOptions)
    except InputError as error:
        assert error.cause


@settings(derandomize=True)
@given(st.text().filter(lambda text: not text.endswith("\\")))
def test_any_text_can_be_quoted(text):
    assert parse_cell_options('-s "' + text.replace('"', '\\"') + '"').keywords["system"] == text
