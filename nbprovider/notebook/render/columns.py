"""Several answers side by side, in one output."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nbprovider.errors import NbProviderError
from nbprovider.events import Done, Event
from nbprovider.notebook.render.footer import Ending, ending_text, footer_html, footer_text
from nbprovider.notebook.render.formats import FORMATS, Format
from nbprovider.notebook.render.markup import RULE, prose, quiet, sentence
from nbprovider.notebook.render.outputs import Pace, TurnOutputs, shows_html
from nbprovider.notebook.render.pieces import Passage
from nbprovider.notebook.render.terminal import TerminalColumns
from nbprovider.notebook.render.transcript import Transcript
from nbprovider.reply import Reply

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MOST_ABREAST = 4
_LONGEST_LIVE_PASSAGE = 2_000
# Columns cannot leave finished text behind in an earlier output, so they get more room than one answer.
_CHARACTERS_PER_SECOND = 100_000
_HEADING = f"font-weight:bold;padding-bottom:0.3em;margin-bottom:0.5em;border-bottom:1px solid {RULE}"
_ERROR = "margin:0.4em 0;padding:0.5em 0.8em;border-radius:4px;background-color:rgba(229,57,53,0.15)"


def columns_view(
    shell: "InteractiveShell",
    models: Sequence[str],
    format: str = "markdown",
    outputs: TurnOutputs | None = None,
) -> "NotebookColumns | TerminalColumns":
    if not shows_html(shell):
        return TerminalColumns(models)
    return NotebookColumns(outputs or TurnOutputs(shell, ""), models, FORMATS[format])


class _Column:
    def __init__(self, model: str, format: Format) -> None:
        self.transcript = Transcript(format)
        self.has_answered = False
        self._model = model
        self._last_line: tuple[str, str] | None = None

    def end(self, html: str, text: str, reply: Reply | None = None) -> None:
        if self._last_line is None:
            self.transcript.end(reply)
            self._last_line, self.has_answered = (html, text), reply is not None

    def html(self) -> str:
        pieces = self.transcript.pieces
        live = pieces[-1] if pieces and not pieces[-1].closed else None
        if isinstance(live, Passage) and len(live.source) > _LONGEST_LIVE_PASSAGE:
            pieces[-1:] = live.split() or [live]
        last_line = self._last_line[0] if self._last_line else self.transcript.indicator()
        return f'<div style="{_HEADING}">{prose(self._model)}</div>{self.transcript.html()}{last_line}'

    def text(self) -> str:
        answer = "".join([piece.text for piece in self.transcript.pieces])
        last_line = self._last_line[1] if self._last_line else ""
        return "\n".join(filter(None, [f"== {self._model} ==", answer, last_line]))


class NotebookColumns:
    def __init__(self, outputs: TurnOutputs, models: Sequence[str], format: Format) -> None:
        self._columns = [_Column(model, format) for model in models]
        self._output, self._footer = outputs.new(), outputs.new("footer")
        self._pace = Pace(_CHARACTERS_PER_SECOND)

    def show(self, events: Sequence[tuple[int, Event]]) -> None:
        """Each event comes with its column's index. `Done` closes that column."""
        for index, event in events:
            if isinstance(event, Done):
                self._columns[index].end(footer_html(event.reply), footer_text(event.reply), event.reply)
            else:
                self._columns[index].transcript.add(event)
        size = sum(column.transcript.size for column in self._columns)
        if self._pace.due(size):
            began = time.monotonic()
            self._pace.record(began, self._output.write(self._html(), ""), size)

    def fail(self, index: int, error: NbProviderError) -> None:
        name = type(error).__name__
        html = f'<div style="{_ERROR}"><b>{name}</b><br>{sentence(str(error))}</div>'
        self._columns[index].end(html, f"{name}: {error}")
        self.show([])

    def finish(self, notes: Sequence[str] = ()) -> None:
        note = " · ".join(notes)
        # The first column is the one that enters the chat.
        if self._columns[0].has_answered:
            self.abort("failed")
            self._footer.write(quiet(sentence(note)), note)
        else:
            self.abort("failed", note)

    def abort(self, ending: Ending, note: str = "") -> None:
        for column in self._columns:
            column.end(quiet(ending_text(ending)), ending_text(ending))
        text = "\n\n".join(filter(None, [*(column.text() for column in self._columns), note]))
        self._output.write(self._html() + (quiet(sentence(note)) if note else ""), text)

    def _html(self) -> str:
        # Inline blocks, because JupyterLab strips grid and flex layout from untrusted output.
        width = 100 // min(len(self._columns), _MOST_ABREAST) - 2
        style = f"display:inline-block;vertical-align:top;width:{width}%;margin:0 2% 0.6em 0;overflow:auto"
        columns = "".join(f'<div style="{style}">{column.html()}</div>' for column in self._columns)
        return f"<div>{columns}</div>"
