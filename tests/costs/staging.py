"""Long texts, and pauses that take no time."""

import random

from nbprovider.costs.ledger import ledger

WORDS = ["north", "sales", "fell", "in", "March", "while", "costs", "rose", "and", "stock", "was", "low"]


def document(tokens, seed=0):
    """Lines of prose, at the fakes' four characters a token."""
    choices = random.Random(seed).choices
    lines = (" ".join(choices(WORDS, k=12)) for _ in range(tokens // 10 + 1))
    return "\n".join(lines)[: tokens * 4]


def pause(server, seconds):
    server.now += seconds
    for call in ledger.calls:
        call.started -= seconds
