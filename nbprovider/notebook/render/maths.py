"""Finds TeX in Markdown, and draws only what cannot fetch, link, style or define.

A formula is written twice: as TeX for JupyterLab's MathJax, and as hidden MathML for other front ends.
"""

import functools
import re
from typing import TYPE_CHECKING

from nbprovider.notebook.render.markup import escape

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

_LONGEST_TEX = 10_000
_MOST_LINES = 100
MATHML_OPENING = '<span class="nbp-mathml" style="display:none" hidden>'
_UNSAFE = re.compile(
    r"url\s*[(\\]|\\(?:url|href|style|class|cssId|data|bbox|unicode|mmlToken|enclose|require|setOptions|csname"
    r"|includegraphics|toggle|[gex]?def|let|(?:re)?new[a-z]+|New[a-z]+|Declare[A-Za-z]+|definecolor)(?![a-zA-Z])"
    # Colours and options end up in style attributes.
    r"|\\(?:text|page|cell|row|column)?color(?:box)?(?![a-zA-Z])(?!\s*\{#?\w+\})|\\fcolorbox|\\[bx]?cancel(?:to)?\s*\["
)
_ENVIRONMENT = r"(?:equation|align|alignat|aligned|gather|multline|eqnarray|cases|array|[pbBvV]?matrix)\*?"
INLINE_MATHS = re.compile(
    r"\$\$(?P<display>[^$]+)\$\$"
    # Prices and shell variables stay text: no space just inside, and no digit or letter after.
    r"|\$(?!\s)(?P<dollar>(?:[^$\\`\n]|\\.){1,1000}+)(?<!\s)\$(?![0-9A-Za-z])"
    # A letter or two with an ordinal's ending, as in $n$th or $(k+1)$st.
    r"|\$(?P<ordinal>[a-z]|\([a-z][+-]\d\))\$(?=(?:st|nd|rd|th|s)\b)"
    r"|(?P<environment>\\begin\{(?P<name>"
    + _ENVIRONMENT
    + r")\}(?:[^\\]|\\(?!begin\{(?P=name)\}|end\{(?P=name)\}))*+"
    r"\\end\{(?P=name)\})"
    r"|\\\((?P<round>(?:[^\\]|\\[^()])++)\\\)"
    r"|\\\[(?P<square>(?:[^\\]|\\[^\[\]])++)\\\]"
)
# `\[1\]` and `\[sic\]` are how Markdown escapes brackets. A formula has an operator, a call or padding.
_FORMULA = re.compile(r"[\\=^_+<>]|\w\(|\A\s.*\s\Z", re.DOTALL)
_BLOCK_OPENER = re.compile(rf"\$\$|\\\[|\\begin\{{(?P<name>{_ENVIRONMENT})\}}")
_CLOSERS = {"$$": "$$", "\\[": "\\]"}


def maths_html(tex: str, *, display: bool) -> str:
    if len(tex) > _LONGEST_TEX or _UNSAFE.search(tex):
        return f"<code>{escape(tex)}</code>"
    opener, closer = ("$$", "$$") if display else ("\\(", "\\)")
    return f"{_hidden_mathml(tex, display)}<span>{opener}{escape(tex)}{closer}</span>"


# A formula is drawn again with every update of the text after it.
@functools.lru_cache(maxsize=256)
def _hidden_mathml(tex: str, display: bool) -> str:
    """Blank leaves the TeX in view."""
    from nbprovider.notebook.render.mathml import mathml_of

    mathml = mathml_of(tex, display)
    return mathml and f"{MATHML_OPENING}{mathml}</span>"


def inline_maths(state: "StateInline", silent: bool) -> bool:
    match = INLINE_MATHS.match(state.src, state.pos, state.posMax)
    if match is None or match.lastgroup is None:
        return False
    kind, tex = match.lastgroup, match[match.lastgroup]
    if kind == "square" and not _FORMULA.search(tex):
        return False
    if not silent:
        token = state.push("maths", "", 0)
        token.content, token.info = tex, "display" if kind in ("display", "square", "environment") else ""
    state.pos = match.end()
    return True


def block_maths(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """Display maths over several lines, which may look like headings or list items."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()

    first = line(start)
    opening = _BLOCK_OPENER.match(first)
    if opening is None or state.sCount[start] - state.blkIndent >= 4:
        return False
    opener, rest = opening[0], first[opening.end() :]
    closer = _CLOSERS.get(opener) or opener.replace("begin", "end")
    if closer in rest:
        return False
    lines, closed = [rest], False
    for number in range(start + 1, end):
        text = line(number)
        closed = text.endswith(closer)
        inside = text.removesuffix(closer)
        if not text or closer in inside or opener in inside or len(lines) > _MOST_LINES:
            return False
        lines.append(inside)
        if closed:
            break
    if not closed and rest and not opening["name"]:
        return False
    if not silent:
        # Until its end arrives, TeX shows as code.
        token = state.push("maths_block" if closed else "code_block", "", 0)
        tex = opener + "\n".join(lines) + closer if opening["name"] else "\n".join(lines).strip()
        token.content = tex if closed else "\n".join([first, *lines[1:]])
        state.line = start + len(lines)
        token.map = [start, state.line]
    return True
