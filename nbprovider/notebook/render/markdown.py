"""Markdown to HTML in which nothing runs and nothing is fetched."""

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nbprovider.notebook.render.highlight import code_block
from nbprovider.notebook.render.markup import escape, preformatted, prose
from nbprovider.notebook.render.maths import block_maths, inline_maths, maths_html

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

LINK_SCHEMES = ("http", "https", "mailto")
_DEEPEST_NESTING = 32
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
# One line of words. Most answers open with one, and it need not wait for the parser's import.
_PLAIN_LINE = re.compile(r" {0,3}[^\W\d_](?:[^\W_]|[ ,.;:?!'’()-])*")


def markdown_html(source: str) -> str:
    if _PLAIN_LINE.fullmatch(source):
        return f"<p>{source.strip()}</p>\n"
    markdown = parser()
    tokens = markdown.parse(source)
    # The parser drops what lies deeper than its limit.
    if any(token.level >= _DEEPEST_NESTING - 1 for token in tokens):
        return preformatted(source)
    for token in tokens:
        for child in (token.children or ()) if token.meta.get("cell") else ():
            if child.type == "text":
                child.type = "cell_text"
    return str(markdown.renderer.render(tokens, markdown.options, {}))


def link_definitions(source: str) -> str:
    """Those of a whole text, as Markdown that draws nothing and can go before any part of it."""
    found: dict[str, Any] = {}
    if "]:" in source:
        parser().block.parse(source.replace("\r\n", "\n"), parser(), found, [])
    return "".join(f"[{label}]: <{link['href']}>\n\n" for label, link in found.get("references", {}).items())


@functools.cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    from nbprovider.notebook.render.tables import whole_table

    markdown = MarkdownIt("js-default", {"maxNesting": _DEEPEST_NESTING})
    markdown.validateLink = lambda url: url.lower().partition(":")[0] in LINK_SCHEMES and ":" in url  # type: ignore[method-assign]
    markdown.inline.ruler.before("escape", "maths", inline_maths)
    markdown.inline.ruler.before("link", "deep_brackets", _deep_brackets)
    markdown.block.ruler.at("table", whole_table, {"alt": ["paragraph", "reference"]})
    markdown.block.ruler.before("table", "maths", block_maths, {"alt": ["paragraph", "blockquote", "list"]})
    for kind, draw in _DRAWINGS.items():
        markdown.add_render_rule(kind, lambda _, tokens, index, *rest, draw=draw: draw(tokens[index]))
    return markdown


def _deep_brackets(state: "StateInline", silent: bool) -> bool:
    """They are text, and their paragraph has no links: the search for one would rescan every level."""
    if state.src[state.pos] not in "![" or not _nests_too_deep(state.src):
        return False
    if not silent:
        state.push("text", "", 0).content = state.src[state.pos]
    state.pos += 1
    return True


@functools.lru_cache(maxsize=1)
def _nests_too_deep(text: str) -> bool:
    depth = 0
    for bracket in re.findall(r"[\[\]]", text):
        depth = depth + 1 if bracket == "[" else max(0, depth - 1)
        if depth > _DEEPEST_NESTING:
            return True
    return False


def _image_as_link(token: "Token") -> str:
    return f'<a href="{escape(str(token.attrs["src"]))}">{prose(token.content or "image")}</a>'


def _cell(token: "Token") -> str:
    # Notebooks align cells to the right, which suits numbers but not prose.
    return f'<{token.tag} style="{token.attrs.get("style", "text-align:left")}">'


_DRAWINGS: dict[str, Callable[["Token"], str]] = {
    "text": lambda token: prose(token.content),
    "cell_text": lambda token: "<br>".join(map(prose, _LINE_BREAK.split(token.content))),
    "image": _image_as_link,
    "fence": lambda token: code_block(token.content, "".join(token.info.split()[:1])),
    "code_block": lambda token: code_block(token.content),
    "maths": lambda token: maths_html(token.content, display=bool(token.info)),
    "maths_block": lambda token: f"<div>{maths_html(token.content, display=True)}</div>\n",
    "table_open": lambda token: '<table style="margin:0.5em 0">\n',
    "th_open": _cell,
    "td_open": _cell,
}
