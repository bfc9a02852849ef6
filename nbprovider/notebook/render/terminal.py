"""Answers as plain text, for IPython in a terminal."""

import sys
from collections.abc import Sequence

from nbprovider.errors import NbProviderError
from nbprovider.events import (
    AttachmentReceived,
    Done,
    Event,
    Notice,
    Progress,
    ReasoningDelta,
    Searching,
    TextDelta,
    ToolFinished,
    ToolProposed,
    ToolRunning,
    Waiting,
)
from nbprovider.notebook.render.footer import Ending, ending_text, footer_text
from nbprovider.notebook.render.pieces import file_text, search_text, signature
from nbprovider.notebook.render.sources import sources_text
from nbprovider.redaction import mask
from nbprovider.reply import Reply
from nbprovider.report import duration, printable, shorten, visible


def write(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(printable(mask(text)).encode(encoding, "replace").decode(encoding), end="", flush=True)


class TerminalAnswer:
    def __init__(self) -> None:
        self._has_text = self._mid_line = self._thinking = False
        self._progress: tuple[str, int] | None = None

    def show(self, events: Sequence[Event]) -> None:
        for event in events:
            match event:
                case TextDelta(text) if text:
                    self._has_text, self._thinking = True, False
                    self._mid_line = not text.endswith("\n")
                    write(text)
                case ReasoningDelta() if not self._thinking:
                    self._thinking = True
                    self._aside("thinking")
                case ToolProposed(call) if call.code is not None:
                    self._aside(call.name)
                    write("".join(f"  | {line}\n" for line in visible(call.code).split("\n")))
                case ToolRunning(call) if call.code is None:
                    self._aside(signature(call))
                case ToolFinished(call, declined=True):
                    self._aside(f"{call.name} declined")
                case ToolFinished(call, result) if call.code is not None:
                    write(result.text + "\n")
                case ToolFinished(call, result) if result.is_error:
                    self._aside(f"{call.name} failed: {shorten(mask(result.text), 200)}")
                case Searching(query):
                    self._aside(search_text(query))
                case AttachmentReceived(attachment):
                    self._aside(file_text(attachment))
                case Waiting(model, reason, seconds):
                    self._aside(f"{model} · {reason} · trying again in {duration(seconds)}")
                case Progress(label, done, total):
                    tenth = (label, 10 * done // total if total else 0)
                    if tenth != self._progress:
                        self._progress = tenth
                        self._aside(str(event))
                case Notice(text):
                    self._aside(text)

    def finish(self, reply: Reply, notes: Sequence[str] = ()) -> None:
        if not self._has_text:
            self.show([TextDelta(reply.text)])
        if sources := sources_text(reply.message):
            self.show([TextDelta(f"\n\n{sources}")])
        self._aside(footer_text(reply, notes))

    def abort(self, ending: Ending, spent: str = "") -> None:
        if ending == "stopped" or spent or self._has_text:
            self._aside(ending_text(ending, spent))

    def _aside(self, text: str) -> None:
        write(("\n" if self._mid_line else "") + f"[{mask(text)}]\n")
        self._mid_line = False


class TerminalColumns:
    """The answers follow one another: the first streams, and each of the others waits its turn."""

    def __init__(self, models: Sequence[str]) -> None:
        self._models = models
        self._queues: list[list[Event | NbProviderError]] = [[] for _ in models]
        self._turn = 0
        self._answer: TerminalAnswer | None = None

    def show(self, events: Sequence[tuple[int, Event]]) -> None:
        for index, event in events:
            self._queues[index].append(event)
        while self._turn < len(self._models) and self._drain():
            self._turn, self._answer = self._turn + 1, None

    def fail(self, index: int, error: NbProviderError) -> None:
        self._queues[index].append(error)
        self.show([])

    def finish(self, notes: Sequence[str] = ()) -> None:
        self.abort("failed", " · ".join(notes))

    def abort(self, ending: Ending, spent: str = "") -> None:
        while self._turn < len(self._models):
            if not self._drain() and self._answer:
                self._answer.abort(ending)
            self._turn, self._answer = self._turn + 1, None
        if spent:
            write(f"\n[{mask(spent)}]\n")

    def _drain(self) -> bool:
        """Print what the current model has sent, and tell whether it has ended."""
        if self._answer is None:
            write(("\n" if self._turn else "") + f"== {self._models[self._turn]} ==\n")
            self._answer = TerminalAnswer()
        items, self._queues[self._turn] = self._queues[self._turn], []
        for item in items:
            if isinstance(item, Done):
                self._answer.finish(item.reply)
                return True
            if isinstance(item, NbProviderError):
                self._answer.show([Notice(f"{type(item).__name__}: {item}")])
                return True
            self._answer.show([item])
        return False
