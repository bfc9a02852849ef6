"""How the text of an answer is drawn in each format."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from nbprovider.errors import InputError
from nbprovider.notebook.render.colours import readable_style
from nbprovider.notebook.render.cuts import Cut, cut_lines, cut_markdown
from nbprovider.notebook.render.highlight import code_block
from nbprovider.notebook.render.markdown import LINK_SCHEMES, markdown_html
from nbprovider.notebook.render.markup import hide_from_mathjax, preformatted
from nbprovider.notebook.render.maths import maths_html

_OPENING_FENCE = re.compile(r"```[\w-]*[ \t]*(?:\r?\n|\Z)")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s{}\[\],:"]+')
_DEEPEST_INDENT = 32
_TEX_DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[\[\]()])")
_TAG = re.compile(r'(<(?:[^>"]|"[^"]*")*+>)')
# The sanitiser's time grows with the square of the nesting.
_MOST_TAGS = 20_000
_SAFE_STYLES = {"color", "background-color", "font-weight", "font-style", "text-align", "padding", "border"}


class Format(NamedTuple):
    # Takes the source, and whether it is whole.
    html: Callable[[str, bool], str]
    cut: Callable[[str], Cut | None] = lambda source: None


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"There is no format {name!r}.", f"Use one of: {', '.join(FORMATS)}.")
    return FORMATS[name]


def _unfenced(source: str) -> str:
    """Models fence what they were asked to give bare."""
    source = source.strip()
    opening = _OPENING_FENCE.match(source)
    return source[opening.end() :].removesuffix("```").strip() if opening else source


def _json_html(source: str, whole: bool) -> str:
    source = _unfenced(source)
    return code_block(_indented_json(source) if whole else source, "json")


def _indented_json(source: str) -> str:
    """Moves white space only: a round trip through Python would rewrite numbers and drop repeated keys."""
    try:
        json.loads(source)
    except (ValueError, RecursionError):
        return source
    depth, parts = 0, []
    for token in _JSON_TOKEN.findall(source):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        newline = "\n" + "  " * min(depth, _DEEPEST_INDENT)
        if token in ("{", "[", ","):
            parts.append(token + newline)
        elif token in ("}", "]"):
            parts.append(newline + token)
        else:
            parts.append(": " if token == ":" else token)
    return "".join(parts)


def _math_html(source: str, whole: bool) -> str:
    if not whole:
        return code_block(_unfenced(source))
    bare = _unfenced(source)
    tex = bare[2:-2] if (bare[:2], bare[-2:]) in (("\\[", "\\]"), ("\\(", "\\)")) else bare.strip("$")
    if _TEX_DELIMITER.search(tex):
        # Several formulas, or prose around one.
        return markdown_html(bare)
    return f"<div>{maths_html(tex, display=True)}</div>"


def _sanitised_html(source: str, whole: bool) -> str:
    if source.count("<") > _MOST_TAGS:
        return code_block(source)

    import nh3

    spans = {"colspan", "rowspan"}
    clean = nh3.clean(
        _unfenced(source),
        tags=nh3.ALLOWED_TAGS - {"img", "area", "map"},
        clean_content_tags={"script", "style", "title"},
        attributes={"*": {"style"}, "a": {"href"}, "ol": {"start"}, "td": spans, "th": spans},
        attribute_filter=lambda tag, name, value: readable_style(value) if name == "style" else value,
        filter_style_properties=_SAFE_STYLES,
        url_schemes=set(LINK_SCHEMES),
        url_relative="deny",
    )
    parts = _TAG.split(clean)
    return "".join(part if n % 2 else hide_from_mathjax(part) for n, part in enumerate(parts))


_MARKDOWN = Format(lambda source, whole: markdown_html(source), cut_markdown)
FORMATS = {
    "markdown": _MARKDOWN,
    "text": Format(lambda source, whole: preformatted(source), cut_lines),
    "code": _MARKDOWN,
    "json": Format(_json_html),
    "math": Format(_math_html),
    "html": Format(_sanitised_html),
}
