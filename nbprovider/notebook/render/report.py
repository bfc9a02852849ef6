"""Shows what a command has to say."""

import math
from typing import TYPE_CHECKING

from nbprovider.notebook.render.highlight import code_block
from nbprovider.notebook.render.markup import sentence
from nbprovider.notebook.render.other_hosts import with_styles
from nbprovider.notebook.render.outputs import shows_html
from nbprovider.notebook.render.terminal import write
from nbprovider.redaction import mask
from nbprovider.report import (
    Block,
    ChartBar,
    Chip,
    Code,
    ReportTable,
    Shaded,
    TableCell,
    encodable,
    report_text,
)

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_TONES = {"good": "67,160,71", "bad": "229,57,53", "warn": "251,160,0", "quiet": "128,128,128"}
_CELL = "text-align:left;vertical-align:top;padding:0.3em 0.8em"
_BAR = "display:inline-block;vertical-align:middle;height:12px;background-color:rgb(47,128,237)"
_CHIP = "padding:0.1em 0.6em;border-radius:1em;white-space:nowrap"


def show_report(shell: "InteractiveShell", *blocks: Block) -> None:
    if shows_html(shell):
        shell.display_pub.publish({"text/html": report_html(*blocks), "text/plain": report_text(*blocks)})
    else:
        write(report_text(*blocks) + "\n")


def report_html(*blocks: Block) -> str:
    return with_styles(encodable(f"<div>{''.join(_block_html(block) for block in blocks if block)}</div>"))


def _block_html(block: Block) -> str:
    if isinstance(block, ReportTable):
        return _table_html(block)
    if isinstance(block, Code):
        return code_block(mask(block.text), block.language)
    return f'<p style="margin:0.4em 0">{sentence(block)}</p>'


def _table_html(table: ReportTable) -> str:
    title = f'<p style="margin:0.8em 0 0.2em 0"><b>{sentence(table.title)}</b></p>' if table.title else ""
    names = "".join(f'<th style="{_CELL}">{sentence(name)}</th>' for name in table.columns)
    heading = f"<thead><tr>{names}</tr></thead>" if any(table.columns) else ""
    rows = "".join(f"<tr>{''.join(map(_cell_html, row))}</tr>" for row in table.rows)
    return f'{title}<table style="margin:0.2em 0 0.6em 0">{heading}<tbody>{rows}</tbody></table>'


def _cell_html(cell: TableCell) -> str:
    if isinstance(cell, Shaded):
        # One mistake in a thousand still shows.
        ground = f"background-color:rgba({_TONES[cell.tone]},{0.12 + 0.48 * cell.strength:.2f})"
        return f'<td style="{_CELL};{ground if cell.strength else "opacity:0.45"}">{sentence(cell.text)}</td>'
    if isinstance(cell, ChartBar):
        return f'<td style="{_CELL}"><span style="{_BAR};width:{math.ceil(200 * cell.length)}px"></span></td>'
    return f'<td style="{_CELL}">{chip_html(cell) if isinstance(cell, Chip) else sentence(cell)}</td>'


def chip_html(chip: Chip) -> str:
    style = f"{_CHIP};background-color:rgba({_TONES[chip.tone]},0.25)"
    return f'<span style="{style}">{sentence(chip.text)}</span>'
