"""The vendors' own explanations of a cache miss, relative to an earlier reply."""

from tests.fakes import models
from tests.fakes.cache import claude_settings, openai_settings


def diagnose(server, seen, result):
    if seen.wire == "responses":
        wanted = seen.json.get("prompt_cache_options", {}).get("comparison_response_id")
        return wanted and _openai(server.host, server.answered.get(wanted), seen, result)
    if seen.wire == "anthropic_messages":
        wanted = (seen.json.get("diagnostics") or {}).get("previous_message_id")
        reason = wanted and _anthropic(server.answered.get(wanted), seen)
        return {"cache_miss_reason": reason} if reason else None
    return None


def _contents(seen, role):
    return [block.content for block in seen.blocks if block.role == role]


def _shared_tokens(before, seen):
    """The tokens that both prompts start with, and whether that is all of the earlier one."""
    tokens = 0
    for index, old in enumerate(before.blocks):
        new = seen.blocks[index] if index < len(seen.blocks) else None
        if not new or (old.role, old.content) != (new.role, new.content):
            return tokens, False
        tokens += old.tokens
    return tokens, True


def _openai(host, before, seen, result):
    if host.model_rules and not models.gpt(seen.model):
        return {"type": "unavailable"}
    if before is None:
        return {"type": "comparison_response_not_found"}
    reusable = before.usage["cached"] + before.usage["written"]
    if reusable and result.read >= reusable:
        return {"type": "cache_hit"}
    old, new = openai_settings(before), openai_settings(seen)
    changed = [name for name in old if old[name] != new[name]]
    if _shared_tokens(before, seen)[0] < reusable:
        changed.append("input")
    if not (reusable and changed):
        return {"type": "unavailable"}
    return {
        "type": "cache_miss",
        "reason": f"{changed[0]}_changed",
        "cache_missed_tokens": reusable - result.read,
        "comparison_reusable_tokens": reusable,
    }


def _anthropic(before, seen):
    # A fingerprint is kept only for a request that opted in.
    if before is None or before.json.get("diagnostics") is None:
        return {"type": "previous_message_not_found"}
    shared, is_whole = _shared_tokens(before, seen)
    if before.model != seen.model:
        return {"type": "model_changed", "cache_missed_input_tokens": before.input_tokens}
    missed = {"cache_missed_input_tokens": before.input_tokens - shared}
    for role in ("tools", "system"):
        if _contents(before, role) != _contents(seen, role):
            return {"type": f"{role}_changed"} | missed
    if claude_settings(before) != claude_settings(seen):
        return {"type": "unavailable"}
    return None if is_whole else {"type": "messages_changed"} | missed
