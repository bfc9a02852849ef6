"""A finished answer, drawn again from its messages."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from nbprovider.engine.conversation import Turn
from nbprovider.events import Event, ToolFinished, ToolRunning, events_of
from nbprovider.messages import ToolResult
from nbprovider.notebook.render.answer import answer_view
from nbprovider.notebook.render.outputs import TurnOutputs
from nbprovider.reply import Reply

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def redraw(shell: "InteractiveShell", turn: Turn, reply: Reply, format: str) -> None:
    view = answer_view(shell, format, TurnOutputs(shell, turn.id, ends_with="redrawn"))
    view.show(list(_events(turn)))
    view.finish(replace(reply, replayed=True))


def _events(turn: Turn) -> Iterator[Event]:
    calls = {call.id: call for message in turn.messages for call in message.tool_calls}
    for message in turn.messages:
        if message.role == "assistant":
            yield from events_of(message)
        for part in message.parts:
            if isinstance(part, ToolResult) and (call := calls.get(part.call_id)):
                yield from (ToolRunning(call), ToolFinished(call, part))
