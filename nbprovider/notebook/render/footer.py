"""The quiet line under an answer: who answered, and what it took."""

from collections.abc import Sequence
from typing import Literal

from nbprovider.costs.money import dollars
from nbprovider.notebook.render.markup import prose, quiet, sentence
from nbprovider.redaction import mask
from nbprovider.reply import Reply, Usage
from nbprovider.report import duration

Ending = Literal["stopped", "failed"]

_ENDINGS = {"stopped": "Stopped.", "failed": "Failed before the end."}
_STOPS = {"length": "cut short", "refusal": "refused", "incomplete": "incomplete"}
_SEPARATOR = " · "
_NOTABLE_SHARE = 0.5
# An answer that arrives all at once has no speed to speak of.
_SHORTEST_STREAM_SECONDS = 0.05


def footer_text(reply: Reply, notes: Sequence[str] = ()) -> str:
    return mask(_SEPARATOR.join(filter(None, [_STOPS.get(reply.stop), *_facts(reply), *reply.notes, *notes])))


def footer_html(reply: Reply, notes: Sequence[str] = ()) -> str:
    warning = [f"<b>{_STOPS[reply.stop]}</b>"] if reply.stop in _STOPS else []
    # In a narrow column, lines break between facts.
    facts = [f'<span style="display:inline-block">{prose(mask(fact))}</span>' for fact in _facts(reply)]
    return quiet(_SEPARATOR.join([*warning, *facts, *map(sentence, filter(None, [*reply.notes, *notes]))]))


def ending_text(ending: Ending, spent: str = "") -> str:
    """For an answer that never came to its end, which may have been paid for all the same."""
    return mask(f"{_ENDINGS[ending]} {spent}".strip())


def _facts(reply: Reply) -> list[str]:
    facts = [reply.model, _tokens(reply.usage)]
    if (reply.window_share or 0) >= _NOTABLE_SHARE:
        facts.append(f"{reply.window_share:.0%} of the window")
    if searches := reply.usage and reply.usage.web_searches:
        facts.append(f"{searches:,} web search{'es' * (searches > 1)}")
    if reply.replayed:
        return [*facts, "replayed at no cost"]
    facts.append(dollars(reply.cost))
    if reply.first_token_seconds is not None:
        facts.append(f"first token {duration(reply.first_token_seconds)}")
        streaming = reply.seconds - reply.first_token_seconds
        if reply.usage and reply.usage.output_tokens > 1 and streaming >= _SHORTEST_STREAM_SECONDS:
            speed = reply.usage.output_tokens / streaming
            facts.append(f"{speed:,.{1 if speed < 10 else 0}f} tokens/s")
    if reply.tier:
        facts.append(f"{reply.tier} tier")
    return facts


def _tokens(usage: Usage | None) -> str:
    if usage is None:
        return "tokens not reported"
    cache = []
    if usage.cached_input_tokens and usage.input_tokens:
        cache.append(f"{100 * usage.cached_input_tokens // usage.input_tokens or '<1'}% cached")
    if usage.cache_creation_input_tokens:
        cache.append(f"{usage.cache_creation_input_tokens:,} written to cache")
    detail = f" ({', '.join(cache)})" if cache else ""
    unit = "token" if usage.input_tokens == 1 else "tokens"
    return f"{usage.input_tokens:,} {unit} in{detail}, {usage.output_tokens:,} out"
