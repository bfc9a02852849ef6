"""Which request of a chat goes next: the whole, a shorter one, or one for the summary that this needs.

A summary is found by the content of the turns that it covers. So when one of those is edited, moved or
deleted, it is no longer found, and nothing has to know that there was a change.
"""

import bisect
import hashlib
import itertools
import json
from dataclasses import replace
from typing import NamedTuple

from nbprovider.context.described import cut
from nbprovider.costs.bill import Bill
from nbprovider.engine.plan import WINDOW_MARGIN
from nbprovider.engine.recovery import refused, unfinished
from nbprovider.engine.repeats import LARGE, GivenValues, without_repeats
from nbprovider.engine.run import Run
from nbprovider.engine.summary_prompt import standing_in, summary_request, summary_words, transcript_of
from nbprovider.engine.window import Window
from nbprovider.errors import BudgetExceeded, ContextOverflow, MalformedOutput, ProviderError
from nbprovider.messages import Message, Text
from nbprovider.providers.settling import settle
from nbprovider.reply import Reply
from nbprovider.request import Request
from nbprovider.store.records import content_of
from nbprovider.store.summaries import load_summaries, save_summary
from nbprovider.wire.tokens import estimate_input, estimate_text

# Our count is a guess, so the last of a window is not used.
_USABLE = 0.95
_LONGEST_ANSWER = 16_000
# The share of the free room that the latest turns keep. The rest puts off the next summary.
_KEPT_WHOLE = 0.4
_TOKENS_PER_WORD = 2
_MOST_NAMES = 5
_MOST_REFUSALS = 8


class Summary(NamedTuple):
    # How many turns it covers, from the first.
    turns: int
    text: str = ""


class Compaction:
    """For one request, which begins with the run's history, and one model."""

    def __init__(self, run: Run, request: Request, window: Window) -> None:
        self._run, self._request, self.route, self._window = run, request, window.route, window
        self._turns = run.history
        self._starts = [0, *itertools.accumulate(map(len, run.history))]
        self._keys: list[str] = []
        self._stored: dict[int, Reply] = {}
        # The summary in the latest request for an answer, and the one that the latest for a summary makes.
        self._used = self._wanted = Summary(0)
        self._is_cut = False
        self._sizes: dict[Summary, int] = {}

    @property
    def tokens(self) -> int:
        """Of the latest request for an answer. At first, that is the whole."""
        return self._tokens(self._used)

    @property
    def longest_summary(self) -> Reply:
        return self._stored[max(self._stored)]

    async def next_request(self) -> Request:
        """With the least summary that lets it fit. Its purpose is `summary` if that is yet to be bought."""
        least = max(self._run.compacted_at, default=0)
        if not least and self._fits(Summary(0)):
            return self._request
        await self._load()
        found = [Summary(0), *(Summary(turns, reply.text) for turns, reply in sorted(self._stored.items()))]
        allowed, longest = [summary for summary in found if summary.turns >= least], found[-1]
        # After a refusal the limit is a guess, so what is paid for is tried before more is bought.
        is_untried = allowed and longest.turns > self._used.turns and not self._wanted.turns
        if (
            self._window.refusals
            and is_untried
            and self._tokens(longest) < (self._window.size or self.tokens)
        ):
            return self._using(longest)
        if (position := bisect.bisect_left(allowed, True, key=self._fits)) < len(allowed):
            return self._using(allowed[position])
        if not allowed:
            return self._extending(longest, least)
        if not self._can_gain_on(longest):
            return self._using(longest)
        return self._extending(longest, self._turns_to_cover(longest))

    def yields_to(self, error: ProviderError, sent: Request) -> bool:
        """Whether the request was refused as too long, and less is worth trying."""
        if not isinstance(error, ContextOverflow) or self._window.refusals >= _MOST_REFUSALS:
            return False
        self._window.note_refusal(error, estimate_input(without_repeats(sent)))
        return True

    def announcement(self) -> str:
        """Of the request for a summary that was given last."""
        turns, size = self._wanted.turns, self._window.size
        said = f"Summarising {_first(turns)}"
        if turns <= max(self._run.compacted_at, default=0):
            said += ", for `%llm compact`."
        else:
            said += f", to fit the window of {self.route.id}" + (f" ({size:,} tokens)." if size else ".")
        if self._is_cut:
            said += " The last of them is too long to be read whole, so its middle is left out."
        if names := self._names_lost(turns):
            said += f" The model will know {', '.join(names)} only from the summary, until you send it again."
        return said

    async def keep(self, reply: Reply, bill: Bill) -> str:
        """The reply to that request. Returns what to tell the user, or raises if it is no summary."""
        _check(reply)
        run, turns = self._run, self._wanted.turns
        self._stored[turns] = reply = replace(reply, message=Message.assistant(reply.text), cost=bill.cost)
        said = [f"Summarised: {bill}."]
        said += ["It ran into the output limit, and lacks its end."] * (reply.stop == "length")
        if problem := await save_summary(self._keys[turns], reply, on_disk=run.choice.config.keep_turns):
            said.append(f"It is kept only until this kernel stops: {problem}")
        if run.store:
            said += await run.store.put(self._keys[turns], reply)
        return " ".join(said)

    def notes(self) -> list[str]:
        """For the answer's footer."""
        notes = [f"{_first(self._used.turns)} went as a summary"] * bool(self._used.turns)
        position = self._starts[-1] - len(self._request.messages)
        if names := _names_in(self._request.messages[position]):
            sent = _names_in(without_repeats(self._shortened(self._used)).messages[position])
            if repeated := [name for name in dict.fromkeys(names) if name not in sent]:
                notes.append(f"not sent a second time: {', '.join(repeated[:_MOST_NAMES])}")
        return notes

    def _using(self, summary: Summary) -> Request:
        self._used = summary
        return self._shortened(summary)

    def _shortened(self, summary: Summary) -> Request:
        if not summary.turns:
            return self._request
        rest = self._request.messages[self._starts[summary.turns] :]
        return replace(self._request, messages=(*standing_in(summary.text), *rest))

    def _tokens(self, summary: Summary) -> int:
        if summary not in self._sizes:
            self._sizes[summary] = estimate_input(without_repeats(self._shortened(summary)))
        return self._sizes[summary]

    def _room(self) -> float:
        """For a request, beside its answer."""
        if (limit := self._window.limit) is None:
            return float("inf")
        longest = max(self._request.max_tokens or 0, min(limit / 8, _LONGEST_ANSWER))
        return limit * _USABLE - min(longest, limit / 4)

    def _fits(self, summary: Summary) -> bool:
        return self._tokens(summary) <= self._room()

    def _summary_tokens(self) -> int:
        return summary_words(self._window.limit) * _TOKENS_PER_WORD

    def _can_gain_on(self, summary: Summary) -> bool:
        """Not if it is the prompt, the system prompt or the tools that fill the window."""
        bare, window = self._tokens(Summary(len(self._turns))), self._window
        could_fit = not window.size or bare < window.size * (WINDOW_MARGIN if window.refusals else 1)
        gain = self._tokens(summary) - bare
        return could_fit and summary.turns < len(self._turns) and gain > max(self._summary_tokens(), 200)

    def _turns_to_cover(self, summary: Summary) -> int:
        last = len(self._turns)
        room, bare = self._room() - self._summary_tokens(), self._tokens(Summary(last))

        def fewest_within(tokens: float) -> int:
            fits = lambda turns: self._tokens(Summary(turns)) <= tokens  # noqa: E731
            return bisect.bisect_left(range(last), True, lo=summary.turns + 1, key=fits)

        # However long it is, the latest turn stays if it can.
        return min(fewest_within(bare + (room - bare) * _KEPT_WHOLE), max(last - 1, fewest_within(room)))

    def _extending(self, summary: Summary, turns: int) -> Request:
        """The request for a summary of up to so many turns: as many as the model can read at once."""
        # A prompt that this model cannot take must not cost a summary first.
        settle(self._shortened(Summary(len(self._turns))), self.route)
        limit = self._window.limit
        room = limit * _USABLE - min(limit / 4, _LONGEST_ANSWER) if limit else float("inf")
        room -= estimate_input(summary_request(self._request, self.route, "", limit))
        # What the later messages give again stays whole, so it is not read for the summary as well.
        given = GivenValues()
        for message in self._request.messages[self._starts[turns] :]:
            given.left_out_of(message)
        texts = [transcript_of(standing_in(summary.text)[:1])] * bool(summary.turns)
        room -= sum(map(estimate_text, texts))
        covered, self._is_cut = summary.turns, False
        for turn in self._turns[summary.turns : turns]:
            text = transcript_of([given.left_out_of(message) for message in turn])
            tokens = estimate_text(text) + 2
            if tokens > room and covered > summary.turns:
                break
            if tokens > room:
                text, self._is_cut = cut(text, max(LARGE, int(len(text) * room / tokens))), True
            texts.append(text)
            covered, room = covered + 1, room - tokens
        self._wanted = Summary(covered)
        return summary_request(self._request, self.route, "\n\n".join(texts), limit)

    def _names_lost(self, turns: int) -> list[str]:
        messages, start = self._request.messages, self._starts[turns]
        kept = {name for message in messages[start:] for name in _names_in(message)}
        earlier = dict.fromkeys(name for message in messages[:start] for name in _names_in(message))
        return [name for name in earlier if name not in kept][-_MOST_NAMES:]

    async def _load(self) -> None:
        if self._keys:
            return
        self._keys = keys = _summary_keys(self._run, self.route.id)
        store = self._run.store
        found = await store.get(keys[1:]) if store and not self._run.options.get("fresh") else {}
        found |= await load_summaries(keys[1:])
        self._stored = {turns: found[key] for turns, key in enumerate(keys) if key in found}
        # Where the store lacks it, as on a colleague's machine, the page's summary is not bought again.
        for turns, text in self._run.compacted_at.items():
            if text.strip():
                self._stored.setdefault(turns, Reply(Message.assistant(text), "end", ""))


async def stored_summary(run: Run) -> Reply | None:
    """The one that `%llm compact` would show. Needs no model. Offline, a replay folder stands alone."""
    key, store = _summary_keys(run, "")[-1], run.store
    in_folder = (await store.get([key])).get(key) if store else None
    if store and store.offline:
        return in_folder
    private = (await load_summaries([key])).get(key)
    if store and private and not in_folder:
        return private.noting(*await store.put(key, private))
    return private or in_folder


def _summary_keys(run: Run, model: str) -> list[str]:
    """By the number of turns covered. What `%llm compact` shows serves every model; any other, its own."""
    digest, given, keys = hashlib.sha256(b"summary"), GivenValues(), [""]
    for turns, turn in enumerate(run.history, 1):
        said = [content_of(given.left_out_of(message)) for message in turn]
        digest.update(json.dumps(said, sort_keys=True).encode())
        reader = "" if turns in run.compacted_at else model
        keys.append(hashlib.sha256(digest.digest() + reader.encode(errors="replace")).hexdigest()[:32])
    return keys


def _first(turns: int) -> str:
    return "the first turn" if turns == 1 else f"the first {turns:,} turns"


def _names_in(message: Message) -> list[str]:
    spans = [span for part in message.parts if isinstance(part, Text) for span in part.spans]
    names = [span.source for span in spans if span.end - span.start >= LARGE]
    return [*names, *(attachment.name for attachment in message.attachments)]


def _check(reply: Reply) -> None:
    if reply.cut_by_budget:
        raise BudgetExceeded("The budget cut the summary of the chat short.", "Raise the budget.")
    if reply.stop == "refusal":
        raise refused(reply)
    if reply.stop == "incomplete":
        raise unfinished(reply)
    if reply.tool_calls or not reply.text.strip():
        raise MalformedOutput(
            f"{reply.model} wrote no summary of the chat, so the prompt was not sent.",
            "Run it again, lower --effort, or use a model with a larger window.",
        )
