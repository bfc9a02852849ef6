"""TeX as MathML, which a browser draws with no script."""

import re

import nh3
from math_core import LatexError, LatexToMathML

_LONGEST_TEX = 3_000
# The converter recurses at each of these marks, and a stack overflow in it would end the kernel.
_NESTING_MARKS = "{\\^_"
_MOST_NESTING_MARKS = 400
_NUMBERED = re.compile(r"(\\(?:begin|end)\{(?:equation|align|gather|multline))\}")
_TAGS = {
    *("math", "mi", "mn", "mo", "mtext", "mspace", "mrow", "mstyle", "mpadded", "mphantom", "menclose"),
    *("mfrac", "msqrt", "mroot", "msub", "msup", "msubsup", "munder", "mover", "munderover"),
    *("mmultiscripts", "mprescripts", "mtable", "mtr", "mtd"),
}
_ATTRIBUTES = {
    *("display", "displaystyle", "scriptlevel", "mathvariant", "style", "notation", "linethickness"),
    *("form", "stretchy", "symmetric", "largeop", "movablelimits", "accent", "accentunder"),
    *("lspace", "rspace", "minsize", "maxsize", "width", "height", "depth"),
}
_STYLES = {
    *("color", "text-align", "justify-items", "width", "padding-left", "padding-right"),
    *("border-left", "border-right", "border-top", "border-bottom"),
}


def mathml_of(tex: str, display: bool) -> str:
    """Blank for what cannot be converted."""
    if len(tex) > _LONGEST_TEX or sum(map(tex.count, _NESTING_MARKS)) > _MOST_NESTING_MARKS:
        return ""
    # The converter lacks `split`, and would number every formula's lines from 1.
    tex = _NUMBERED.sub(r"\1*}", tex).replace("{split}", "{aligned}")
    converter = LatexToMathML(fancy_error=False, allow_unreliable_rendering=True)
    try:
        mathml = converter.convert_with_local_state(tex, displaystyle=display)
    except LatexError:
        return ""
    # It passes on some text unescaped, such as an operator's name.
    return nh3.clean(mathml, tags=_TAGS, attributes={"*": _ATTRIBUTES}, filter_style_properties=_STYLES)
