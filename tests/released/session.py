"""A user of a release, by its manual alone. `write.py` stores the answers, and a test asks again."""

import base64
from typing import Literal

from pydantic import BaseModel

import nbprovider

PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)


class Ticket(BaseModel):
    topic: Literal["bug", "praise"]
    urgent: bool


def stock(item: str, shops: int = 1) -> int:
    """How many are left.

    Args:
        item: What to count.
        shops: How many shops to ask.
    """
    return 7


def questions():
    chat = nbprovider.Chat(system="Be brief.", model="anthropic")
    picture = nbprovider.Attachment(PICTURE, "image/png", "red.png")
    return [
        nbprovider.ask("Why is the sky blue?").text,
        nbprovider.ask("Sum @xs", let={"xs": [1, 2, 3]}, temperature=0, params={"top_p": 0.5}).text,
        nbprovider.ask("Sort this ticket", type=Ticket).value.model_dump(),
        nbprovider.ask("What colour?", attach=[picture], model="anthropic").text,
        chat.ask("Any pears?", tools=[stock]).text,
        chat.ask("And tomorrow?").text,
    ]


def rows():
    tickets = [{"text": "It crashes", "id": 1}, {"text": "Lovely", "id": 2}]
    return [
        nbprovider.map("Echo @row", ["a", "b", "a"]),
        nbprovider.map("A joke", range(2)),
        [ticket.model_dump() for ticket in nbprovider.map("Sort @text", tickets, type=Ticket)],
        nbprovider.map("Echo @row", ["routed"], model="routed"),
        # As a cell gives its body.
        nbprovider.map("Repeat @row\n", ["a", "b"], temperature=1),
    ]


def shared_rows():
    return nbprovider.map("Share @row\n\n", ["a", "b", "a"], temperature=1)
