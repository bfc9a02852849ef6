"""Prompt caching by each vendor's documented rules, worked out from the request alone."""

import hashlib
import itertools
from dataclasses import dataclass, field

from tests.fakes import models
from tests.fakes.seen import CHARACTERS_PER_TOKEN, digest

SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200, "24h": 86_400}
LONG_TTLS = ("1h", "12h")
MINIMUM = 1024
INCREMENT = 128
CLAUDE_LOOKBACK = 20
OPENAI_BREAKPOINTS_MATCHED = 80
OPENAI_BREAKPOINTS_WRITTEN = 4


@dataclass
class CacheResult:
    read: int = 0
    written: int = 0
    written_long: int = 0  # the part of `written` that has the long TTL
    entries: dict = field(default_factory=dict)  # prefix hash: seconds to keep it, or 0 to renew it
    diagnostics: dict | None = None


def openai_settings(seen):
    """What OpenAI's cache is keyed by besides the input, under its diagnostics' names."""
    body = seen.json
    text = body.get("text") or {}
    tier = body.get("service_tier") or "auto"
    return {
        "model": seen.model,
        "prompt_cache_key": body.get("prompt_cache_key"),
        "service_tier": {"auto": "default", "fast": "priority"}.get(tier, tier),
        "tools": [block.content for block in seen.blocks if block.role == "tools"],
        "text_format": text.get("format") or body.get("response_format"),
        "reasoning_effort": (body.get("reasoning") or {}).get("effort") or body.get("reasoning_effort"),
        "verbosity": text.get("verbosity") or body.get("verbosity"),
    }


def claude_settings(seen):
    """What Claude's whole cache is keyed by, and what only its messages are keyed by."""
    body = seen.json | seen.json.get("additionalModelRequestFields", {})
    choice = body.get("toolConfig", {}).get("toolChoice")
    names = ("thinking", "tool_choice", "output_config", "outputConfig", "reasoning")
    return [seen.model, body.get("speed") == "fast"], [choice, *map(body.get, names)]


class PromptCache:
    def __init__(self):
        self._entries = {}  # prefix hash: (expiry, seconds)

    def look_up(self, host, seen, now):
        if not host.caches:
            return CacheResult()
        if seen.wire in ("anthropic_messages", "bedrock_converse") or "claude" in seen.model:
            return self._markers(seen, now)
        gpt = host.model_rules and host.name != "chatgpt" and models.gpt(seen.model)
        if (gpt and gpt.version >= (5, 6)) or "prompt_cache_options" in seen.json:
            return self._breakpoints(seen, now, instructions_last=bool(gpt) and gpt.version >= (6, 2))
        return self._automatic(seen, now)

    def store(self, result, now):
        for prefix, seconds in result.entries.items():
            kept = seconds or self._entries[prefix][1]
            self._entries[prefix] = (now + kept, kept)

    def _holds(self, prefix, now):
        return prefix in self._entries and now < self._entries[prefix][0]

    def _markers(self, seen, now):
        """Claude's markers and Bedrock's cache points."""
        blocks = seen.blocks
        marks = {index: block.marker for index, block in enumerate(blocks) if block.marker in SECONDS}
        if automatic := seen.json.get("cache_control"):
            last = max(index for index, block in enumerate(blocks) if block.kind != "thinking")
            marks[last] = automatic.get("ttl", "5m")
        matched = {back for index in marks for back in range(max(0, index - CLAUDE_LOOKBACK + 1), index + 1)}
        claude = models.claude(seen.model)
        prefixes = _prefixes(blocks, *claude_settings(seen))
        return self._settle(
            blocks, prefixes, marks, matched, claude.cache_minimum if claude else MINIMUM, now
        )

    def _breakpoints(self, seen, now, instructions_last):
        """GPT-5.6 and later. In explicit mode only a breakpoint that is in this request can match."""
        options = seen.json.get("prompt_cache_options", {})
        ttl = options.get("ttl", "30m")
        blocks = [b for b in seen.blocks if not (instructions_last and (b.role, b.message) == ("system", -1))]
        marks = {i: b.marker if b.marker in SECONDS else ttl for i, b in enumerate(blocks) if b.marker}
        matched = list(marks)
        if options.get("mode", "implicit") == "implicit":
            marks.setdefault(len(blocks) - 1, ttl)
            matched = range(len(blocks))
        else:
            matched = matched[-OPENAI_BREAKPOINTS_MATCHED:]
        marks = dict(list(marks.items())[-OPENAI_BREAKPOINTS_WRITTEN:])
        return self._settle(
            blocks, _prefixes(blocks, openai_settings(seen), None), marks, matched, MINIMUM, now
        )

    def _settle(self, blocks, prefixes, marks, matched, minimum, now):
        """Read the longest live prefix among `matched`, and write from there to the last mark."""
        sizes = list(itertools.accumulate(block.tokens for block in blocks))
        result = CacheResult()
        if hits := [index for index in matched if self._holds(prefixes[index], now)]:
            result.read = sizes[max(hits)]
            result.entries[prefixes[max(hits)]] = 0
        for index, ttl in sorted(marks.items()):
            if sizes[index] >= minimum:
                fresh = max(0, sizes[index] - result.read - result.written)
                result.written += fresh
                result.written_long += fresh if ttl in LONG_TTLS else 0
                # An entry that is only read keeps the TTL that was paid for.
                result.entries[prefixes[index]] = 0 if index in hits else SECONDS[ttl]
        return result

    def _automatic(self, seen, now):
        """Before GPT-5.6 and on compatible hosts: any shared prefix counts, and writes are free."""
        seconds = SECONDS["24h" if seen.json.get("prompt_cache_retention") == "24h" else "5m"]
        steps = {prefix: size for size, prefix in _steps(seen) if size >= MINIMUM}
        read = max((size for prefix, size in steps.items() if self._holds(prefix, now)), default=0)
        return CacheResult(read, entries=dict.fromkeys(steps, seconds))


def _prefixes(blocks, settings, message_settings):
    prefix, prefixes = digest(settings), []
    for block in blocks:
        extra = None if block.role in ("tools", "system") else message_settings
        prefix = digest(prefix, extra, block.role, block.content)
        prefixes.append(prefix)
    return prefixes


def _steps(seen):
    """The size and hash of the prompt so far, at every multiple of INCREMENT tokens."""
    running, size = hashlib.sha256(digest(openai_settings(seen)).encode()), 0
    for block in seen.blocks:
        text = block.content if block.kind == "text" else ""
        running.update(digest(block.role, None if text else block.content).encode())
        done = 0
        while done < block.tokens:
            tokens = min(INCREMENT - size % INCREMENT, block.tokens - done)
            piece = text[done * CHARACTERS_PER_TOKEN : (done + tokens) * CHARACTERS_PER_TOKEN]
            running.update(f"{tokens}:{piece}".encode(errors="surrogatepass"))
            done, size = done + tokens, size + tokens
            if size % INCREMENT == 0:
                yield size, running.hexdigest()
