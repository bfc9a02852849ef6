"""A chat is a list of turns. `Chat` holds its own, and a notebook's is read from the page."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nbprovider.engine.run import Run
from nbprovider.messages import Message, Text
from nbprovider.reply import Reply


def new_turn_id() -> str:
    return os.urandom(16).hex()


@dataclass(frozen=True, slots=True)
class Turn:
    # From the prompt to the last reply.
    messages: tuple[Message, ...]
    # The system prompt that this turn set, if it set one. Later turns inherit it.
    system: Text | None = None
    # Blank if the turn was rebuilt from a page.
    model: str = ""
    # Of the answer: it outlasts a restart, and stays when the prompt is edited or the cell is copied.
    id: str = field(default_factory=new_turn_id)


def inherited_system(turns: Sequence[Turn]) -> Text | None:
    system = next((turn.system for turn in reversed(turns) if turn.system is not None), None)
    return system if system and system.text.strip() else None


def messages_of(turns: Sequence[Turn]) -> tuple[Message, ...]:
    return tuple(message for turn in turns for message in turn.messages)


def continuing(run: Run, earlier: Sequence[Turn], chat: str) -> Run:
    """The run as the next turn of a chat."""
    sets_system = run.options.get("system") is not None
    system = run.request.system if sets_system else inherited_system(earlier)
    return replace(run, request=replace(run.request, system=system, chat=chat), history=messages_of(earlier))


def turn_of(run: Run, reply: Reply, turn_id: str = "") -> Turn:
    system = None if run.options.get("system") is None else run.request.system or Text("")
    return Turn(run.messages, system, reply.model, turn_id or new_turn_id())
