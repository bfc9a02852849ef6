"""How the text of an answer is drawn in each format."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from nbprovider.notebook.render.cuts import Cut, cut_lines, cut_markdown
from nbprovider.notebook.render.highlight import code_block
from nbprovider.notebook.render.markdown import link_definitions, markdown_html
from nbprovider.notebook.render.markup import preformatted
from nbprovider.notebook.render.maths import maths_html

_OPENING_FENCE = re.compile(r"```[\w-]*[ \t]*(?:\r?\n|\Z)")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s{}\[\],:"]+')
_DEEPEST_INDENT = 32
_TEX_DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[\[\]()])")


class Format(NamedTuple):
    # Takes the source, and whether it is whole.
    html: Callable[[str, bool], str]
    cut: Callable[[str], Cut | None] = lambda source: None
    # What any part of a text needs from the whole.
    definitions: Callable[[str], str] = lambda source: ""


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
    from nbprovider.notebook.render.sanitise import sanitised

    return sanitised(_unfenced(source))


_MARKDOWN = Format(lambda source, whole: markdown_html(source), cut_markdown, link_definitions)
FORMATS = {
    "markdown": _MARKDOWN,
    "text": Format(lambda source, whole: preformatted(source), cut_lines),
    "code": _MARKDOWN,
    "json": Format(_json_html),
    "math": Format(_math_html),
    "html": Format(_sanitised_html),
}
