"""A chat is a list of turns. `Chat` holds its own, and a notebook's is read from the page."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from nbprovider.engine.run import Run
from nbprovider.messages import PYTHON_TOOL, Message, Text
from nbprovider.reply import Reply

if TYPE_CHECKING:
    from nbprovider.tools.scratch import Scratch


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
    # The tools that it was given, and the names that its code left. Only `python` is inherited.
    tools: tuple[str, ...] = ()
    scratch: "Scratch | None" = None

    @property
    def is_unanswered(self) -> bool:
        """As after a refusal with no words. Sent again, its prompt would get the next one refused too."""
        replies = [message for message in self.messages if message.role == "assistant"]
        return bool(replies) and not any(
            reply.text.strip() or reply.tool_calls or reply.attachments for reply in replies
        )


def inherited_system(turns: Sequence[Turn]) -> Text | None:
    system = next((turn.system for turn in reversed(turns) if turn.system is not None), None)
    return system if system and system.text.strip() else None


def inherits_python(turns: Sequence[Turn]) -> bool:
    return any(PYTHON_TOOL in turn.tools for turn in turns)


def inherited_scratch(turns: Sequence[Turn]) -> "Scratch | None":
    return next((turn.scratch for turn in reversed(turns) if turn.scratch), None)


def tools_left_behind(run: Run, earlier: Sequence[Turn]) -> list[str]:
    """A note, if earlier turns had tools that this one lacks."""
    names = sorted({name for turn in earlier for name in turn.tools} - set(_tool_names(run)))
    return [f"earlier turns had tools that this one has not: {', '.join(names[:5])}"] if names else []


def _tool_names(run: Run) -> tuple[str, ...]:
    names = () if run.toolbox is None else run.toolbox.names
    # A function of the user's can have that name too.
    return tuple(f"{name}()" if name == PYTHON_TOOL and not run.python else name for name in names)


def messages_of(turns: Sequence[Turn]) -> tuple[Message, ...]:
    return tuple(message for turn in turns for message in turn.messages)


def turns_of(messages: Sequence[Message]) -> list[Turn]:
    """A turn ends with a reply that calls no tool."""
    turns: list[list[Message]] = []
    for message in messages:
        last = turns[-1][-1] if turns else None
        if last is None or (message.role == "user" and last.role == "assistant" and not last.tool_calls):
            turns.append([])
        turns[-1].append(message)
    return [Turn(tuple(turn)) for turn in turns]


def continuing(
    run: Run, earlier: Sequence[Turn], chat: str, compacted_at: Mapping[int, str] | None = None
) -> Run:
    """The run as the next turn of a chat."""
    sets_system = run.options.get("system") is not None
    system = run.request.system if sets_system else inherited_system(earlier)
    return replace(
        run,
        request=replace(run.request, system=system, chat=chat),
        history=tuple(turn.messages for turn in earlier),
        compacted_at=compacted_at or {},
    )


def turn_of(run: Run, reply: Reply, turn_id: str = "") -> Turn:
    system = None if run.options.get("system") is None else run.request.system or Text("")
    scratch = run.python.finished() if run.python else None
    return Turn(run.messages, system, reply.model, turn_id or new_turn_id(), _tool_names(run), scratch)
