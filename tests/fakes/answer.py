"""A scripted Say, cut to the request's limit and split into deltas."""

import base64
import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tests.fakes.cache import CacheResult
from tests.fakes.seen import CHARACTERS_PER_TOKEN, count_tokens

ARGUMENT_FRAGMENT = 12
# Shared by all servers, so that a conversation carried between two never repeats an id.
_serials = itertools.count(1)


class Delta(bytes):
    """A frame that carries output. Scripted pauses and faults are counted in these."""


@dataclass
class PlannedCall:
    serial: str  # nine letters and digits
    name: str
    fragments: list

    @property
    def arguments(self):
        return "".join(self.fragments)

    @property
    def parsed(self):
        """For wires that carry arguments as an object, where broken JSON cannot be sent."""
        try:
            return json.loads(self.arguments)
        except ValueError:
            return {}


@dataclass
class Answer:
    serial: str
    thoughts: list
    pieces: list
    calls: list
    stop: str  # end, tool_calls, length or refusal
    usage: dict
    cache: CacheResult
    tier: str | None
    cost: float | None
    searches: Sequence[str]
    sources: Sequence[tuple[str, str]]
    images: list  # in base64

    @property
    def reasoning(self):
        return "".join(self.thoughts)

    @property
    def text(self):
        return "".join(self.pieces)

    @property
    def reasoning_tokens(self):
        return min(count_tokens(self.reasoning), self.usage["output"])

    @property
    def uncached(self):
        return self.usage["input"] - self.usage["cached"] - self.usage["written"]

    @property
    def written_long(self):
        return min(self.cache.written_long, self.usage["written"])


class _Allowance:
    def __init__(self, tokens):
        self.left = float("inf") if tokens is None else tokens * CHARACTERS_PER_TOKEN
        self.spent = 0
        self.exceeded = False

    def take(self, deltas):
        kept = []
        for delta in deltas:
            if len(delta) > self.left:
                self.exceeded = True
                delta = delta[: self.left]
            if delta or not self.exceeded:
                kept.append(delta)
            self.left -= len(delta)
            self.spent += len(delta)
        return kept


def _words(text):
    return re.findall(r"\S+\s*|\s+", text)


def _fragments(arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return [text[start : start + ARGUMENT_FRAGMENT] for start in range(0, len(text), ARGUMENT_FRAGMENT)]


def plan(say, seen, cache, host):
    allowance = _Allowance(seen.limit)
    thoughts = allowance.take(_words(say.reasoning))
    pieces = allowance.take(_words(say.text) if say.pieces is None else say.pieces)
    calls = [
        PlannedCall(f"c{next(_serials):08}", call.name, allowance.take(_fragments(call.arguments)))
        for call in say.calls
        # A grammar for the answer leaves the model no way to write a call.
        if not allowance.exceeded and not (seen.has_schema and seen.tool_names and host.answers_under_grammar)
    ]
    stop = "length" if allowance.exceeded else say.stop or ("tool_calls" if calls else "end")
    usage = {"input": seen.input_tokens, "output": -(-allowance.spent // CHARACTERS_PER_TOKEN)}
    if say.usage is None:
        usage |= {"cached": cache.read, "written": cache.written}
    else:
        usage |= {"cached": 0, "written": 0} | say.usage
    searches = say.searches[: seen.max_searches] if seen.may_search else ()
    found = (
        searches,
        say.sources if searches else (),
        [base64.b64encode(png).decode() for png in say.images],
    )
    return Answer(
        f"{next(_serials):08}", thoughts, pieces, calls, stop, usage, cache, say.tier, say.cost, *found
    )
