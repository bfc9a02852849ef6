"""Some hosts send reasoning as text, in a `<think>` block that opens the reply."""

from dataclasses import replace
from typing import Literal

from nbprovider.events import Emit, Event, ReasoningDelta, TextDelta
from nbprovider.messages import Message, Reasoning, Text

_OPEN, _CLOSE = "<think>", "</think>"

Delta = TextDelta | ReasoningDelta


class ThinkingSplitter:
    """Sorts one reply's text, however it is cut into pieces, into reasoning and answer."""

    def __init__(self) -> None:
        self.place: Literal["start", "inside", "after", "answer"] = "start"
        self._held = ""

    def feed(self, text: str) -> list[Delta]:
        text, self._held = self._held + text, ""
        deltas: list[Delta] = []
        if self.place == "start":
            head = text.lstrip()
            if head.startswith(_OPEN):
                self.place, text = "inside", head.removeprefix(_OPEN)
            elif _OPEN.startswith(head):
                self._held, text = text, ""
            else:
                self.place = "answer"
        if self.place == "inside":
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self.place = "after"
            elif (tag := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[tag:]):
                thought, self._held = thought[:tag], thought[tag:]
            deltas.append(ReasoningDelta(thought))
        if self.place == "after" and (text := text.lstrip()):
            self.place = "answer"
        return [*deltas, TextDelta(text)]

    def flush(self) -> Delta:
        """What was held back, in case it began a tag."""
        held, self._held = self._held, ""
        return ReasoningDelta(held) if self.place == "inside" else TextDelta(held)

    def sorting(self, emit: Emit) -> Emit:
        """As `emit`, with the text of such a block as reasoning."""

        def sort(event: Event) -> None:
            if type(event) is not TextDelta or self.place == "answer":
                return emit(event)
            for delta in self.feed(event.text):
                if delta.text:
                    emit(delta)
            return None

        return sort


def with_thinking_apart(message: Message) -> Message:
    for index, part in enumerate(message.parts):
        if isinstance(part, Text):
            splitter = ThinkingSplitter()
            *thought, answer = splitter.feed(part.text)
            if not thought:
                break
            reasoning = Reasoning((thought[0].text + splitter.flush().text).strip())
            parts = (reasoning, replace(part, text=answer.text)) if answer.text else (reasoning,)
            return replace(message, parts=(*message.parts[:index], *parts, *message.parts[index + 1 :]))
    return message
