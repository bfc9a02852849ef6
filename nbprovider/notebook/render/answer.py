"""One answer, drawn as it arrives.

Only the last output is live. When it has grown enough, its finished part stays behind for good and
a new output takes the rest, so the bytes sent follow the length of the answer.
"""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nbprovider.events import AttachmentReceived, Event, Searching, ToolFinished, ToolProposed, ToolRunning
from nbprovider.messages import Attachment
from nbprovider.notebook.render.footer import Ending, ending_text, footer_html, footer_text
from nbprovider.notebook.render.formats import FORMATS, Format
from nbprovider.notebook.render.markup import prose, quiet, sentence
from nbprovider.notebook.render.outputs import Output, Pace, TurnOutputs, messages_sent, shows_html
from nbprovider.notebook.render.pieces import DRAWN_TYPES, Passage, Piece
from nbprovider.notebook.render.terminal import TerminalAnswer
from nbprovider.notebook.render.transcript import Transcript
from nbprovider.reply import Reply
from nbprovider.runtime.stopping import uninterrupted
from nbprovider.wire.encoding import base64_text

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# JupyterLab draws a cell's first 50 outputs, so each new one must be better earned than the last.
_FIRST_OUTPUT_CHARACTERS = 1_000
_GROWTH = 1.15
_FEW_OUTPUTS = 8
_MANY_OUTPUTS = 32
_MOST_OUTPUTS = 44
_OUTPUTS_PER_TOOL = 3
_CHARACTERS_PER_SECOND = 25_000
# JupyterLab narrows the margin under an output's last element, which would show where two meet.
_SEAM = "<div></div>"
# A notebook that is saved and reloaded in mid-answer keeps this line, and gets no more of the answer.
_UNFINISHED = quiet(sentence("Still writing. After a page reload, `%llm show` draws the rest."))


def answer_view(
    shell: "InteractiveShell", format: str = "markdown", outputs: TurnOutputs | None = None
) -> "NotebookAnswer | TerminalAnswer":
    if not shows_html(shell):
        return TerminalAnswer()
    return NotebookAnswer(shell, FORMATS[format], outputs or TurnOutputs(shell, ""))


class NotebookAnswer:
    def __init__(self, shell: "InteractiveShell", format: Format, outputs: TurnOutputs) -> None:
        self._shell = shell
        self._transcript = Transcript(format)
        self._turn = outputs
        self._live = outputs.new()
        self._footer = outputs.new("footer")
        self._pace = Pace(_CHARACTERS_PER_SECOND)
        self._outputs = 1
        # The kernel's message count after our last update, kept while a tool may be printing.
        self._messages: int | None = None
        # How many pieces came before a tool's own output, when that lies below the live one.
        self._overtaken = 0
        self._format = format
        self._behind: list[tuple[Output, list[Piece]]] = []

    def show(self, events: Sequence[Event]) -> None:
        """Call it with no events while the stream is silent, too."""
        self._notice_tool_output()
        transcript = self._transcript
        had_text, had_any = transcript.has_text, transcript.size
        for event in events:
            if type(event) is AttachmentReceived and event.attachment.media_type in DRAWN_TYPES:
                self._show_image(event.attachment)
            else:
                transcript.add(event)
        first_words = transcript.has_text != had_text or (transcript.size and not had_any)
        # A tool holds this thread, so there may be no later chance to show that it runs.
        urgent = first_words or any(
            isinstance(event, ToolProposed | ToolRunning | ToolFinished | Searching) for event in events
        )
        if urgent or self._pace.due(transcript.size):
            self._update()
        if self._messages is not None or any(
            isinstance(event, ToolProposed | ToolRunning) for event in events
        ):
            self._messages = messages_sent(self._shell) if transcript.tools_running else None

    def finish(self, reply: Reply, notes: Sequence[str] = ()) -> None:
        self._end(reply)
        self._footer.write(footer_html(reply, notes), footer_text(reply, notes))

    def abort(self, ending: Ending, spent: str = "") -> None:
        """Keeps what has arrived. Safe after an interrupt at any point."""
        self._end(None)
        # With nothing to explain, a failure's own message is enough.
        if not self._footer.exists and (ending == "stopped" or spent or self._transcript.size):
            text = ending_text(ending, spent)
            self._turn.new().write(quiet(prose(text)), text)

    def _end(self, reply: Reply | None) -> None:
        self._transcript.end(reply)
        pieces = self._transcript.pieces
        if 0 < self._overtaken < len(pieces):
            self._leave_behind(pieces[: self._overtaken], pieces[self._overtaken :])
        self._write(pieces)
        if reply and self._behind:
            self._join_links()

    def _join_links(self) -> None:
        """`[the paper][ref]` and the line that gives its address may be in different outputs."""
        outputs = [*self._behind, (self._live, self._transcript.pieces)]
        whole = "".join(
            [piece.text for _, pieces in outputs for piece in pieces if isinstance(piece, Passage)]
        )
        if not (definitions := self._format.definitions(whole)):
            return
        for output, pieces in outputs:
            linked = [
                p.knowing(definitions) if isinstance(p, Passage) and "[" in p.text else p for p in pieces
            ]
            self._write(linked, _SEAM * (output is not self._live), output)

    def _show_image(self, image: Attachment) -> None:
        """In an output of its own, which is sent once and also shows in a notebook that is not trusted."""
        pieces = self._transcript.pieces
        for piece in pieces:
            piece.close()
        self._leave_behind(pieces, [])
        self._shell.display_pub.publish(
            {image.media_type: base64_text(image), "text/plain": f"[{image.name}]"}
        )
        self._outputs += 1

    def _notice_tool_output(self) -> None:
        if self._messages is None:
            return
        messages = messages_sent(self._shell)
        if messages != self._messages or not messages:
            # Prints that follow one another share an output.
            if not self._overtaken:
                self._outputs += min(messages - self._messages, _OUTPUTS_PER_TOOL)
            self._overtaken = len(self._transcript.pieces)

    def _update(self) -> None:
        began = time.monotonic()
        if self._outputs < _MOST_OUTPUTS:
            self._settle()
        ending = self._transcript.indicator() or _UNFINISHED * self._transcript.has_text
        sent = self._write(self._transcript.pieces, ending)
        self._pace.record(began, sent, self._transcript.size)

    def _settle(self) -> None:
        """Leave behind what is finished, if that earns a new output."""
        pieces = self._transcript.pieces
        count = next((n for n, piece in enumerate(pieces) if not piece.closed), len(pieces))
        if self._overtaken and self._outputs < _MANY_OUTPUTS:
            count = min(count, self._overtaken)
            if 0 < count < len(pieces):
                self._leave_behind(pieces[:count], pieces[count:])
            return
        closed, rest = pieces[:count], pieces[count:]
        if not rest:
            return
        limit = _FIRST_OUTPUT_CHARACTERS * _GROWTH**self._outputs
        size = sum(len(piece.html()) for piece in closed)
        live = rest[0]
        # An update would snap shut a fold that the reader has opened.
        under_folds = size and isinstance(live, Passage) and self._outputs < _FEW_OUTPUTS
        if closed and (size > limit or under_folds):
            self._leave_behind(closed, rest)
        elif isinstance(live, Passage) and len(live.source) > limit:
            parts = live.split()
            if parts and len(parts[0].source) > limit / 2:
                self._leave_behind([*closed, parts[0]], [parts[1]])

    def _leave_behind(self, finished: list[Piece], rest: list[Piece]) -> None:
        for piece in finished:
            piece.html()  # The slow part, which Stop should be able to cut into.
        with uninterrupted():
            self._write(finished, _SEAM)
            self._behind.append((self._live, [*finished]))
            self._transcript.pieces[:] = rest
            self._live = self._turn.new()
            self._outputs += 1
            self._overtaken = 0

    def _write(self, pieces: list[Piece], ending: str = "", output: Output | None = None) -> int:
        html = "".join([piece.html() for piece in pieces]) + ending
        return (output or self._live).write(html, "".join([piece.text for piece in pieces]))
