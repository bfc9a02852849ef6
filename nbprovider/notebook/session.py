"""What one kernel remembers: its conversations, and which cell is running."""

from typing import TYPE_CHECKING, Any

from nbprovider.notebook.cells import CellLog
from nbprovider.runtime.attribution import current_cell

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

    from nbprovider.engine.conversation import Conversation

# A cell's id, and a count, since a loop in one cell can take several turns.
TurnKey = tuple[str, int]


class Session:
    def __init__(self, shell: "InteractiveShell") -> None:
        self.shell = shell
        self.cells = CellLog(shell)
        self.chats: dict[str, Conversation] = {}
        self._running: ExecutionInfo | None = None
        self._message_id: str | None = None
        self._cell_id: str | None = None
        self._written: list[tuple[str, TurnKey]] = []

    def before_cell(self, info: "ExecutionInfo") -> None:
        message = self._message()
        message_id = message.get("header", {}).get("msg_id")
        # A cell run by a cell, as under %%capture, is part of the outer one.
        if message_id is not None and message_id == self._message_id:
            return
        if info.store_history:
            self.book_calls_to_cell(is_in_history=False)
        metadata = message.get("metadata") or {}
        self._running, self._message_id, self._written = info, message_id, []
        self._cell_id = info.cell_id or metadata.get("colab", {}).get("cell_id")
        if deleted := metadata.get("deletedCells"):
            for chat in self.chats.values():
                chat.forget(lambda key: key[0] in deleted)

    def after_cell(self, result: "ExecutionResult | None") -> None:
        """A cell that ran well and took no turn in a chat, having been edited, no longer has one there."""
        if result is None or result.info is not self._running:
            return
        if result.success and self._cell_id is not None:
            for name in self.chats:
                self._forget_unwritten(name)
        self._running = self._cell_id = None

    def chat(self, name: str) -> "Conversation":
        from nbprovider.engine.conversation import Conversation

        return self.chats.setdefault(name, Conversation())

    def claim_turn(self, chat: str) -> TurnKey | None:
        """The running cell's next key in this chat. With no cell id, None, so that turns are appended."""
        if self._cell_id is None:
            return None
        key = self._cell_id, sum(name == chat for name, _ in self._written)
        self._written.append((chat, key))
        return key

    def as_typed(self, body: str) -> str:
        """Without the newline that IPython adds to a cell that ends in none."""
        typed = self._running and self._running.raw_cell
        return (
            body[:-1]
            if typed and body.endswith("\n") and not typed.endswith("\n") and typed.endswith(body[:-1])
            else body
        )

    def book_calls_to_cell(self, *, is_in_history: bool) -> None:
        """Whichever way a cell makes them. It enters the history only after `before_cell`."""
        if history := self.shell.history_manager:
            current_cell.set(f"In[{len(history.input_hist_raw) - is_in_history}]")

    @property
    def can_ask_user(self) -> bool:
        return bool(self._message().get("content", {}).get("allow_stdin", True))

    def _forget_unwritten(self, chat: str) -> None:
        self.chats[chat].forget(lambda key: key[0] == self._cell_id and (chat, key) not in self._written)

    def _message(self) -> dict[str, Any]:
        """The front end's request. Terminal IPython has none."""
        get_parent = getattr(self.shell, "get_parent", None)
        return get_parent() or {} if get_parent else {}
