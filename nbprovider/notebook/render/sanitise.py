"""A model's HTML, with nothing left that runs, fetches, or cannot be read in one of the themes."""

import re

import nh3

from nbprovider.notebook.render.highlight import code_block
from nbprovider.notebook.render.markdown import LINK_SCHEMES
from nbprovider.notebook.render.markup import hide_from_mathjax

_TAG = re.compile(r'(<(?:[^>"]|"[^"]*")*+>)')
# The sanitiser's time grows with the square of the nesting.
_MOST_TAGS = 20_000
_SAFE_STYLES = {"color", "background-color", "font-weight", "font-style", "text-align", "padding", "border"}
_MID_TONES = re.compile(
    r"red|green|orange|darkorange|crimson|tomato|teal|olive|gr[ae]y"
    r"|(?:steel|royal|dodger)blue|(?:sea|forest)green"
)
_HEX = re.compile(r"#([0-9a-f]{3}|[0-9a-f]{6})")
_SOLID = re.compile(rf"{_HEX.pattern}|rgb\([\d, ]+\)|(?!transparent|inherit|initial|unset|none|revert)[a-z]+")


def sanitised(source: str) -> str:
    if source.count("<") > _MOST_TAGS:
        return code_block(source)
    spans = {"colspan", "rowspan"}
    clean = nh3.clean(
        source,
        tags=nh3.ALLOWED_TAGS - {"img", "area", "map"},
        clean_content_tags={"script", "style", "title"},
        attributes={"*": {"style"}, "a": {"href"}, "ol": {"start"}, "td": spans, "th": spans},
        attribute_filter=lambda tag, name, value: _readable_style(value) if name == "style" else value,
        filter_style_properties=_SAFE_STYLES,
        url_schemes=set(LINK_SCHEMES),
        url_relative="deny",
    )
    parts = _TAG.split(clean)
    return "".join(part if n % 2 else hide_from_mathjax(part) for n, part in enumerate(parts))


def _readable_style(style: str) -> str:
    """A text colour and a background that are given together suit any theme."""
    pairs = (declaration.partition(":") for declaration in style.split(";"))
    rules = {name.strip().lower(): value.strip() for name, _, value in pairs if value}
    text, background = (rules.get(name, "").lower() for name in ("color", "background-color"))
    if not (_SOLID.fullmatch(text) and _SOLID.fullmatch(background)):
        rules.pop("background-color", None)
        if not _is_mid_tone(text):
            rules.pop("color", None)
    return ";".join(f"{name}:{value}" for name, value in rules.items())


def _is_mid_tone(colour: str) -> bool:
    if not _HEX.fullmatch(colour):
        return bool(_MID_TONES.fullmatch(colour))
    digits = colour[1:] if len(colour) == 7 else "".join(digit * 2 for digit in colour[1:])
    red, green, blue = bytes.fromhex(digits)
    return 70 <= 0.3 * red + 0.59 * green + 0.11 * blue <= 180
