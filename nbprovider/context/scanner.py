"""Finds the `@name` references in a body, in linear time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)?(`{3,}+(?!.*`)|~{3,}+)(.*)")
_BACKTICKS = re.compile(r"`+")
# A URL is matched only to be passed over. A name takes any non-ASCII character, and is trimmed later.
_CANDIDATE = re.compile(
    r"://[!#-&(-~]*+|\.(?:com|org|net|io|social)/[!#-&(-~]*+"
    r"|@(?:\{(?P<braced>[^{}\r\n]++)\}|(?P<bare>[^\x00-/:-@\[-^`{-\x7f]++))"
)
# Indentation, a quotation, or the prompts of a pasted session.
_MARGIN = re.compile(r"(?:[ \t>.:]|In \[\d+\])*+")
_DECORATOR = re.compile(r"@[\w.]++[ \t]*+(?:[(\[#]|\s*$)")
_DEFINITION = re.compile(r"(?:(?:async[ \t]++)?def|class)[ \t]++\w++[ \t]*+(?:[(\[:]|\s*$)")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")


class Reference(NamedTuple):
    start: int
    end: int
    name: str
    braced: bool


def scan(body: str) -> list[Reference]:
    found: list[Reference] = []
    for start, lines in _paragraphs(body):
        paragraph = "".join(lines)
        if "@" not in paragraph:
            continue
        decorators = _decorators(lines, start)
        for begin, end in _outside_code_spans(paragraph):
            for match in _CANDIDATE.finditer(body, start + begin, start + end):
                if match.start() not in decorators and (reference := _reference(body, match)):
                    found.append(reference)
    return found


def _paragraphs(body: str) -> Iterator[tuple[int, list[str]]]:
    """The offset and lines of each paragraph outside fences. An unclosed fence runs to the end."""
    fence = ""
    lines: list[str] = []
    start = offset = 0
    for line in _LINE.findall(body):
        offset += len(line)
        marker = _FENCE.match(line)
        if fence:
            if marker and marker[1].startswith(fence) and not marker[2].strip():
                fence = ""
        elif marker:
            fence = marker[1]
        elif not line.isspace():
            lines.append(line)
            continue
        if lines:
            yield start, lines
        start, lines = offset, []
    yield start, lines


def _outside_code_spans(paragraph: str) -> Iterator[tuple[int, int]]:
    """A run of backticks opens a span only if a later run has the same length."""
    runs = [match.span() for match in _BACKTICKS.finditer(paragraph)]
    last_of_length = {end - start: start for start, end in runs}
    position = open_length = 0
    for start, end in runs:
        if end - start == open_length:
            position, open_length = end, 0
        elif not open_length and last_of_length[end - start] > start:
            yield position, start
            open_length = end - start
    yield position, len(paragraph)


def _decorators(lines: list[str], offset: int) -> set[int]:
    """The offset of each `@` that starts a line of a stack ending in `def` or `class`."""
    found: set[int] = set()
    stack: list[int] = []
    open_brackets = 0
    for line in lines:
        code = _MARGIN.sub("", line, count=1)
        if _DEFINITION.match(code):
            found.update(stack)
            stack, open_brackets = [], 0
        elif (starts := _DECORATOR.match(code)) or open_brackets > 0:
            if starts:
                stack.append(offset + len(line) - len(code))
            open_brackets += sum(map(code.count, "([")) - sum(map(code.count, ")]"))
        elif not code.startswith("#"):
            stack, open_brackets = [], 0
        offset += len(line)
    return found


def _reference(body: str, match: re.Match[str]) -> Reference | None:
    start = match.start()
    before = body[start - 1 : start] if start else ""
    if before and (before in "@_\\" or (before.isalnum() and not _is_unspaced(before))):
        return None
    if match["braced"]:
        return Reference(start, match.end(), match["braced"], True) if match["braced"].strip() else None
    name = _identifier(match["bare"] or "")
    end = start + 1 + len(name)
    # `@user@host` is an address too.
    if not name.isidentifier() or (name.isascii() and body.startswith("@", end)):
        return None
    return Reference(start, end, name, False)


def _identifier(text: str) -> str:
    """The name that `text` starts with. In `df的内容` that is `df`, but `df_数据` is one name."""
    if text.isascii():
        return text
    previous = "_"
    for length, character in enumerate(text):
        changes_script = previous != "_" and _is_unspaced(character) and not _is_unspaced(previous)
        if changes_script or not f"_{character}".isidentifier():
            return text[:length]
        previous = character
    return text


def _is_unspaced(character: str) -> bool:
    """Thai, Chinese, Japanese and Korean put no space between a name and the word beside it."""
    return "\u0e00" <= character <= "\u0e7f" or "\u3040" <= character <= "\ud7af"
