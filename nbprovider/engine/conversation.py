"""A history that follows the notebook: re-running a cell replaces its turn."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

from nbprovider.engine.run import Run
from nbprovider.messages import Message, Reasoning, Text, content_of_part
from nbprovider.reply import Reply


@dataclass(slots=True, eq=False)
class Turn:
    # What identifies the cell. None never matches, so that the turn is appended.
    key: Hashable
    messages: tuple[Message, ...]
    # The system prompt that this turn set, if it set one. Later turns inherit it.
    system: Text | None = None
    model: str = ""
    # An earlier turn changed. This one is out of the history, but keeps its place until it is run again.
    stale: bool = False


class Conversation:
    def __init__(self) -> None:
        self._turns: list[Turn] = []

    @property
    def turns(self) -> list[Turn]:
        return [turn for turn in self._turns if not turn.stale]

    def before(self, key: Hashable) -> list[Turn]:
        """The turns that the cell with this key sees."""
        return [turn for turn in self._turns[: self._position(key)] if not turn.stale]

    def record(self, turn: Turn) -> int:
        """Put the turn in its place, and say how many later turns left the history because it changed."""
        position = self._position(turn.key)
        if position is None:
            # A new cell comes after what it saw, and before turns that still wait to be run again.
            end = len(self._turns)
            while end and self._turns[end - 1].stale:
                end -= 1
            self._turns.insert(end, turn)
            return 0
        old = self._turns[position]
        if not old.stale and _content(old) == _content(turn):
            # Later turns' signed reasoning is bound to the old messages.
            old.model = turn.model
            return 0
        self._turns[position] = turn
        later = [other for other in self._turns[position + 1 :] if not other.stale]
        for other in later:
            other.stale, other.messages = True, ()
        return len(later)

    def forget(self, matches: Callable[[Any], bool]) -> None:
        """Remove the turns whose key matches."""
        self._turns = [turn for turn in self._turns if turn.key is None or not matches(turn.key)]

    def clear(self) -> None:
        self._turns = []

    def _position(self, key: Hashable) -> int | None:
        return None if key is None else next((i for i, t in enumerate(self._turns) if t.key == key), None)


def inherited_system(turns: list[Turn]) -> Text | None:
    system = next((turn.system for turn in reversed(turns) if turn.system is not None), None)
    return system if system and system.text.strip() else None


def messages_of(turns: list[Turn]) -> tuple[Message, ...]:
    return tuple(message for turn in turns for message in turn.messages)


def continuing(run: Run, earlier: list[Turn], chat: str) -> Run:
    """The run as the next turn of a chat."""
    sets_system = run.options.get("system") is not None
    system = run.request.system if sets_system else inherited_system(earlier)
    return replace(run, request=replace(run.request, system=system, chat=chat), history=messages_of(earlier))


def turn_of(run: Run, reply: Reply, key: Hashable = None) -> Turn:
    system = None if run.options.get("system") is None else run.request.system or Text("")
    return Turn(key, run.messages, system, reply.model)


def _content(turn: Turn) -> list[object]:
    """What a reader would see: reasoning differs from run to run."""
    parts = (part for message in turn.messages for part in message.parts)
    return [turn.system, *(content_of_part(part) for part in parts if not isinstance(part, Reasoning))]
