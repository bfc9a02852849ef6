"""The things that an answer is made of on screen. Each draws itself, live or closed."""

import json
import math
import time

from nbprovider.events import Progress, Waiting
from nbprovider.messages import Attachment, Message, ToolCall, ToolResult
from nbprovider.notebook.render.formats import Format
from nbprovider.notebook.render.highlight import code_block
from nbprovider.notebook.render.markdown import markdown_html
from nbprovider.notebook.render.markup import (
    escape,
    folded,
    indented,
    preformatted,
    prose,
    quiet,
    sentence,
)
from nbprovider.notebook.render.sources import sources_html, sources_text
from nbprovider.redaction import mask
from nbprovider.report import duration, encodable, shorten, visible
from nbprovider.wire.encoding import data_url

_PREVIEW_CHARACTERS = 240
_LONGEST_TOOL_TEXT = 4_000
# Not SVG, which can hold a script.
DRAWN_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Piece:
    """A closed piece no longer changes, so it is drawn once."""

    closed = False
    _drawn: str | None = None

    @property
    def text(self) -> str:
        """Its share of the answer."""
        return ""

    def close(self) -> None:
        self.closed = True

    def html(self) -> str:
        if not self.closed:
            return self._draw()
        if self._drawn is None:
            self._drawn = self._draw()
        return self._drawn

    def _draw(self) -> str:
        raise NotImplementedError


class Passage(Piece):
    """Text of the answer. Its `source` may begin with lines that reopen a block, which `text` lacks."""

    def __init__(self, format: Format, source: str = "", borrowed: int = 0) -> None:
        self._format = format
        self._deltas = [source]
        self._borrowed = borrowed

    @property
    def source(self) -> str:
        return "".join(self._deltas)

    @property
    def text(self) -> str:
        return self.source[self._borrowed :]

    def add(self, text: str) -> None:
        self._deltas.append(text)

    def knowing(self, definitions: str) -> "Passage":
        """A closed copy, whose links may be defined in other passages."""
        copy = Passage(self._format, definitions + self.source, len(definitions) + self._borrowed)
        copy.close()
        return copy

    def split(self) -> "tuple[Passage, Passage] | None":
        """A closed beginning and the open rest, if the text can be parted."""
        source = self.source
        cut = self._format.cut(source)
        if cut is None or cut.at <= self._borrowed:
            return None
        head = Passage(self._format, source[: cut.at], self._borrowed)
        head.close()
        return head, Passage(self._format, cut.rest, len(cut.rest) - len(source) + cut.at)

    def _draw(self) -> str:
        return self._format.html(encodable(self.source), self.closed)


class Thought(Piece):
    """Only its last words show while it grows, so the whole is sent once."""

    def __init__(self) -> None:
        self._deltas: list[str] = []
        self._latest = ""
        self._began = self._ended = time.monotonic()

    def add(self, text: str) -> None:
        self._deltas.append(text)
        self._latest = (self._latest + text)[-_PREVIEW_CHARACTERS:]
        self._ended = time.monotonic()

    def _draw(self) -> str:
        if not self.closed:
            lead = "…" if len(self._latest) == _PREVIEW_CHARACTERS else ""
            return quiet("Thinking…") + indented(quiet(prose(lead + self._latest)))
        seconds = self._ended - self._began
        summary = f"Reasoning · {duration(seconds)}" if seconds >= 1 else "Reasoning"
        return folded(summary, markdown_html(encodable("".join(self._deltas))))


class ToolUse(Piece):
    def __init__(self, name: str) -> None:
        self.name = name
        self.call: ToolCall | None = None
        self.is_approved = False
        self.result: ToolResult | None = None

    @property
    def _state(self) -> str:
        if not self.is_approved:
            return "declined" if self.result else "not run" if self.closed else "waiting for your answer…"
        if self.result is None:
            return "did not finish" if self.closed else "running…"
        return "<b>failed</b>" if self.result.is_error else "done"

    def _draw(self) -> str:
        if self.call is None:
            state = "not run" if self.closed else "preparing…"
            return quiet(f"<code>{escape(shorten(self.name, 80))}</code> · {state}")
        result = self.result if self.is_approved else None
        if (code := self.call.code) is not None:
            return self._draw_step(visible(code).strip("\n"), result)
        body = quiet("Arguments") + preformatted(_excerpt(_arguments(self.call)))
        if result:
            attached = [f"[{attachment.name}]" for attachment in result.attachments]
            body += quiet("Result") + preformatted(_excerpt("\n".join([result.text, *attached])))
        return folded(f"<code>{escape(signature(self.call))}</code> · {self._state}", body)

    def _draw_step(self, code: str, result: ToolResult | None) -> str:
        """All of the code, until it is done. Its figures stay in view."""
        body = code_block(mask(code), "python")
        if self.result is None:
            return quiet(f"Python · {self._state}") + body
        lines = [
            line for line in code.split("\n") if not line.startswith(("import ", "from ")) and line.strip()
        ]
        gist = shorten(mask(lines[0] if lines else code), 70)
        body += preformatted(_excerpt(result.text)) if result and result.text else ""
        figures = [File(picture).html() for picture in (result.attachments if result else ())]
        return folded(f"Python · <code>{escape(gist)}</code> · {self._state}", body) + "".join(figures)


class Aside(Piece):
    closed = True

    def __init__(self, message: str) -> None:
        self._message = message

    def _draw(self) -> str:
        return quiet(sentence(self._message))


class Lookup(Piece):
    def __init__(self, query: str) -> None:
        self._query = query

    def _draw(self) -> str:
        return quiet(prose(search_text(self._query)) + ("" if self.closed else " · searching…"))


class File(Piece):
    def __init__(self, attachment: Attachment) -> None:
        self._file = attachment

    def _draw(self) -> str:
        file = self._file
        if file.media_type in DRAWN_TYPES:
            return f'<img src="{data_url(file)}" alt="{escape(file.name)}" style="max-width:100%">'
        return quiet(prose(file_text(file)))


class Sources(Piece):
    def __init__(self, message: Message) -> None:
        self._message = message

    @property
    def text(self) -> str:
        """A notebook's plain text is trusted only as far as it is drawn."""
        listed = sources_text(self._message, with_folded=False)
        return f"\n\n{listed}" if listed else ""

    def _draw(self) -> str:
        return sources_html(self._message)


class Pause(Piece):
    def __init__(self, event: Waiting) -> None:
        self._event = event
        self._until = time.monotonic() + event.seconds

    def _draw(self) -> str:
        left = math.ceil(self._until - time.monotonic())
        if self.closed:
            state = "" if left > 1 else f"waited {duration(self._event.seconds)}"
        else:
            state = f"trying again in {left} s" if left > 0 else "trying again…"
        return quiet(sentence(" · ".join(filter(None, [self._event.model, self._event.reason, state]))))


class ProgressBar(Piece):
    """Gone once the work that it measures is over."""

    def __init__(self, event: Progress) -> None:
        self.event = event

    def _draw(self) -> str:
        if self.closed:
            return ""
        done, total = self.event.done, self.event.total
        bar = f'<progress value="{done:d}" max="{total:d}"></progress> ' if total else ""
        return quiet(bar + sentence(str(self.event)))


def search_text(query: str) -> str:
    return f"Web search: {shorten(mask(query), 200)}"


def file_text(file: Attachment) -> str:
    return f"{shorten(file.name, 80)}, {max(1, round(len(file.data) / 1000)):,} kB, kept in the reply"


def signature(call: ToolCall) -> str:
    pairs = (f"{name}={_json(value)}" for name, value in (call.arguments or {}).items())
    return f"{shorten(call.name, 80)}({shorten(mask(', '.join(pairs)), 80)})"


def _arguments(call: ToolCall) -> str:
    return call.malformed if call.arguments is None else _json(call.arguments, indent=2)


def _json(value: object, indent: int | None = None) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, indent=indent, default=str)
    except RecursionError:
        return "(nested too deeply to show)"


def _excerpt(text: str) -> str:
    text = mask(text)
    extra = len(text) - _LONGEST_TOOL_TEXT
    return f"{text[:_LONGEST_TOOL_TEXT]}\n… {extra:,} more characters not shown" if extra > 0 else text
