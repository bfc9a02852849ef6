"""What a command has to say, as data, and its plain-text form."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nbprovider.redaction import mask

Tone = Literal["good", "bad", "warn", "quiet"]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True, slots=True)
class Chip:
    """A short status in a table cell."""

    text: str
    tone: Tone = "quiet"

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class ChartBar:
    """A bar in a table cell, from 0 to 1 long."""

    length: float

    def __str__(self) -> str:
        return "█" * round(24 * self.length) or "▏" * (self.length > 0)


@dataclass(frozen=True, slots=True)
class Shaded:
    """A number in a table cell, on a ground whose `strength` is from 0 to 1."""

    text: str
    strength: float
    tone: Tone

    def __str__(self) -> str:
        return self.text


TableCell = str | Chip | ChartBar | Shaded


@dataclass(frozen=True, slots=True)
class ReportTable:
    """With blank column names, or none, there is no heading row."""

    columns: Sequence[str]
    rows: Sequence[Sequence[TableCell]]
    title: str = ""


@dataclass(frozen=True, slots=True)
class Code:
    text: str
    language: str = ""


class Confirmation(str):
    """A paragraph that only says that what was asked for is done."""


class Caveat(str):
    """A paragraph that says what stands in the way, though the command went through."""


class NextStep(str):
    """A paragraph that names a command to run next."""


# A string is a paragraph, in which `backticks` mark code.
Block = str | ReportTable | Code
Report = list[Block]


def encodable(text: str) -> str:
    """Joins surrogate pairs and replaces lone halves, which UTF-8 cannot carry."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROL_CHARACTER.sub("", encodable(text))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:,.0f} s"


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def visible(text: str) -> str:
    """For what the user is asked to approve: a character that could hide or reorder others is written out."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def report_text(*blocks: Block) -> str:
    return mask(printable("\n\n".join(filter(None, map(_block_text, blocks)))))


def _block_text(block: Block) -> str:
    if isinstance(block, ReportTable):
        return _table_text(block)
    return block.text.rstrip("\n") if isinstance(block, Code) else block


def _table_text(table: ReportTable) -> str:
    heading = [table.columns] if any(table.columns) else []
    rows = [[mask(printable(" ".join(str(cell).split()))) for cell in row] for row in (*heading, *table.rows)]
    widths = [0] * max(map(len, rows), default=0)
    for row in rows:
        for index, cell in enumerate(row):
            widths[index] = max(widths[index], _width(cell))
    if heading:
        rows.insert(1, ["-" * width if name else "" for name, width in zip(rows[0], widths, strict=False)])
    lines = [
        "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=False))
        for row in rows
    ]
    return "\n".join(line.rstrip() for line in ([table.title, *lines] if table.title else lines))


def _width(text: str) -> int:
    """East Asian characters and emoji take two columns."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
