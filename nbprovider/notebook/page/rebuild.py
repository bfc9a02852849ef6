"""A turn as the page shows it, where that is not how it was kept. Nothing here is evaluated or looked up."""

import functools
import html
import re
from dataclasses import replace
from typing import NamedTuple

from nbprovider.context.scanner import scan
from nbprovider.engine.conversation import Turn
from nbprovider.errors import InputError
from nbprovider.messages import Message, Part, Span, Text
from nbprovider.notebook.cell_options import CellOptions, parse_cell_options
from nbprovider.notebook.page.marks import FOOTER, ShownAnswer
from nbprovider.report import encodable

_PROMPT_CELL = re.compile(r"(?:[ \t]*+(?:#.*+)?\r?\n)*+[ \t]*+%%llm(?=\s|$)(.*+)\n?")
_FENCE_LINE = re.compile(r"^[ \t>]*+(?:```|~~~).*+", re.MULTILINE)
_WORD = re.compile(r"[^\W\d_]{3,}+")
_BLOCK_END = re.compile(r"</(?:div|p|li|td|th|h\d)>\n?|<br>\n?")
_TAG = re.compile(r'<a href="([^"<>]*+)"[^<>]*+>|<[^<>]*+>')


class PromptCell(NamedTuple):
    options: CellOptions
    body: str

    @property
    def system(self) -> str | None:
        typed: str | None = self.options.keywords.get("system")
        return typed

    @property
    def names(self) -> list[str]:
        texts = () if self.options.raw else (self.system or "", self.body)
        return [f"@{found.name}" for text in texts for found in scan(text)]

    @property
    def gathered(self) -> list[str]:
        """The options that put more in the prompt than its cell shows."""
        options = self.options
        flags = [f"--attach {path}" for path in options.keywords.get("attach", ())]
        return flags + [f"--cells {options.cells}"] * bool(options.cells) + ["--above"] * options.above


@functools.lru_cache(maxsize=4096)
def prompt_cell(source: str) -> PromptCell | None:
    """None unless it is a `%%llm` cell that could run."""
    if not (magic := _PROMPT_CELL.match(source)) or not (body := source[magic.end() :]).strip():
        return None
    try:
        return PromptCell(parse_cell_options(magic[1].strip()), encodable(body))
    except InputError:
        return None


def rebuilt(turn_id: str, cell: PromptCell, answer: ShownAnswer) -> tuple[Turn | None, list[str]]:
    """The turn as plain text, unless its answer is blank; and what its prompt held and now lacks."""
    text = visible_text(answer.text, answer.html)
    if cell.options.vs and (footer := FOOTER.search(text)):
        text = text[: footer.start()].partition("\n")[2].rstrip()
    messages = Message.user(cell.body), Message.assistant(text)
    return Turn(messages, _system(cell), id=turn_id) if text.strip() else None, [*cell.names, *cell.gathered]


def edited(turn: Turn, before: PromptCell, cell: PromptCell) -> tuple[Turn, list[str]]:
    """The turn with the prompt that its cell has now, and the values of before; and what that lacks."""
    asked, *rest = turn.messages
    texts = [part for part in asked.parts if isinstance(part, Text)]
    old = next((part for part in reversed(texts) if part.spans or part.text == before.body), None)
    values = {span.source: old.text[span.start : span.end] for span in old.spans} if old else {}
    if cell.options.raw or cell.options.keywords.get("let") != before.options.keywords.get("let"):
        values = {}
    prompt = _refilled(cell.body, values)
    lost = [name for name in cell.names if name not in values]
    # Attachments cannot be told apart by what brought them, so they all go when any may have.
    if (
        old
        and cell.gathered == before.gathered
        and {s.source for s in old.spans} <= {*cell.names} & {*values}
    ):
        asked = replace(asked, parts=tuple(prompt if part is old else part for part in asked.parts))
        lost = [name for name in lost if name not in before.names]
    else:
        asked = Message.user(prompt)
        lost += cell.gathered
    system = turn.system if cell.system == before.system else _system(cell)
    return replace(turn, messages=(asked, *rest), system=system), lost


def repeated(turn: Turn) -> Turn:
    """For the copy of a cell. Providers refuse a tool call's id, or a reasoning item, that comes twice."""
    answers = [message for message in turn.messages if message.role == "assistant"]
    text = "".join(message.text for message in answers)
    shown: list[Part] = []
    for message in answers:
        shown += [*message.attachments, *message.citations]
    return replace(turn, messages=(turn.messages[0], Message.assistant(text, *shown)))


def _system(cell: PromptCell) -> Text | None:
    return None if cell.system is None else Text(encodable(cell.system))


def _refilled(body: str, values: dict[str, str]) -> Text:
    text, spans, position = "", [], 0
    for start, end, name, _ in scan(body):
        if (value := values.get(f"@{name}")) is not None:
            text += body[position:start] + value
            spans.append(Span(len(text) - len(value), len(text), f"@{name}"))
            position = end
    return Text(text + body[position:], tuple(spans))


@functools.lru_cache(maxsize=4096)
def visible_text(plain: str, drawn: str) -> str:
    """The plain text keeps the Markdown, but nobody sees it. So it counts only if its words are drawn."""
    unfolded = "".join(piece.rpartition("</details>")[2] for piece in drawn.split("<details"))
    lines = _BLOCK_END.sub("\n", unfolded)
    seen = html.unescape(_TAG.sub(lambda tag: f" <{tag[1]}> " if tag[1] else "", lines))
    agrees = not drawn or set(_WORD.findall(_FENCE_LINE.sub(_beyond_language, plain))) <= {
        *_WORD.findall(seen)
    }
    return encodable(plain if agrees else seen.strip())


def _beyond_language(fence: re.Match[str]) -> str:
    return " ".join(_WORD.findall(fence[0])[1:])
