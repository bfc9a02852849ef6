"""The cache chart: plain HTML with inline styles, which an untrusted notebook still shows."""

import math
import statistics
from typing import TYPE_CHECKING, NamedTuple, Protocol

from nbprovider.costs.reports import percent
from nbprovider.diagnostics.cache.reports import ChartedCall
from nbprovider.notebook.render.markup import prose, quiet
from nbprovider.notebook.render.outputs import Output, shows_html
from nbprovider.notebook.render.terminal import write
from nbprovider.report import ReportTable, report_text, shorten

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MOST_ROWS = 40
_LABEL_CHARACTERS = 60
_PIXELS, _CHARACTERS = 360, 30
_CELL = "padding:1px 0.6em;white-space:nowrap;vertical-align:middle"
_HEADINGS = ("", "Input tokens", "", "Read", "First token")


class Charted(Protocol):
    def bars(self) -> list[ChartedCall]: ...


class _Kind(NamedTuple):
    name: str
    colour: str
    glyph: str


# Blue and orange stay apart for colour-blind readers, on light and dark backgrounds.
_KINDS = (
    _Kind("read from the cache", "rgb(47,128,237)", "█"),
    _Kind("written to it", "rgb(242,153,44)", "▓"),
    _Kind("uncached", "rgba(128,128,128,0.7)", "░"),
    _Kind("not reported", "rgba(128,128,128,0.25)", "·"),
)


class _Row(NamedTuple):
    label: str
    # Tokens per call, one number for each kind.
    tokens: tuple[float, ...]
    first_token_seconds: float | None

    @property
    def figures(self) -> tuple[str, str, str]:
        reported, seconds = sum(self.tokens[:-1]), self.first_token_seconds
        share = percent(self.tokens[0] / reported) if reported else "–"
        return f"{sum(self.tokens):,.0f}", share, "–" if seconds is None else f"{seconds:.2f} s"

    def lengths(self, scale: float) -> list[tuple[_Kind, int]]:
        return [(kind, round(tokens * scale)) for kind, tokens in zip(_KINDS, self.tokens, strict=True)]


def show_cache_chart(shell: "InteractiveShell", result: Charted) -> None:
    """Shows nothing if no call has a token count. Many calls are shown as means of neighbours."""
    if not (bars := result.bars()):
        return
    group = math.ceil(len(bars) / _MOST_ROWS)
    rows = [_row(bars[start : start + group]) for start in range(0, len(bars), group)]
    longest = max(1.0, *(sum(row.tokens) for row in rows))
    kinds = [kind for index, kind in enumerate(_KINDS) if any(row.tokens[index] for row in rows)]
    note = f"Each bar is the mean of up to {group:,} calls." if group > 1 else ""
    text = _text(rows, kinds, _CHARACTERS / longest, note)
    if shows_html(shell):
        Output(shell).write(_html(rows, kinds, _PIXELS / longest, note), text)
    else:
        write(text + "\n")


def _row(bars: list[ChartedCall]) -> _Row:
    reported = [bar.usage for bar in bars if bar.usage.cache_reported]
    totals = (
        sum(usage.cached_input_tokens for usage in reported),
        sum(usage.cache_creation_input_tokens for usage in reported),
        sum(usage.uncached_input_tokens for usage in reported),
        sum(bar.usage.input_tokens for bar in bars if not bar.usage.cache_reported),
    )
    times = [bar.first_token_seconds for bar in bars if bar.first_token_seconds is not None]
    label = " – ".join(dict.fromkeys((bars[0].label, bars[-1].label)))
    means = tuple(total / len(bars) for total in totals)
    return _Row(shorten(label, _LABEL_CHARACTERS), means, statistics.fmean(times) if times else None)


def _text(rows: list[_Row], kinds: list[_Kind], scale: float, note: str) -> str:
    lines = [
        (row.label, "".join(kind.glyph * length for kind, length in row.lengths(scale)), *row.figures)
        for row in rows
    ]
    legend = "   ".join(f"{kind.glyph} {kind.name}" for kind in kinds)
    return report_text(ReportTable(_HEADINGS, lines), f"{legend}   {note}".rstrip())


def _html(rows: list[_Row], kinds: list[_Kind], scale: float, note: str) -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        sides = ("right", "left", "right", "right", "right")
        aligned = zip(cells, sides, strict=True)
        content = "".join(
            f'<{tag} style="{_CELL};text-align:{side}">{cell}</{tag}>' for cell, side in aligned
        )
        return f'<tr style="background:transparent">{content}</tr>'

    def blocks(row: _Row) -> str:
        return "".join(_block(*each) for each in row.lengths(scale))

    body = "".join(line("td", (prose(row.label), blocks(row), *map(prose, row.figures))) for row in rows)
    legend = "&emsp;".join(f"{_block(kind, 12)} {kind.name}" for kind in kinds)
    table = (
        f'<table style="margin:0.4em 0"><thead>{line("th", _HEADINGS)}</thead><tbody>{body}</tbody></table>'
    )
    return f'<div>{table}<div style="font-size:0.9em">{legend}</div>{quiet(note) if note else ""}</div>'


def _block(kind: _Kind, pixels: int) -> str:
    style = f"display:inline-block;vertical-align:middle;height:12px;width:{pixels}px"
    return f'<span style="{style};background-color:{kind.colour}"></span>' if pixels else ""
