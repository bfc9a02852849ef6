"""Some hosts send reasoning as text: in a tagged block that opens the reply, or before a lone closing tag."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from nbprovider.events import Emit, Event, ReasoningDelta, TextDelta
from nbprovider.messages import Message, Reasoning, Text
from nbprovider.wire.arguments import is_cut_off

_NAMES = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
# Each opening tag, and its closing one.
_TAGS = {f"<{name}>": f"</{name}>" for name in _NAMES} | {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
}
_OPENING = {closing: opening for opening, closing in _TAGS.items()}
_ANY_CLOSING = re.compile("|".join(map(re.escape, _OPENING)))

Delta = TextDelta | ReasoningDelta
# Whether the prompt holds this text. A tag that the user asked for, or asked about, is part of the answer.
InPrompt = Callable[[str], bool]


class ThinkingSplitter:
    """Sorts one reply's text, however it is cut into pieces, into an opening block and the answer."""

    def __init__(self, in_prompt: InPrompt) -> None:
        self.place: Literal["start", "inside", "after", "answer"] = "start"
        self._in_prompt = in_prompt
        self._held = self._closing = ""

    def feed(self, text: str) -> list[Delta]:
        text, self._held = self._held + text, ""
        deltas: list[Delta] = []
        if self.place == "start":
            head = text.lstrip()
            opening = next((tag for tag in _TAGS if head.startswith(tag)), None)
            # Models that reason write `<think>` whatever they are asked.
            if opening and (opening == "<think>" or not self._in_prompt(opening)):
                self.place, self._closing, text = "inside", _TAGS[opening], head.removeprefix(opening)
            elif not opening and any(tag.startswith(head) for tag in _TAGS):
                self._held, text = text, ""
            else:
                self.place = "answer"
        if self.place == "inside":
            thought, closed, text = text.partition(self._closing)
            if closed:
                self.place = "after"
            elif (tag := thought.rfind(self._closing[0])) >= 0 and self._closing.startswith(thought[tag:]):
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


def with_thinking_apart(message: Message, in_prompt: InPrompt) -> Message:
    for index, part in enumerate(message.parts):
        if isinstance(part, Text):
            if not (split := _opening_block(part.text, in_prompt) or _before_lone_tag(part.text, in_prompt)):
                break
            reasoning, answer = Reasoning(split[0].strip()), split[1].lstrip()
            parts = (reasoning, replace(part, text=answer)) if answer else (reasoning,)
            return replace(message, parts=(*message.parts[:index], *parts, *message.parts[index + 1 :]))
    return message


def _opening_block(text: str, in_prompt: InPrompt) -> tuple[str, str] | None:
    splitter = ThinkingSplitter(in_prompt)
    *thought, answer = splitter.feed(text)
    return (thought[0].text + splitter.flush().text, answer.text) if thought else None


def _before_lone_tag(text: str, in_prompt: InPrompt) -> tuple[str, str] | None:
    """The chat template wrote the opening tag. One that is quoted, in code or in JSON is only mentioned."""
    if not (found := _ANY_CLOSING.search(text)):
        return None
    before, after, opening = text[: found.start()], text[found.end() :], _OPENING[found[0]]
    in_sentence = before[-1:] in (" ", '"', "'", "(") and after[:1] in tuple(" \"'.,)")
    in_code = before.count("`") % 2 and "`" in after
    in_json = before.lstrip()[:1] in ("{", "[") and is_cut_off(before)
    is_mentioned = opening in before or in_sentence or in_code or in_json
    return None if is_mentioned or in_prompt(opening) or in_prompt(found[0]) else (before, after)
