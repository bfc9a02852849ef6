"""What happened in a miss, and what to do about it, in words."""

from nbprovider.costs.cache_rules import USUAL_MINIMUM
from nbprovider.diagnostics.cache.misses import SCOPE_CAUSES, Miss
from nbprovider.engine.summary_prompt import SUMMARY_SOURCE

_PLACES = {
    "tools": "the tools",
    "schema": "the answer's type",
    "system": "the system prompt",
    "history": "an earlier turn",
    "question": "the question",
}
_PREFIX_FIXES = {
    "system": "Keep the system prompt the same, and put what varies in the question.",
    "history": "Add turns at the end, and leave earlier ones as they were.",
    "question": "Move the text that repeats into `--system`, and keep only what varies in the question.",
}
_FIXES = {
    "prefix changed": "Put what stays the same first, and what varies last.",
    "tools changed": "Give every turn of a chat the same tools, in the same order.",
    "schema changed": "Keep one `--type` in a chat, or ask the typed question in a chat of its own.",
    "model changed": "Each model has its own cache. Stay on one model within a chat.",
    "tier changed": "Keep `--fast` on, or off, for a whole chat.",
    "effort changed": "Keep one `--effort` for a whole chat.",
    "chat changed": "This provider keeps a cache for each chat. Ask about one context in one chat.",
    "settings changed": "Keep the same `--param` values for a whole chat.",
    "expired": "This model has no longer lifetime. Ask related questions closer together.",
    "not marked": "Put a large context in `--system`, which is cached from the first call.",
    "unknown": "Providers drop entries early, or answer from another machine. `%llm cache probe` tests this.",
    "below minimum": "Nothing to fix: a prompt this short costs little. It is cached once it grows.",
    "concurrent": "Let one call begin its answer before sending the others that share its prefix.",
    "not reported": "Compare times to first token with `%llm cache probe`, or check the provider's bill.",
}


def what_happened(miss: Miss) -> str:
    sent = miss.sent
    for cause, old, new in zip(SCOPE_CAUSES, miss.earlier.scope, sent.scope, strict=True):
        if cause == miss.cause and old != new:
            return f"{old}, then {new}"
    match miss.cause:
        case "prefix changed" | "tools changed" | "schema changed" if change := miss.change:
            verb = "was added" if not change.before else "changed" if change.after else "was removed"
            return f"{change.source or 'text'} {verb} in {_PLACES[change.section]}"
        case "expired":
            lifetime = sent.rules.lifetime_under(miss.earlier.call.policy) or 0
            return f"idle for {_duration(miss.idle_seconds)}; an entry lives about {_duration(lifetime)}"
        case "below minimum":
            minimum = sent.rules.minimum
            needed = f"{minimum:,}" if minimum else f"unpublished, and usually {USUAL_MINIMUM:,} or more"
            return f"about {miss.tokens:,} tokens repeat; the minimum is {needed}"
        case "not marked":
            policy = _limiting_policy(miss)
            return f"the cache policy was {policy}" if policy else "a chat's first question carries no marker"
        case "concurrent":
            return "sent before the first call with this prefix had begun to answer"
        case "not reported":
            return f"{sent.call.model} sends no cache counts, so it may have been a hit"
        case "unknown":
            return "the prefix was unchanged and recent, yet it was not read"
    return f"the provider reports {sent.call.cache_miss_reason}"


def fix_for(miss: Miss) -> str:
    rules = miss.sent.rules
    match miss.cause:
        case "prefix changed" if miss.change and miss.change.source == SUMMARY_SOURCE:
            return "Nothing to fix: a new summary took the place of the first turns."
        case "prefix changed" if miss.change:
            return _PREFIX_FIXES[miss.change.section]
        case "expired" if rules.long_lifetime and miss.earlier.call.policy != "long":
            longer = _duration(rules.long_lifetime)
            return f"`--cache long` keeps an entry for {longer}; `%llm cache whatif` says whether it pays."
        case "not marked" if _limiting_policy(miss):
            return "Use `--cache auto`; `%llm cache whatif` says what it would save."
        case "unknown" if rules.lifetime is None:
            return "A local server holds few prompts, and loses them when the model is reloaded."
    return _FIXES[miss.cause]


def _limiting_policy(miss: Miss) -> str | None:
    policies = miss.sent.call.policy, miss.earlier.call.policy
    return next((policy for policy in ("off", "system") if policy in policies), None)


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.3g} h" if seconds >= 3600 else f"{seconds / 60:.3g} min"
