"""Finds TeX in Markdown, and passes to MathJax only what cannot fetch, link, style or define."""

import re
from typing import TYPE_CHECKING

from nbprovider.notebook.render.markup import escape

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

_LONGEST_TEX = 10_000
_MOST_LINES = 100
_UNSAFE = re.compile(
    r"url|\\(?:href|style|class|cssId|data|bbox|unicode|mmlToken|enclose|require|setOptions|csname"
    r"|includegraphics|toggle|[gex]?def|let|(?:re)?new[a-z]+|New[a-z]+|Declare[A-Za-z]+|definecolor)(?![a-zA-Z])"
    # Colours and options end up in style attributes.
    r"|\\(?:text|page|cell|row|column)?color(?:box)?(?![a-zA-Z])(?!\s*\{#?\w+\})|\\fcolorbox|\\[bx]?cancel(?:to)?\s*\["
)
INLINE_MATHS = re.compile(
    r"\$\$(?P<display>[^$]+)\$\$"
    # Prices and shell variables stay text: no space just inside, and no digit or letter after.
    r"|\$(?!\s)(?P<dollar>(?:[^$\\`\n]|\\.){1,1000}+)(?<!\s)\$(?![0-9A-Za-z])"
    r"|\\\((?P<round>(?:[^\\]|\\[^()])++)\\\)"
    r"|\\\[(?P<square>(?:[^\\]|\\[^\[\]])++)\\\]"
)
_OPERATOR = re.compile(r"[\\=^_+<>]")
_CLOSERS = {"$$": "$$", "\\[": "\\]"}


def maths_html(tex: str, *, display: bool) -> str:
    if len(tex) > _LONGEST_TEX or _UNSAFE.search(tex):
        return f"<code>{escape(tex)}</code>"
    opener, closer = ("$$", "$$") if display else ("\\(", "\\)")
    return f"<span>{opener}{escape(tex)}{closer}</span>"


def inline_maths(state: "StateInline", silent: bool) -> bool:
    match = INLINE_MATHS.match(state.src, state.pos, state.posMax)
    if match is None or match.lastgroup is None:
        return False
    kind, tex = match.lastgroup, match[match.lastgroup]
    # `\[1\]` is how Markdown escapes a citation.
    if kind == "square" and not _OPERATOR.search(tex):
        return False
    if not silent:
        token = state.push("maths", "", 0)
        token.content, token.info = tex, "display" if kind in ("display", "square") else ""
    state.pos = match.end()
    return True


def block_maths(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """Display maths over several lines, which may look like headings or list items."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()

    first = line(start)
    closer = _CLOSERS.get(first[:2])
    if closer is None or closer in first[2:] or state.sCount[start] - state.blkIndent >= 4:
        return False
    lines, closed = [first[2:]], False
    for number in range(start + 1, end):
        text = line(number)
        closed = text.endswith(closer)
        inside = text.removesuffix(closer)
        if not text or closer in inside or first[:2] in inside or len(lines) > _MOST_LINES:
            return False
        lines.append(inside)
        if closed:
            break
    if not closed and first[2:]:
        return False
    if not silent:
        # Until its end arrives, TeX shows as code.
        token = state.push("maths_block" if closed else "code_block", "", 0)
        token.content = "\n".join(lines).strip() if closed else "\n".join([first, *lines[1:]])
        state.line = start + len(lines)
        token.map = [start, state.line]
    return True
