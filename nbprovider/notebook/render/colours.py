"""Keeps a model's colours only where they can be read in a light theme and in a dark one."""

import re

_MID_TONES = re.compile(
    r"red|green|orange|darkorange|crimson|tomato|teal|olive|gr[ae]y"
    r"|(?:steel|royal|dodger)blue|(?:sea|forest)green"
)
_HEX = re.compile(r"#([0-9a-f]{3}|[0-9a-f]{6})")
_SOLID = re.compile(rf"{_HEX.pattern}|rgb\([\d, ]+\)|(?!transparent|inherit|initial|unset|none|revert)[a-z]+")


def readable_style(style: str) -> str:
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
