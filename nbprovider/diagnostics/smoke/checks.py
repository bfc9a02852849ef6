"""The smoke checks. They judge the path to the model, so a wrong answer alone never fails one."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Literal

from nbprovider.costs.cache_rules import USUAL_MINIMUM
from nbprovider.costs.rates import is_local
from nbprovider.diagnostics.smoke.subject import REASONING_TOKENS, Subject
from nbprovider.errors import BrokenStream, BudgetExceeded, InputError, OutputTruncated, RequestRejected
from nbprovider.messages import Attachment, Message
from nbprovider.providers.discovery import list_models
from nbprovider.reply import Reply
from nbprovider.tools.toolbox import Toolbox
from nbprovider.typed.output import final_text, output_type

CheckOutcome = Literal["pass", "fail", "not applicable", "not run"]
Verdict = tuple[CheckOutcome, str]

_SHORT_QUESTION = "Say hello, in one word."
_LONG_QUESTION = "Write two sentences about rivers, of about twenty words each."
_ENDLESS_QUESTION = "Write a story of 200 words about a river."
# Some services send a sentence or so at a time.
_LONGEST_PIECE = 160
# The least that every service accepts.
_CUT_OFF_TOKENS = 16
_MOST_CHARACTERS_PER_TOKEN = 12
_LOCAL_CACHE_PREFIX = 128
_CACHE_SETTLING_SECONDS = 1.0
# A PNG file, 64 pixels a side.
_PURPLE_SQUARE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAATklEQVR42u3PQQkAAAgEsItuNKNdBN/CYAWWyb4WAQEBAQEBAQEB"
    "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAYFLAXcoAS32N+TrAAAAAElFTkSuQmCC"
)
_LACKS = re.compile(r"(?i)not support|n't support|no endpoints found|not a multimodal|missing data required")


async def auth(subject: Subject) -> Verdict:
    try:
        await subject.ask(_SHORT_QUESTION)
    except BrokenStream:
        if not subject.calls[-1].first_token_seconds:
            raise
    return "pass", "The request was accepted."


async def discovery(subject: Subject) -> Verdict:
    provider = subject.route.provider
    if not provider.discover_models:
        return "not applicable", "Discovery is off for this provider."
    if models := await list_models(subject.config, provider):
        return "pass", f"{len(models):,} listed."
    return "fail", "The model list is empty."


async def streaming(subject: Subject) -> Verdict:
    if not (subject.route.provider.stream or subject.route.quirks.stream_only):
        return "not applicable", "`stream = false` is set."
    reply, pieces = await subject.watch(await subject.request(_LONG_QUESTION))
    if len(pieces) > 1:
        return "pass", f"{len(pieces)} pieces, first token after {reply.first_token_seconds:.2f} s."
    if len(reply.text) > _LONGEST_PIECE:
        return "fail", f"All {len(reply.text):,} characters came in one piece."
    if not reply.text and not any(earlier.text for earlier in subject.replies):
        return "fail", f"No answer held any text (stop reason: {reply.stop})."
    return "not applicable", "The answer was too short to tell."


async def usage(subject: Subject) -> Verdict:
    counts = (subject.replies[-1] if subject.replies else await subject.ask(_SHORT_QUESTION)).usage
    if counts is None:
        return "fail", "No token counts came back, so costs cannot be known."
    told = f"{counts.input_tokens:,} tokens in, {counts.output_tokens:,} out"
    cached = counts.cached_input_tokens + counts.cache_creation_input_tokens
    if not (counts.input_tokens and counts.output_tokens) or cached > counts.input_tokens:
        return "fail", f"The counts cannot be right: {told}, {cached:,} cached."
    return "pass", f"{told}."


async def two_turns(subject: Subject) -> Verdict:
    # Longer than the second prompt, so that the input shrinks if the history is dropped.
    opening = Message.user("The name of my boat is Marigold. Remember it, and for now only say OK.")
    first = await subject.ask(opening)
    second = await subject.ask([opening, first.message, Message.user("What is my boat's name?")])
    return _arrived("The first turn", "marigold" in second.text.lower(), first, second)


async def cut_off(subject: Subject) -> Verdict:
    limit = subject.limit(_CUT_OFF_TOKENS)
    if limit is None:
        return "not applicable", "This provider takes no output limit."
    # Twice, since an answer may happen to end on its last allowed token.
    for _ in range(2):
        reply = await subject.ask(_ENDLESS_QUESTION, max_tokens=limit)
        if len(reply.text) > limit * _MOST_CHARACTERS_PER_TOKEN:
            return "fail", f"A limit of {limit} tokens was ignored: {len(reply.text):,} characters came."
        if reply.stop == "length":
            return "pass", f"Cut at {limit} tokens, and reported as cut."
        if not reply.usage or reply.usage.output_tokens < limit:
            return "not applicable", "The answer ended before the limit."
    return "fail", f"The answer reached its limit of {limit} tokens, but was reported as complete."


async def cancel(subject: Subject) -> Verdict:
    if not (subject.route.provider.stream or subject.route.quirks.stream_only):
        return "not applicable", "`stream = false` is set."
    await subject.stop_after(1, await subject.request(_ENDLESS_QUESTION))
    if subject.calls[-1].outcome != "stopped":
        return "not applicable", "The answer ended before it could be stopped."
    await subject.ask(_SHORT_QUESTION)
    return "pass", "Stopped at the first token, and the next request was answered."


async def fast_mode(subject: Subject) -> Verdict:
    if not subject.route.quirks.fast_field:
        return "not applicable", "This model has no fast mode."
    tier = (await subject.ask(_SHORT_QUESTION, fast=True)).tier
    if tier in ("priority", "fast"):
        return "pass", f"Served on the `{tier}` tier."
    # Services may serve the standard tier when they are busy, and some always name it.
    served = f"the `{tier}` tier" if tier else "no tier"
    return "not applicable", f"The request was accepted, but the reply names {served}."


def berth_of(boat: str) -> str:
    """Look up the number of the berth where a boat is moored."""
    return "Berth 731, on the north quay."


async def tool_loop(subject: Subject) -> Verdict:
    request = await subject.request("Use the tool to find the berth of the boat Marigold.", tools=[berth_of])
    try:
        first, _ = await subject.watch(request)
    except OutputTruncated:
        return "not applicable", "The model's call did not fit the output limit."
    except (InputError, RequestRejected) as refusal:
        return _lacking(refusal, "tool|function")
    if not first.tool_calls or first.stop != "tool_calls":
        return "not applicable", "The tool was accepted, but the model did not call it."
    results = await Toolbox(berth_of).run(first.tool_calls, lambda _: None)
    messages = (*request.messages, first.message, Message.user(*results))
    second, _ = await subject.watch(replace(request, messages=messages))
    return _arrived("The tool's result", "731" in second.text, first, second)


async def web_search(subject: Subject) -> Verdict:
    if not subject.route.quirks.search_tool:
        return "not applicable", "This provider has no web search."
    question = Message.user("Search the web once: what is the latest release of Python? One sentence.")
    try:
        first = await subject.ask(question, tools="web", max_tokens=subject.limit(REASONING_TOKENS))
    except (InputError, RequestRejected) as refusal:
        return _lacking(refusal, "search|tool")
    except BudgetExceeded:
        return "not applicable", "The budget has no room for a search."
    searches, sources = first.usage.web_searches if first.usage else 0, len(first.citations)
    if not (searches or sources):
        return "not applicable", "The search was accepted, but the model did not use it."
    if not searches:
        return "fail", "Sources came back but no count of searches, so their fees cannot be known."
    # The search goes back as history, which is where hosts are strictest.
    await subject.ask([question, first.message, Message.user("Thanks. Only say OK.")], tools="web")
    return "pass", f"Searches: {searches}; sources: {sources}. The next turn was accepted."


async def image(subject: Subject) -> Verdict:
    question = "What colour is this image? Answer in one word."
    try:
        seen = await subject.ask(
            Message.user(Attachment(_PURPLE_SQUARE, "image/png", "square.png"), question)
        )
    except (InputError, RequestRejected) as refusal:
        return _lacking(refusal, "image|vision|multimodal")
    if re.search("(?i)purple|violet", seen.text):
        return "pass", "The model named the image's colour."
    return _arrived("The image", False, await subject.ask(question), seen)


async def typed_result(subject: Subject) -> Verdict:
    output = output_type(Literal["yes", "no"])
    reply = await subject.ask("Is a river made of water?", type=output)
    try:
        output.read(final_text(reply.message))
    except ValueError:
        if subject.route.quirks.schema_mode != "json_schema":
            return "not applicable", "The answer did not fit the type, and this model has no schema mode."
        if reply.stop != "end" and reply.text.lstrip()[:1] in ("", "{"):
            return "not applicable", f"The answer was unfinished (stop reason: {reply.stop})."
        return "fail", "The schema was accepted but not enforced, so typed results will need repairs."
    return "pass", "The answer fits the type."


async def prompt_cache(subject: Subject) -> Verdict:
    provider, minimum = subject.route.provider, subject.route.quirks.cache_minimum
    if provider.cache == "off":
        return "not applicable", '`cache = "off"` is set.'
    tokens = minimum or (_LOCAL_CACHE_PREFIX if is_local(subject.route) else USUAL_MINIMUM)
    # Ten tokens a line or more, in any tokenizer.
    system = "The quiet river runs past the old mill and the bridge.\n" * (tokens // 10)
    written = 0
    for attempt, word in enumerate(("hello", "goodbye", "thanks")):
        await asyncio.sleep(_CACHE_SETTLING_SECONDS if attempt == 2 else 0)
        counts = (await subject.ask(f"Say {word}, in one word.", system=system, cache="system")).usage
        if counts is None or (attempt and not counts.cache_reported):
            return "not applicable", "This provider reports no cache counts."
        if attempt and counts.cached_input_tokens >= tokens // 2:
            return "pass", f"{counts.cached_input_tokens:,} of {counts.input_tokens:,} tokens were read."
        written += counts.cache_creation_input_tokens
    if written:
        return "fail", f"{written:,} tokens were written to the cache in three calls, and never read."
    if minimum and subject.route.quirks.cache_is_promised:
        return "fail", "The same long prefix was sent three times, and never read from the cache."
    return "not applicable", "Nothing was read from the cache, which this provider does not promise."


def _arrived(what: str, quoted: bool, without: Reply, having: Reply) -> Verdict:
    """Token counts show that something reached a model which is too weak to use it."""
    if quoted:
        return "pass", f"{what} reached the model, which quoted it."
    if not (without.usage and having.usage and without.usage.input_tokens):
        return "not applicable", f"{what} was accepted, but neither the answer nor a count shows it was read."
    before, after = without.usage.input_tokens, having.usage.input_tokens
    if after > before:
        return "pass", f"{what} reached the model: the input grew from {before:,} to {after:,} tokens."
    return "fail", f"{what} was dropped on the way: the input went from {before:,} to {after:,} tokens."


def _lacking(refusal: InputError | RequestRejected, feature: str) -> Verdict:
    """Any refusal but that of a model without the feature is a fault."""
    if isinstance(refusal, RequestRejected) and not (
        _LACKS.search(refusal.message) and re.search(feature, refusal.message, re.IGNORECASE)
    ):
        raise refusal
    return "not applicable", refusal.cause


CHECKS: dict[str, Callable[[Subject], Awaitable[Verdict]]] = {
    "auth": auth,
    "discovery": discovery,
    "streaming": streaming,
    "usage": usage,
    "two turns": two_turns,
    "cut-off": cut_off,
    "cancel": cancel,
    "fast mode": fast_mode,
    "tool loop": tool_loop,
    "image": image,
    "typed result": typed_result,
    "prompt cache": prompt_cache,
    "web search": web_search,
}
