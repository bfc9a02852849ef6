"""Quirks of model families, as data. Later rules override earlier ones."""

import functools
import re
from typing import Any, NamedTuple

from nbprovider.providers.catalog import PROFILES
from nbprovider.wire.quirks import Quirks

Version = tuple[int, int]
_VERSION = re.compile(r"(?<!\d)(\d{1,2})(?:[.-](\d{1,2}))?(?!\d)")


class Rule(NamedTuple):
    """Applies to ids that match `pattern`, with a version in `since <= version < before`."""

    pattern: str
    quirks: dict[str, Any]
    since: Version = (0, 0)
    before: Version = (100, 0)
    # Provider types or wires. Empty: everywhere.
    on: tuple[str, ...] = ()


_LEVELS = ("low", "medium", "high")
_DEEP = (*_LEVELS, "xhigh", "max")
_NATIVE_CLAUDE = ("anthropic_messages", "bedrock_converse")
_NATIVE_GPT = ("openai", "azure", "chatgpt")
_KEYED_GPT = ("openai", "azure")
_GPT = r"^gpt-(?!35)\d"
_ALWAYS_THINKING = {"efforts": ("adaptive", *_DEEP), "thinking_off": None, "reasons_by_default": True}

_CLAUDE = (
    Rule("claude", {"efforts": (), "schema_mode": "prompt"}, since=(1, 0), on=_NATIVE_CLAUDE),
    Rule("claude", {"cache_minimum": 1024}, before=(5, 1)),
    Rule("claude", {"chat_cache_markers": True, "binds_reasoning": True}, on=("openrouter",)),
    # A gateway's alias or a profile's ARN may hide a Claude model.
    Rule("", {"binds_reasoning": True}, on=_NATIVE_CLAUDE),
    Rule("claude", {"max_output": 4096}, (3, 0), (3, 5)),
    Rule("claude", {"max_output": 8192}, (3, 5), (3, 7)),
    Rule("claude", {"max_output": 64_000}, since=(3, 7)),
    Rule("claude-opus", {"max_output": 32_000}, (4, 0), (4, 5)),
    Rule("claude", {"max_output": 128_000}, since=(4, 6)),
    Rule(
        "claude", {"thinking": "budget", "efforts": ("none", "adaptive", *_LEVELS)}, (3, 7), on=_NATIVE_CLAUDE
    ),
    Rule("claude", {"schema_mode": "json_schema", "long_cache_points": True}, since=(4, 5)),
    Rule(
        "claude",
        {"thinking": "adaptive", "efforts": ("none", "adaptive", *_LEVELS, "max")},
        since=(4, 6),
        on=_NATIVE_CLAUDE,
    ),
    Rule(
        "claude", {"efforts": ("none", "adaptive", *_DEEP), "temperature": "never"}, (4, 7), on=_NATIVE_CLAUDE
    ),
    Rule("claude", {"reasons_by_default": True, "thinking_off": "disabled"}, (5, 0), on=_NATIVE_CLAUDE),
    Rule("claude-sonnet", {"thinking_off": "between_tools"}, (5, 5), (5, 6), _NATIVE_CLAUDE),
    Rule("claude-sonnet", _ALWAYS_THINKING, since=(5, 6), on=_NATIVE_CLAUDE),
    Rule("claude-opus", _ALWAYS_THINKING, since=(5, 5), on=_NATIVE_CLAUDE),
    Rule("claude-(fable|mythos)", _ALWAYS_THINKING | {"thinking": "adaptive"}, on=_NATIVE_CLAUDE),
    Rule("claude-opus", {"fast_field": "speed"}, (5, 0), (5, 6), ("anthropic",)),
    Rule("claude-(fable|mythos)", {"fast_field": "speed"}, (5, 2), (5, 3), ("anthropic",)),
    Rule("claude-(opus|haiku)", {"cache_minimum": 4096}, (4, 5), (4, 7)),
    Rule("claude-opus", {"cache_minimum": 2048}, (4, 7), (4, 8)),
    Rule("claude-(opus|fable|mythos)", {"cache_minimum": 512}, (5, 0), (5, 1)),
)

_GPT_RULES = (
    Rule(_GPT, {"efforts": ()}, before=(5, 0), on=("openai",)),
    Rule(_GPT, {"efforts": ("none", *_LEVELS, "xhigh")}, since=(5, 1), on=_NATIVE_GPT),
    Rule(_GPT, {"temperature": "without_reasoning"}, since=(5, 0), on=_KEYED_GPT),
    Rule(_GPT, {"chat_tools_while_reasoning": False}, since=(5, 4), on=_KEYED_GPT),
    Rule(_GPT, {"reasons_by_default": True}, (5, 0), (5, 1), _NATIVE_GPT),
    Rule(_GPT, {"reasons_by_default": True}, since=(5, 5), on=_NATIVE_GPT),
    Rule(_GPT, {"efforts": ("none", *_DEEP), "max_output": 128_000}, since=(5, 6), on=_NATIVE_GPT),
    Rule(_GPT, {"cache_breakpoints": True}, since=(5, 6), on=_KEYED_GPT),
    Rule(_GPT, {"cache_diagnostics": True}, since=(5, 6), on=("openai",)),
    Rule(_GPT + ".*-astra", {"efforts": _DEEP}, on=_NATIVE_GPT),
    Rule(_GPT + ".*-sol", {"efforts": _DEEP}, since=(6, 1), on=_NATIVE_GPT),
)

_BEDROCK = ("bedrock",)
_BEDROCK_RULES = (
    Rule(r"anthropic\.claude-(3-5-haiku-|3-5-sonnet-20241022-v2)", {"cache_points": "tools"}, on=_BEDROCK),
    Rule(r"anthropic\.claude", {"cache_points": "tools"}, since=(3, 7), on=_BEDROCK),
    Rule(r"amazon\.nova-(\d+-)?(micro|lite|pro|premier)-", {"cache_points": "messages"}, on=_BEDROCK),
    Rule("claude-fable", {"schema_mode": "prompt"}, on=_BEDROCK),
    Rule("claude-opus", {"schema_mode": "prompt"}, (4, 7), (5, 0), _BEDROCK),
    Rule("claude-sonnet", {"schema_mode": "prompt"}, (5, 0), (5, 1), _BEDROCK),
    Rule("claude-sonnet", _ALWAYS_THINKING, since=(5, 0), on=_BEDROCK),
    Rule(r"openai\.gpt-\d", {"effort_field": "reasoning"}, on=_BEDROCK),
    Rule(r"openai\.gpt-oss", {"effort_field": "reasoning_effort"}, on=_BEDROCK),
    Rule(r"writer\.", {"tool_result_status": False}, on=_BEDROCK),
)

_DEEPSEEK = (
    Rule("deepseek", {"replays_reasoning_content": True}, on=("opencode", "openrouter")),
    Rule("deepseek", {"effort_field": "thinking", "filler_replies": True}, on=("opencode",)),
    Rule("deepseek", {"schema_mode": "json_object"}, on=("opencode",)),
)

_NATIVE_GEMINI = ("gemini_content",)
_GEMINI = (
    Rule("", {"recordings": True, "replays_own_images": True, "cache_is_promised": False}, on=_NATIVE_GEMINI),
    Rule("", {"call_signature_stand_in": "skip_thought_signature_validator"}, on=_NATIVE_GEMINI),
    # An id with no version is an alias of a current model, or a newer one.
    Rule(
        "gemini",
        {"reasons_by_default": True, "schema_with_tools": True, "cache_minimum": 4096},
        on=_NATIVE_GEMINI,
    ),
    Rule("gemini", {"efforts": ("none", "minimal", *_LEVELS, "xhigh")}, on=_NATIVE_GEMINI),
    Rule(
        "gemini",
        {"schema_with_tools": False, "thinking": "budget", "cache_minimum": None},
        (1, 0),
        (3, 0),
        _NATIVE_GEMINI,
    ),
    Rule("gemini", {"reports_searches": False, "bills_one_search": True}, (1, 0), (3, 0), _NATIVE_GEMINI),
    Rule("gemini", {"reasons_by_default": False, "efforts": ()}, (1, 0), (2, 5), _NATIVE_GEMINI),
    Rule("gemini.*-(image|tts)", {"reasons_by_default": False}, on=_NATIVE_GEMINI),
    Rule(r"gemini-(3\.8-flash$|4-argon|4-carbon)", {"efforts": _LEVELS}, on=_NATIVE_GEMINI),
    Rule("gemini-4-(neon|hydrogen)", {"efforts": (*_LEVELS, "xhigh")}, on=_NATIVE_GEMINI),
    Rule(r"gemini-3\.5-flash-lite", {"efforts": ("minimal", *_LEVELS)}, on=_NATIVE_GEMINI),
    Rule("gemini-helium", {"efforts": ("minimal", *_LEVELS, "xhigh")}, on=_NATIVE_GEMINI),
)

_SEARCH = (
    # Elsewhere an old search comes back without its results, under an id that may have expired.
    Rule("", {"replays_old_searches": True}, on=("anthropic_messages", "gemini_content")),
    Rule("^anthropic/", {"needs_max_tokens": True}, on=("perplexity",)),
)

RULES = _CLAUDE + _GPT_RULES + _BEDROCK_RULES + _DEEPSEEK + _GEMINI + _SEARCH


@functools.lru_cache(maxsize=1024)
def quirks_for(provider_type: str, wire: str, model: str) -> Quirks:
    merged = dict(PROFILES[provider_type].quirks)
    model = model.lower()
    for rule in RULES:
        applies_here = not rule.on or provider_type in rule.on or wire in rule.on
        if applies_here and (family := re.search(rule.pattern, model)):
            number = _VERSION.search(model, family.start())
            version = (int(number[1]), int(number[2] or 0)) if number else (0, 0)
            if rule.since <= version < rule.before:
                merged |= rule.quirks
    return Quirks(**merged)
