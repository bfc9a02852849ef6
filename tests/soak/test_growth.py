"""Time grows no faster than the input, whatever the input repeats."""

import contextlib
import gc
import time
from pathlib import Path

import pytest

from nbprovider.context.scanner import scan
from nbprovider.engine.formats import code_blocks
from nbprovider.errors import NbProviderError
from nbprovider.notebook.cell_options import parse_cell_options
from nbprovider.notebook.render.cuts import cut_markdown
from nbprovider.notebook.render.formats import FORMATS
from nbprovider.notebook.words import split_words
from nbprovider.providers.config import parse_config
from nbprovider.typed import lenient_json
from nbprovider.wire import schemas
from nbprovider.wire.arguments import is_cut_off, parse_arguments
from nbprovider.wire.failures import classify
from nbprovider.wire.sse import ServerSentEvents
from tests.wire.test_decoding import EVENTS, PROVIDER, decode, framed

SMALL, LARGE = 15_000, 60_000
# Four times the input takes four times as long if linear, and sixteen if quadratic.
MOST_GROWTH = 8
NEGLIGIBLE_SECONDS = 0.05
MOST_SECONDS = 1.0

JSON_UNITS = [*"\"'\\[{ 1a", '\\"', " '", '{"a":', '"a', "[1,", "/*", "/* ", "a ", "```"]
MARKDOWN_UNITS = [
    *"[*_`$\\<&|> \n",
    *[
        "![",
        "[[]",
        "[a](",
        "[a](<",
        "[a]",
        "[]((",
        "*a ",
        "*_",
        "a* ",
        "`a``",
        "~~a ",
        "<a ",
        "&#",
        "a.",
        "a_",
    ],
    *["\\begin{align}", "\\begin{align}\n", "\\begin{align}\\begin{cases}"],
    *["$a ", "$$a", "\\(", "\\(a", "\\[", "\\[\n", "$$a\n", "> ", "- ", "- a\n", "a|b\n-|-\n", "[a]: <\n"],
]


def in_pieces(data):
    return [data[start : start + 16] for start in range(0, len(data), 16)]


def read_json(text):
    with contextlib.suppress(ValueError):
        lenient_json.parse(text)


def split_events(text):
    events = ServerSentEvents()
    for piece in in_pieces(text.encode()):
        events.feed(piece)


def read_config(text):
    parse_config(text, Path("config.toml"))


def draw(format):
    return lambda text: FORMATS[format].html(text, True)


READERS = {
    "arguments": (lambda text: (is_cut_off(text), parse_arguments([text])), JSON_UNITS),
    "lenient JSON": (lambda text: read_json("[" + text), JSON_UNITS),
    "error body": (lambda text: classify(PROVIDER, 400, {}, text), [*"<*a-[ &", "<script", "<a ", "sk-"]),
    "error message": (
        lambda text: classify(PROVIDER, 429, {"retry-after": text}, f'{{"message": "{text}"}}'),
        [*"*a-1 ,", "sk-", "a**", "*** ", "try again in 1"],
    ),
    "events": (split_events, ["a", "\r", "\n", "\r\n", "data:", "data:\n", "data:a\n\n", ":\n"]),
    "words": (split_words, [*"\"'([\\ a“", '\\"', "a'", "()", '"" ']),
    "magic line": (parse_cell_options, ["-", "a", "--tool a ", "--let a=1 ", "--param a=[", "="]),
    "references": (scan, [*"@`~>. \n", "@a ", "@{", "@a\n", "://", "` ``", "```\n", "@a(\n", "@数", "- "]),
    "code blocks": (code_blocks, ["`", "```\n", "```a\n", "\n", " ", "~~~\n"]),
    "config": (read_config, [*"[a\"' \n#", "[[provider]]\n", "a=[", "a={"]),
    "config address": (
        lambda text: read_config(f'[[provider]]\nname = "bedrock"\nbase_url = "{text}"'),
        ["a", "a-", "/", "http://"],
    ),
    "markdown": (draw("markdown"), MARKDOWN_UNITS),
    "markdown after a word": (lambda text: draw("markdown")("*a* " + text + "a"), MARKDOWN_UNITS),
    "markdown cuts": (cut_markdown, MARKDOWN_UNITS),
    "text": (draw("text"), ["<", "$", "\n"]),
    "json": (draw("json"), JSON_UNITS),
    "math": (draw("math"), ["$", "\\", "\\color ", "\\new", "{"]),
    "html": (draw("html"), ["<", "<b>", '<a href="', "<table>", "<a><p>", "&", "$"]),
}


def chain_of_definitions(size):
    count = size // 30
    links = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(count)}
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{count}": {"type": "string"}}}


def many_properties(size):
    names = [f"p{n}" for n in range(size // 10)]
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}


def seconds_for(read, value):
    """Processor time, which other programs hardly disturb."""
    gc.collect()
    gc.disable()
    began = time.thread_time()
    try:
        with contextlib.suppress(NbProviderError):
            read(value)
        return time.thread_time() - began
    finally:
        gc.enable()


def too_slow(read, make):
    """Blank, or the two times. Only what is slow twice running counts."""
    for _ in range(2):
        if (large := seconds_for(read, make(LARGE))) < NEGLIGIBLE_SECONDS:
            return ""
        small = seconds_for(read, make(SMALL))
        if large < min(small * MOST_GROWTH, MOST_SECONDS):
            return ""
    return f"{small:.2f} s, then {large:.2f} s"


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("name", READERS)
def test_repeated_text(name):
    read, units = READERS[name]
    found = {unit: too_slow(read, lambda size, unit=unit: unit * (size // len(unit))) for unit in units}
    assert not any(found.values()), str({unit: times for unit, times in found.items() if times})


def test_nested_html_is_bounded_by_the_limit_on_tags():
    """The sanitiser is quadratic in the nesting."""
    assert max(seconds_for(draw("html"), "<div>" * tags) for tags in (20_000, 200_000)) < 3


@pytest.mark.parametrize("make", [chain_of_definitions, many_properties])
def test_schemas(make):
    assert not too_slow(lambda schema: (schemas.closed(schema), schemas.output_format("a", schema)), make)


@pytest.mark.parametrize("wire", EVENTS)
def test_decoders(wire):
    for event in EVENTS[wire]:

        def repeated(size, event=event):
            return in_pieces(framed(wire, [event] * (size // 20)))

        assert not too_slow(lambda pieces: decode(wire, *pieces), repeated), event
