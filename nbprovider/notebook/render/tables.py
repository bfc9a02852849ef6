"""Markdown tables that lose no text. The parser drops whatever a row has beyond its header's columns."""

import re
from typing import TYPE_CHECKING

from markdown_it.rules_block.table import escapedSplit, getLine, table

from nbprovider.notebook.render.maths import INLINE_MATHS

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock

_CODE_OR_MATHS = re.compile(rf"``(?:[^`]|`(?!`))++``|`[^`]++`|{INLINE_MATHS.pattern}")
_BARE_PIPE = re.compile(r"(?<!\\)\|")
_RULE_LINE = re.compile(r"[-:| \t]{2,}")


def whole_table(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    first = len(state.tokens)
    if not (table(state, start, end, silent) or _table_with_piped_header(state, start, end, silent)):
        return False
    rows: dict[int, list[int]] = {}
    for position, token in enumerate(state.tokens[first:], first):
        if token.type == "inline" and token.map:
            token.meta["cell"] = True
            rows.setdefault(token.map[0], []).append(position)
    for number, positions in rows.items():
        line, width = getLine(state, number), len(positions)
        if len(_cells(line)) > width:
            cells = _cells(_inner_pipes_as(r"\\|", line)) + [""] * width
            cells[width - 1] = " | ".join(filter(None, cells[width - 1 :]))
            for position, cell in zip(positions, cells, strict=False):
                state.tokens[position].content = cell
    return True


def _table_with_piped_header(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    if start + 2 > end or not _RULE_LINE.fullmatch(getLine(state, start + 1)):
        return False
    source, header, stop = state.src, getLine(state, start), state.eMarks[start]
    if (plain := _inner_pipes_as("_", header)) == header:
        return False
    # Of the same length, so that the parser's offsets hold.
    state.src = source[: stop - len(header)] + plain + source[stop:]
    try:
        return table(state, start, end, silent)
    finally:
        state.src = source


def _inner_pipes_as(replacement: str, line: str) -> str:
    return _CODE_OR_MATHS.sub(lambda span: _BARE_PIPE.sub(replacement, span[0]), line)


def _cells(line: str) -> list[str]:
    cells = escapedSplit(line.strip())
    return [cell.strip() for cell in cells[cells[0] == "" : len(cells) - (cells[-1] == "")]]
