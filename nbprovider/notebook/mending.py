"""Which code in a model's answer is the mended cell. Models also quote the broken code, and add tips."""

import difflib
import re
import textwrap

# Two pieces of code that are less alike than this have nothing to do with each other.
_ALIKE = 0.5
# A whole cell may hold further changes, so it goes before a line that is as close.
_LINE_WEIGHT = 0.8
# Comparing takes quadratic time.
_MOST_WORDS = 2_000


def mended_cell(failed: str, blocks: list[str]) -> str | None:
    """The block that is most like the failed cell. A lone line takes the place of the one that it mends."""
    if not blocks:
        return None
    lines = failed.strip().splitlines()

    def rated(code: str) -> tuple[bool, float, int, str]:
        is_new, likeness = code.strip() not in failed, _likeness(failed, code)
        if len(lines) > 1 and "\n" not in code.strip():
            likeness, at = max((_likeness(line, code), at) for at, line in enumerate(lines))
            if likeness:
                margin = lines[at].removesuffix(lines[at].lstrip())
                mended = [*lines[:at], textwrap.indent(code.strip(), margin), *lines[at + 1 :]]
                return is_new, likeness * _LINE_WEIGHT, len(code), "\n".join(mended)
        return is_new, likeness, len(code), code

    return max(map(rated, blocks))[-1]


def _likeness(one: str, other: str) -> float:
    ratio = difflib.SequenceMatcher(None, _words(one), _words(other), autojunk=False).ratio()
    return ratio if ratio >= _ALIKE else 0.0


def _words(code: str) -> list[str]:
    """Names, numbers and signs, without comments."""
    return re.findall(r"\w+|\S", re.sub(r"(?m)(?:^|\s)#.*", "", code))[:_MOST_WORDS]
