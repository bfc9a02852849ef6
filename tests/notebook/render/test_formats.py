import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider.notebook.render.cuts import cut_markdown
from nbprovider.notebook.render.formats import FORMATS
from nbprovider.notebook.render.highlight import CODE_OPENING
from nbprovider.notebook.render.markdown import markdown_html, parser
from nbprovider.notebook.render.maths import MATHML_OPENING
from nbprovider.notebook.render.other_hosts import with_styles
from tests.notebook.render.scenes import Page, Screen, attacks, everywhere
from tests.support.needs import ROOT

ACTIVE_TAGS = {"script", "style", "img", "iframe", "video", "audio", "svg", "link", "object", "form"}
INERT_ATTRIBUTES = {"style", "class", "href", "title", "rel", "start", "value", "max", "colspan", "rowspan"}
MATHML_ATTRIBUTES = {
    "hidden",
    "display",
    "displaystyle",
    "scriptlevel",
    "stretchy",
    "form",
    "lspace",
    "rspace",
    "width",
}
OUR_STYLES = re.findall("<style>.*?</style>", with_styles(CODE_OPENING + MATHML_OPENING))
FRAGMENTS = [
    *attacks("http://127.0.0.1:9").split("\n\n"),
    *"$\\`*_[]()<>\"'&|-=#{}x",
    *["$$", "\\(", "\\)", "\\[", "\\]", "```", "```python", "```html", "![", "1."],
    *[
        "\n",
        "\n\n",
        "\r",
        " ",
        "    ",
        "- ",
        "> ",
        "\ud83d",
        "\x00",
        "\x1b[2J",
        "&#36;",
        "<a href=",
        "</pre>",
    ],
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=25).map("".join)


def drawn(format, source):
    return FORMATS[format].html(source, True)


@settings(derandomize=True, deadline=None)
@given(texts)
def test_no_text_becomes_active_html(text):
    screen = Screen()
    everywhere(screen, text)
    assert screen.bytes_sent
    for data in screen.sent:
        html = data["text/html"]
        for style in OUR_STYLES:
            html = html.replace(style, "")
        for tag, attributes in Page(html).elements:
            assert tag not in ACTIVE_TAGS
            assert set(attributes) <= INERT_ATTRIBUTES | MATHML_ATTRIBUTES
            assert "background:" not in attributes.get("style", "")
            assert attributes.get("href", "http:").strip().lower().startswith(("http:", "https:", "mailto:"))


@settings(derandomize=True, deadline=None)
@given(st.text(" aZé数1,.;:?!'’()-_\t", max_size=12) | st.text(max_size=4))
def test_the_shortcut_for_plain_lines_agrees_with_the_parser(text):
    assert markdown_html(text) == parser().render(text)


BLOCKS = [
    "words\n",
    "\n",
    "- a\n",
    "  b\n",
    "1. c\n",
    "```\n",
    "# h\n",
    "> q\n",
    "===\n",
    "a|b\n",
    "-|-\n",
    "x\r\n",
]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(BLOCKS), max_size=14).map("".join), st.integers(0, 60))
def test_a_cut_changes_nothing_whatever_follows(text, length):
    cut = cut_markdown(text[:length])
    at = cut.at if cut else 0
    assert markdown_html(text[:at]) + markdown_html(text[at:]) == markdown_html(text)


@pytest.mark.parametrize(
    "text", ["$5 and $10", "$HOME/$USER", "List<int>", "<think>", "from $5-$10", "a $ b $ c"]
)
def test_prose_stays_as_written(text):
    html = markdown_html(text)
    assert Page(html).text.strip() == text
    assert html.count("$") == html.count("<span>$</span>")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("so $a_1 * b_2 * c$.", r"\(a_1 * b_2 * c\)"),
        (r"so \(a<b\)", r"\(a&lt;b\)"),
        (r"\[x^2\]", "$$x^2$$"),
        ("so\n$$\na\n=\nb\n$$", "$$a\n=\nb$$"),
        ("- so\n  \\[\n  a\n  - b\n  \\]", "$$a\n- b$$"),
        (r"$\color{red}{x}$", r"\(\color{red}{x}\)"),
        (r"\[ P(A) \]", "$$ P(A) $$"),
        ("the $n$th", r"\(n\)</span>th"),
        (r"$\operatorname{curl} F$", r"\(\operatorname{curl} F\)"),
        (r"so \begin{align}a\\b\end{align}.", r"$$\begin{align}a\\b\end{align}$$"),
        ("so\n\\begin{align*}\na\n- b\n\\end{align*}", "$$\\begin{align*}\na\n- b\n\\end{align*}$$"),
        (r"see \[1\]", "see [1]"),
        ("![a chart](https://example.com/c.png)", '<a href="https://example.com/c.png">a chart</a>'),
    ],
)
def test_markdown(source, expected):
    assert expected in markdown_html(source)


@pytest.mark.parametrize(
    "tex", [r"\href{a}{b}", r"\require{html}", r"\def\a{b}", r"\newcommand{\a}{b}", r"\color{red;top:0}{x}"]
)
def test_tex_that_links_styles_or_defines_is_shown_as_code(tex):
    assert f"<code>{tex}</code>" in drawn("markdown", f"${tex}$")
    assert f"<code>{tex}</code>" in drawn("math", tex)


@pytest.mark.parametrize(
    "source", ["x^2", "$x^2$", "$$x^2$$", r"\[x^2\]", "```latex\nx^2\n```", "So $$x^2$$."]
)
def test_math_is_display_maths(source):
    assert "<span>$$x^2$$</span>" in drawn("math", source)


@pytest.mark.parametrize(
    ("tex", "expected"),
    [
        (r"\frac{a}{b}", "<mfrac><mi>a</mi><mi>b</mi></mfrac>"),
        (r"\begin{equation}\begin{split}a&=b\end{split}\end{equation}", "<mo>=</mo><mi>b</mi>"),
        (r"\text{<img src=x>}", "&lt;img"),
    ],
)
def test_a_formula_is_also_mathml(tex, expected):
    mathml = drawn("math", tex).partition("</math>")[0]
    assert expected in mathml and "<math " in mathml and "(1)" not in mathml


@pytest.mark.parametrize("tex", [r"\unknown{x}", "x^{" * 2_400 + "}" * 2_400], ids=["unknown", "deep"])
def test_what_cannot_become_mathml_is_still_tex(tex):
    assert drawn("math", tex) == f"<div><span>$${tex}$$</span></div>"


TEX_COMMANDS = [r"\text", r"\operatorname", r"\tag", r"\label", r"\\", r"\left(", r"\right)"]
TEX = st.lists(st.sampled_from([*"{}^_&<>\"' x1é", *TEX_COMMANDS]))


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["%s", r"\text{%s}", r"\operatorname{%s}", r"\begin{align}%s\end{align}"]), TEX)
def test_no_tex_breaks_out_of_its_mathml(around, pieces):
    html = drawn("math", around % f"{''.join(pieces)}<b id=x><mi onclick=x>")
    for tag, attributes in Page(html).elements:
        assert tag != "b" and not {"id", "onclick"} & set(attributes)


def test_json_is_indented_with_its_values_untouched():
    value = {"a": [1, {}, []], "b": 'x, "y": {'}
    assert Page(drawn("json", f"```json\n{json.dumps(value)}\n```")).text.strip() == json.dumps(
        value, indent=2
    )
    assert "1.10" in Page(drawn("json", "[1.10]")).text
    assert Page(drawn("json", '{"a": [1,')).text.strip() == '{"a": [1,'


def test_html_keeps_its_structure():
    html = drawn("html", '```html\n<b style="color:red;position:fixed" onclick="x()">$a$</b>\n```')
    assert html == '<b style="color:red"><span>$</span>a<span>$</span></b>'


@pytest.mark.parametrize("format", ["markdown", "json", "math", "html"])
@pytest.mark.parametrize("unit", ["[", "> ", "$a ", "\\(", "\\[\n", "<b>", "*a "])
def test_deep_or_unclosed_nesting_is_drawn(format, unit):
    assert len(drawn(format, unit * 3000)) in range(1, 200_000)


@pytest.mark.parametrize("depth", [5, 15, 16, 31, 32, 33, 200])
def test_deeply_nested_words_are_not_lost(depth):
    assert "word" in markdown_html("> " * depth + "word")
    assert "word" in markdown_html("- " * depth + "word")


def test_a_plain_answer_imports_no_parser_highlighter_or_sanitiser():
    code = """from tests.notebook.render.scenes import *
import sys
stream(Screen(), "Hello there.")
print({"markdown_it", "pygments", "nh3"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


def test_brackets_nested_past_the_limit_are_text_and_spare_other_paragraphs():
    link = "[a](https://example.com)"
    html = markdown_html(f"{link} {'![' * 40} *b*\n\n{link}")
    assert f"{link} {'![' * 40} <em>b</em>" in html and html.count("<a ") == 1


@pytest.mark.parametrize(
    ("header", "row", "shown"),
    [
        ("a | b", "`int | None` | last", ["<code>int | None</code></td>", ">last</td>"]),
        ("a | b", "$P(A|B)$ | last", [r"\(P(A|B)\)", ">last</td>"]),
        ("`x | y` | b", "1 | 2", ["<code>x | y</code></th>", ">b</th>"]),
        ("a | b", "1 | 2 | 3", [">2 | 3</td>"]),
        ("a | b", "5$|10$", [">5<span>$</span></td>"]),
        ("a | b", "1<br>2 | `<br>`", ["1<br>2", "<code>&lt;br&gt;</code>"]),
    ],
)
def test_a_table_loses_no_text(header, row, shown):
    html = markdown_html(f"| {header} |\n|---|---|\n| {row} |\n")
    assert [part for part in shown if part not in html] == []


@pytest.mark.parametrize(
    ("style", "kept"),
    [
        ("color:black", False),
        ("COLOR: #333", False),
        ("background-color:white", False),
        ("color:black;background-color:transparent", False),
        ("color:black;background-color:#eee", True),
    ],
)
def test_a_colour_that_one_theme_would_hide_is_dropped(style, kept):
    assert ("color" in drawn("html", f'<b style="{style}">a</b>').lower()) == kept
