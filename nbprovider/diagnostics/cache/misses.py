"""Finds the calls that paid again for text sent before, and the cause of each."""

from typing import Literal, NamedTuple

from nbprovider.costs.cache_rules import LARGEST_MINIMUM, USUAL_MINIMUM
from nbprovider.costs.fingerprints import Change
from nbprovider.diagnostics.cache.sent import CacheScope, SentCall
from nbprovider.reply import Usage

Cause = Literal[
    "prefix changed",
    "tools changed",
    "schema changed",
    "model changed",
    "tier changed",
    "effort changed",
    "chat changed",
    "settings changed",
    "expired",
    "below minimum",
    "not marked",
    "concurrent",
    "not reported",
    "unknown",
]

# Providers store whole blocks, and leave out the last few tokens of a prompt.
_SLACK_TOKENS = 64
_BLOCK_TOKENS = 128
# Tokens are spread unevenly over characters, so a count for part of a prompt is rough.
_ESTIMATE_SLACK = 0.3
# One for each field of a CacheScope.
SCOPE_CAUSES: tuple[Cause, ...] = ("model changed", "tier changed", "effort changed", "chat changed")
_SECTION_CAUSES: dict[str, Cause] = {"tools": "tools changed", "schema": "schema changed"}
_PROVIDER_CAUSES: dict[str | None, Cause] = {
    "input_changed": "prefix changed",
    "system_changed": "prefix changed",
    "messages_changed": "prefix changed",
    "context_compacted": "prefix changed",
    "tools_changed": "tools changed",
    "text_format_changed": "schema changed",
    "model_changed": "model changed",
    "service_tier_changed": "tier changed",
    "reasoning_effort_changed": "effort changed",
    "prompt_cache_key_changed": "chat changed",
    "verbosity_changed": "settings changed",
}
_INFERRED = frozenset({"expired", "below minimum", "concurrent", "unknown"})


class Miss(NamedTuple):
    sent: SentCall
    cause: Cause
    # The call whose text was sent again.
    earlier: SentCall
    # Tokens sent before and not read from the cache. None if the provider does not say.
    tokens: int | None
    change: Change | None = None
    idle_seconds: float = 0.0

    @property
    def confirmed(self) -> bool:
        """Whether the provider's own diagnostics name this cause."""
        return _PROVIDER_CAUSES.get(self.sent.call.cache_miss_reason) == self.cause

    @property
    def basis(self) -> Literal["measured", "inferred"]:
        return "inferred" if self.cause in _INFERRED else "measured"

    @property
    def cost(self) -> float | None:
        """What the tokens cost, less what reading them would have."""
        rates, usage = self.sent.call.rates, self.sent.usage
        if rates is None or usage is None or self.tokens is None:
            return None
        written = min(self.tokens, usage.cache_creation_input_tokens)
        paid = Usage(self.tokens, 0, 0, written, usage.long_cache_creation_input_tokens)
        return rates.input_cost(paid) - rates.input_cost(Usage(self.tokens, 0, self.tokens))


class _Prefix(NamedTuple):
    """The longest start of a prompt that was sent before, unchanged."""

    first: SentCall
    latest: SentCall
    tokens: int
    slack: float


class _History:
    def __init__(self) -> None:
        # By digest, under the sender's scope and under None.
        self._first: dict[tuple[CacheScope | None, int], SentCall] = {}
        self._latest: dict[tuple[CacheScope | None, int], SentCall] = {}
        self._used: dict[tuple[CacheScope, int], float] = {}
        self._in_chat: dict[tuple[int, str | None, str], SentCall] = {}

    def add(self, sent: SentCall) -> None:
        prompt, scope = sent.call.prompt, sent.scope
        for digest in (prompt.head, prompt.whole):
            for holder in _holders(sent):
                self._latest[holder, digest] = sent
            if (first := self._first.get((scope, digest))) is None or sent.readable_at < first.readable_at:
                self._first[scope, digest] = sent
        for digest in (prompt.head, prompt.whole, prompt.extends):
            self._used[scope, digest] = sent.call.started
        self._in_chat[sent.thread] = sent

    def previous(self, sent: SentCall) -> SentCall | None:
        return self._in_chat.get(sent.thread)

    def prefix(self, sent: SentCall) -> _Prefix | None:
        prompt = sent.call.prompt
        for digest in (prompt.extends, prompt.head if prompt.head_characters else 0):
            senders = (self._latest.get((holder, digest)) for holder in _holders(sent))
            if digest and (latest := next(filter(None, senders), None)):
                first = self._first[latest.scope, digest]
                if digest != prompt.extends:
                    tokens = sent.tokens_in(prompt.head_characters)
                elif latest.call.usage and latest.scope.model == sent.scope.model:
                    return _Prefix(first, latest, latest.call.usage.input_tokens, 0)
                else:
                    tokens = sent.tokens_in(latest.call.characters)
                return _Prefix(first, latest, tokens, tokens * _ESTIMATE_SLACK)
        return None

    def idle_seconds(self, sent: SentCall) -> float:
        prompt = sent.call.prompt
        used = self._used.get((sent.scope, prompt.extends or prompt.head), sent.call.started)
        return sent.call.started - used


def _holders(sent: SentCall) -> tuple[CacheScope | None, ...]:
    """A model that is being compared is meant to be another one, so only its own cache counts."""
    return (sent.scope,) if sent.call.purpose == "comparison" else (sent.scope, None)


def find_misses(calls: list[SentCall]) -> list[Miss]:
    """The first use of a text is no miss: nothing could have held it."""
    history, misses = _History(), []
    for sent in calls:
        if sent.call.outcome in ("ok", "truncated") and (miss := _judge(sent, history)):
            told = _PROVIDER_CAUSES.get(sent.call.cache_miss_reason)
            misses.append(miss._replace(cause=told) if told and miss.cause == "unknown" else miss)
        history.add(sent)
    return misses


def _judge(sent: SentCall, history: _History) -> Miss | None:
    prefix, previous = history.prefix(sent), history.previous(sent)
    if previous and sent.call.purpose == "comparison" and previous.scope != sent.scope:
        previous = None
    change = sent.call.prompt.change if previous else None
    if (usage := sent.usage) is None:
        repeats = change and change.repeated > 4 * _SLACK_TOKENS
        earlier = prefix.latest if prefix else previous if repeats else None
        return Miss(sent, "not reported", earlier, None, change) if earlier else None

    read, unchanged = usage.cached_input_tokens, min(prefix.tokens, usage.input_tokens) if prefix else 0
    stores_blocks = sent.rules.lifetime and not sent.rules.marked
    slack = _SLACK_TOKENS + (_BLOCK_TOKENS if stores_blocks else 0)
    changed = None
    if change and previous and (repeated := sent.tokens_in(change.repeated)) > slack:
        reusable = min(usage.input_tokens, sent.tokens_in(change.start) + repeated)
        rough = min(repeated, reusable * _ESTIMATE_SLACK) / 2
        if reusable - max(read, unchanged) > slack + rough:
            cause = _SECTION_CAUSES.get(change.section, "prefix changed")
            changed = Miss(sent, cause, previous, reusable - read, change)

    earlier = changed.earlier if changed else prefix.latest if prefix else None
    reusable = (changed.tokens or 0) + read if changed else unchanged
    if earlier and _too_short(sent, earlier, reusable):
        return Miss(sent, "below minimum", earlier, reusable)
    if changed and sent.call.policy == "off" and sent.rules.marked:
        return changed._replace(cause="not marked", change=None)
    if prefix is None or unchanged - read <= slack + (prefix.slack if read else 0):
        return changed
    idle = history.idle_seconds(sent)
    cause = _why_unread(sent, prefix, read, idle)
    if changed and cause in ("unknown", "not marked"):
        return changed
    return Miss(sent, cause, prefix.latest, unchanged - read, None, idle)


def _stored(sent: SentCall) -> int:
    usage = sent.usage
    return usage.cached_input_tokens + usage.cache_creation_input_tokens if usage else 0


def _too_short(sent: SentCall, earlier: SentCall, tokens: int) -> bool:
    rules, usage = sent.rules, sent.usage
    if rules.lifetime is None or (usage and usage.cached_input_tokens) or _stored(earlier):
        return False
    if rules.marked and "off" in (sent.call.policy, earlier.call.policy):
        return False
    # Where the minimum is not published, a marker that stored nothing shows that it was not reached.
    marked_all = rules.marked and rules.marks_first_turn and earlier.call.policy != "system"
    only_head = rules.marked and not sent.call.prompt.extends and not sent.call.prompt.change
    unpublished = LARGEST_MINIMUM if marked_all or only_head else USUAL_MINIMUM
    return 0 < tokens < (rules.minimum or unpublished)


def _why_unread(sent: SentCall, prefix: _Prefix, read: int, idle_seconds: float) -> Cause:
    earlier, rules = prefix.latest, sent.rules
    if rules.marked and sent.call.policy == "off":
        return "not marked"
    for cause, old, new in zip(SCOPE_CAUSES, earlier.scope, sent.scope, strict=True):
        if old != new:
            return cause
    if sent.call.started < prefix.first.readable_at:
        return "concurrent"
    if rules.marked and earlier.usage and read >= _stored(earlier) - _SLACK_TOKENS:
        return "not marked"
    if (lifetime := rules.lifetime_under(earlier.call.policy)) and idle_seconds > lifetime:
        return "expired"
    history_left_out = rules.marked and sent.call.policy == "system" and sent.call.prompt.extends
    return "not marked" if history_left_out else "unknown"
