"""Who should answer, and how: everything about a turn that is not sent to the model."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from nbprovider.costs.spending import cost_text
from nbprovider.errors import ProviderError
from nbprovider.reply import Reply

if TYPE_CHECKING:
    from nbprovider.costs.ledger import Call
    from nbprovider.engine.stored import AnswerStore


class Pacer(Protocol):
    """Shared by the turns of a job whose output nobody watches, so that a turn may be retried midway."""

    extra_retries: int

    async def pause(self, error: ProviderError, seconds: float) -> None:
        """Wait before a retry, in place of sleeping for `seconds`."""


@dataclass(slots=True)
class Routing:
    """One per answer, which may take several turns."""

    # As the user wrote it. None is the Active model.
    model: str | None = None
    # Whether the fallback chain may be walked. None: only for the Active model.
    fallback: bool | None = None
    fresh: bool = False
    # Searched after the replay folder. `salt` keeps apart answers to identical requests.
    store: "AnswerStore | None" = None
    salt: str = ""
    pacer: Pacer | None = None
    # The model that began the answer, which must also finish it.
    settled_on: str | None = None
    calls: "list[Call]" = field(default_factory=list)

    def add_up(self, reply: Reply) -> Reply:
        """Make the reply's usage, cost and time those of all the calls made."""
        if billed := [call for call in self.calls if call.outcome != "rejected"]:
            usages = [call.usage for call in billed if call.usage]
            costs = [call.cost for call in billed if call.cost is not None]
            reply.usage = sum(usages[1:], usages[0]) if usages else None
            reply.cost = sum(costs) if len(costs) == len(billed) else None
            reply.seconds = sum(call.seconds for call in billed)
            reply.replayed = False
            if reply.cost is None and len(billed) > 1 and any(costs):
                reply.notes += (f"{len(billed)} calls: {cost_text(billed)}",)
        return reply
