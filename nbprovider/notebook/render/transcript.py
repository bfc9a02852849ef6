"""Turns the events of one answer into pieces, in the order that they are read."""

import time

from nbprovider.events import (
    AttachmentReceived,
    Event,
    Notice,
    Progress,
    ReasoningDelta,
    Searching,
    TextDelta,
    ToolCallStarted,
    ToolFinished,
    ToolProposed,
    ToolRunning,
    Waiting,
)
from nbprovider.notebook.render.formats import Format
from nbprovider.notebook.render.markup import quiet
from nbprovider.notebook.render.pieces import (
    Aside,
    File,
    Lookup,
    Passage,
    Pause,
    Piece,
    ProgressBar,
    Sources,
    Thought,
    ToolUse,
)
from nbprovider.reply import Reply


class Transcript:
    def __init__(self, format: Format) -> None:
        # A view may take pieces from the front, and may split the last.
        self.pieces: list[Piece] = []
        # Characters of answer and reasoning so far.
        self.size = 0
        self.has_text = False
        self._format = format
        self._calls: dict[str, ToolUse] = {}
        self._ended = False
        self._idle_since = time.monotonic()

    @property
    def tools_running(self) -> bool:
        return any(piece.call for piece in self._calls.values())

    def add(self, event: Event) -> None:
        last = self.pieces[-1] if self.pieces and not self.pieces[-1].closed else None
        match event:
            case TextDelta(text) if text:
                if not isinstance(last, Passage):
                    self._drop_unrun_calls()
                    self._begin(last := Passage(self._format))
                last.add(text)
                self.size += len(text)
                self.has_text = True
            case ReasoningDelta(text) if text:
                if not isinstance(last, Thought):
                    self._begin(last := Thought())
                last.add(text)
                self.size += len(text)
            case ToolCallStarted(id, name):
                self._call(id, name)
            case ToolProposed(call) | ToolRunning(call):
                piece = self._call(call.id, call.name)
                piece.call, piece.is_approved = call, isinstance(event, ToolRunning)
            case ToolFinished(call, result, declined):
                piece = self._call(call.id, call.name)
                piece.call, piece.result, piece.is_approved = call, result, not declined
                self._calls.pop(call.id).close()
                self._idle_since = time.monotonic()
            case Searching(query):
                self._begin(Lookup(query))
            case AttachmentReceived(attachment):
                self._begin(file := File(attachment))
                file.close()
            case Progress() if isinstance(last, ProgressBar):
                last.event = event
            case Progress():
                self._begin(ProgressBar(event))
            case Waiting():
                self._begin(Pause(event))
            case Notice(text):
                self._drop_unrun_calls()
                self._begin(Aside(text))

    def end(self, reply: Reply | None = None) -> None:
        if reply and not self.has_text:
            self.add(TextDelta(reply.text))
        elif reply and (reasoning := reply.reasoning) and self.pieces:
            # Reasoning that only a closing tag marks has streamed as the answer.
            last = self.pieces[-1]
            if (
                isinstance(last, Passage)
                and last.text.lstrip().startswith(reasoning)
                and len(last.text) > len(reasoning) + len(reply.text)
            ):
                self.pieces.pop()
                self.add(ReasoningDelta(reasoning))
                self.add(TextDelta(reply.text))
        if reply and not self._ended:
            self.pieces.append(Sources(reply.message))
        self._ended = True
        for piece in self.pieces:
            piece.close()

    def html(self) -> str:
        return "".join([piece.html() for piece in self.pieces])

    def indicator(self) -> str:
        """Shown while nothing else on screen is moving."""
        if self._ended or not all(piece.closed for piece in self.pieces):
            return ""
        seconds = time.monotonic() - self._idle_since
        dots = "".join("●" if n == int(seconds * 2.5) % 3 else "○" for n in range(3))
        return quiet(f"{dots} Waiting" + (f" · {seconds:.0f} s" if seconds >= 2 else ""))

    def _begin(self, piece: Piece) -> None:
        # Calls stay open together, since they may run in parallel.
        if self.pieces and not isinstance(self.pieces[-1], ToolUse):
            self.pieces[-1].close()
        self.pieces.append(piece)

    def _call(self, id: str, name: str) -> ToolUse:
        if id not in self._calls:
            self._calls[id] = ToolUse(name)
            self._begin(self._calls[id])
        return self._calls[id]

    def _drop_unrun_calls(self) -> None:
        """They belong to an abandoned attempt, or will be shown again when they run."""
        for id, piece in list(self._calls.items()):
            if piece.call is None:
                self.pieces.remove(self._calls.pop(id))
