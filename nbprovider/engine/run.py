"""One answer's state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

from nbprovider.costs.bill import Bill
from nbprovider.costs.caps import saved_caps
from nbprovider.costs.guard import SpendGuard
from nbprovider.costs.ledger import Call
from nbprovider.engine.options import Options
from nbprovider.errors import ProviderError
from nbprovider.events import Emit
from nbprovider.messages import Message
from nbprovider.providers.choice import Choice
from nbprovider.reply import Reply
from nbprovider.request import Request
from nbprovider.store.replay import Replay

if TYPE_CHECKING:
    from nbprovider.engine.attempt import Attempt
    from nbprovider.store.answers import Store
    from nbprovider.tools.python import PythonTool
    from nbprovider.tools.toolbox import Toolbox
    from nbprovider.typed.output import OutputType


class Pacer(Protocol):
    """Shared by the runs of a job whose output nobody watches, so that a call may be retried midway."""

    extra_retries: int

    async def send(self, attempt: "Attempt", run: "Run") -> Reply:
        """Send it, once the account's rate limits have room for it."""

    async def pause(self, error: ProviderError, seconds: float) -> None:
        """Wait before a retry, in place of sleeping for `seconds`."""


def unheard(event: object) -> None:
    """For events that nobody watches."""


@dataclass(slots=True)
class Run:
    # The new messages only, and no tools yet: MCP servers are asked for theirs when the run starts.
    request: Request
    choice: Choice
    options: Options = field(default_factory=Options)
    # The messages of each earlier turn.
    history: tuple[tuple[Message, ...], ...] = ()
    # The numbers of turns after which `%llm compact` stands, each with the summary on the page, or blank.
    compacted_at: Mapping[int, str] = field(default_factory=dict)
    toolbox: "Toolbox | None" = None
    # It is in the toolbox too.
    python: "PythonTool | None" = None
    output: "OutputType | None" = None
    # What was inserted, attached or cut, for the user.
    notes: tuple[str, ...] = ()
    # None: it always goes live. `salt` keeps apart stored answers to identical requests.
    store: "Store | None" = None
    salt: str = ""
    # No tool is run and, unless there is a type, nothing is asked again.
    single_turn: bool = False
    pacer: Pacer | None = None
    # Shared by the runs of a job, whose spending it limits.
    guard: SpendGuard | None = None

    # The rest is what has happened so far. A `replace` starts it afresh.
    emit: Emit = field(default=unheard, init=False)
    calls: list[Call] = field(default_factory=list, init=False)
    # The model that began the answer, which must also finish it.
    settled_on: str | None = field(default=None, init=False)
    # What the finished answer adds to a history, from the prompt to the last reply.
    messages: tuple[Message, ...] = field(default=(), init=False)
    # Each model turn that had no store to go to, should replay be turned on later.
    unstored: list[tuple[Request, Reply]] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        # Here, on the caller's thread, as the rest of the settings are read.
        saved_caps.refresh()

    @property
    def bill(self) -> Bill:
        return Bill(self.calls)

    @property
    def earlier_messages(self) -> list[Message]:
        return [message for turn in self.history for message in turn]

    @property
    def is_raw(self) -> bool:
        """Whether its reply is handed over unchecked."""
        return self.single_turn and self.output is None

    async def first_request(self) -> Request:
        """With every earlier turn whole. A stored answer is filed under this, however it was sent."""
        if not self.history and not self.toolbox:
            return self.request
        tools = await self.toolbox.specs() if self.toolbox else ()
        return replace(self.request, messages=(*self.earlier_messages, *self.request.messages), tools=tools)

    def mentions(self, text: str) -> bool:
        """Whether the user wrote this, in the system prompt or in any turn."""
        system, messages = self.request.system, (*self.earlier_messages, *self.request.messages)
        return (system is not None and text in system.text) or any(
            text in message.text for message in messages if message.role == "user"
        )

    def directed_to(self, choice: Choice, **changes: Any) -> "Run":
        """The same question, for another model."""
        return replace(self, choice=choice, store=replay_store(choice), **changes)


def replay_store(choice: Choice) -> "Store | None":
    if Replay.folder is None:
        return None
    from nbprovider.store.answers import Store

    return Store(choice)
