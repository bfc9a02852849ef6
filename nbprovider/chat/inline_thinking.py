"""Some hosts send reasoning as text, in a `<think>` block that opens the reply."""

from typing import Literal

from nbprovider.events import ReasoningDelta, TextDelta
from nbprovider.reply import Reply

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


def without_thinking(text: str, *, cut_short: bool = False) -> str:
    """A block that never closes is reasoning only if the reply was cut short."""
    splitter = ThinkingSplitter()
    answer = splitter.feed(text)[-1].text
    return text if splitter.place == "start" or (splitter.place == "inside" and not cut_short) else answer


def answer_text(reply: Reply) -> str:
    return without_thinking(reply.text, cut_short=reply.stop == "length")
