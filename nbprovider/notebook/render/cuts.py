"""Where a growing text can be parted, so that its beginning need never be sent again."""

import re
from typing import TYPE_CHECKING, NamedTuple

from nbprovider.notebook.render.markdown import parser

if TYPE_CHECKING:
    from markdown_it.token import Token

# A cut inside a block leaves a seam, so only a block longer than this gets one.
_LONGEST_BLOCK = 8_000
_LINE_END = re.compile(r"\r\n?|\n")
_LAST_SENTENCE = re.compile(r".*(?:[.!?]\s|。)(?=[^\W\d_])", re.DOTALL)
_LAST_WORD = re.compile(r".*\s(?=[^\W\d_])", re.DOTALL)


class Cut(NamedTuple):
    at: int
    # The source of what follows, with whatever reopens the block that was cut.
    rest: str


def cut_lines(source: str) -> Cut | None:
    at = source.rfind("\n", 0, -1) + 1
    return Cut(at, source[at:]) if at and len(source) > _LONGEST_BLOCK else None


def cut_markdown(source: str) -> Cut | None:
    """Before the last block of the complete lines, which no later text can join to an earlier one."""
    starts = [0, *(match.end() for match in _LINE_END.finditer(source))]
    tokens = _block_tokens(source[: starts[-1]])
    blocks = _first_lines(tokens, level=0)
    if len(blocks) < 2 and len(source) > _LONGEST_BLOCK and len(source) - starts[-1] > _LONGEST_BLOCK // 2:
        # This much of a line is enough to know what kind of block it belongs to.
        tokens = _block_tokens(source)
        blocks = _first_lines(tokens, level=0)
    if len(blocks) > 1:
        return Cut(starts[blocks[-1]], source[starts[blocks[-1]] :])
    return _cut_inside(source, starts, tokens) if tokens and len(source) > _LONGEST_BLOCK else None


def _cut_inside(source: str, starts: list[int], tokens: list["Token"]) -> Cut | None:
    block = tokens[0]
    first, end = block.map or (0, 0)
    if block.type == "paragraph_open":
        match = _LAST_SENTENCE.match(source) or _LAST_WORD.match(source)
        return Cut(match.end(), source[match.end() :]) if match else None
    if block.type in ("fence", "table_open", "blockquote_open"):
        heading = {"fence": 1, "table_open": 2}.get(block.type, 0)
        if end - 1 <= first + heading:
            return None
        at = starts[end - 1]
        return Cut(at, source[starts[first] : starts[first + heading]] + source[at:])
    if block.type in ("bullet_list_open", "ordered_list_open"):
        items = _first_lines(tokens, level=1)
        if len(items) > 1:
            at = starts[items[-1]]
            return Cut(at, source[at:])
    return None


def _block_tokens(source: str) -> list["Token"]:
    tokens: list[Token] = []
    parser().block.parse(_LINE_END.sub("\n", source), parser(), {}, tokens)
    return tokens


def _first_lines(tokens: list["Token"], level: int) -> list[int]:
    return [token.map[0] for token in tokens if token.level == level and token.map]
