"""Claude's own rules, which hold on Anthropic's API and on Bedrock."""

from tests.fakes import models
from tests.fakes.seen import require
from tests.fakes.signatures import Binding, read_signature

SAMPLING = ("temperature", "top_p", "top_k")
BINDING_BETA = "thinking-binding-controls-2026-08-01"
THINKING_FIELDS = {
    "adaptive": {"type", "display", "block_binding"},
    "enabled": {"type", "display", "budget_tokens"},
    "disabled": {"type"},
    "between_tools": {"type"},
}


def check(server, seen, fields, forced_tool, betas):
    """`fields` holds thinking, output_config and sampling, under Anthropic's names."""
    rules = server.host.model_rules and models.claude(seen.model)
    thinking = fields.get("thinking", {})
    kind = thinking.get("type")
    if thinking:
        require(
            thinking.keys() <= THINKING_FIELDS.get(kind, set()), f"thinking: invalid fields for '{kind}'."
        )
    require("block_binding" not in thinking or BINDING_BETA in betas, f"block_binding needs {BINDING_BETA}.")
    if kind == "enabled":
        fits = 1024 <= thinking["budget_tokens"] < (seen.limit or float("inf"))
        require(fits, "thinking.budget_tokens must be at least 1024 and less than max_tokens.")
        require(not forced_tool, "Thinking may not be enabled when tool_choice forces tool use.")
        _check_loop_keeps_thinking(server, seen)
    if kind in ("enabled", "adaptive"):
        require(
            fields.get("temperature", 1) == 1, "temperature may only be set to 1 when thinking is enabled."
        )
    if rules:
        _check_model(server, seen, rules, fields, forced_tool)
    drops = thinking.get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
    _check_signatures(server.host, seen, binds=rules and rules.binds and not drops)


def _check_model(server, seen, rules, fields, forced_tool):
    kind, effort = fields.get("thinking", {}).get("type"), fields.get("output_config", {}).get("effort")
    model = seen.model
    require(
        (seen.limit or 0) <= rules.max_output, f"max_tokens: {seen.limit} > {rules.max_output} for {model}."
    )
    require(
        kind is None or kind in rules.thinking_types, f"thinking.type '{kind}' is not supported for {model}."
    )
    require(effort is None or effort in rules.efforts, f"effort '{effort}' is not supported for {model}.")
    if kind in ("disabled", "between_tools") and rules.thinks_by_default:
        require(effort not in ("xhigh", "max"), f"effort '{effort}' needs thinking to be on.")
    for name in SAMPLING:
        require(rules.sampling or name not in fields, f"`{name}` is not supported for {model}.")
    require(rules.forced_tool or not forced_tool, f"A forced tool_choice is not supported for {model}.")
    is_prefill = seen.blocks[-1].role == "assistant" and not server.paused
    require(rules.prefill or not is_prefill, "This model does not support assistant prefill.")


def _check_loop_keeps_thinking(server, seen):
    if seen.blocks[-1].role == "tool":
        call = next(block for block in reversed(seen.blocks) if block.kind == "call")
        first = next(block for block in seen.blocks if block.message == call.message)
        kept = first.kind == "thinking" or not server.issued.get(call.content["id"])
        require(kept, "Expected `thinking` or `redacted_thinking` at the start of the last assistant turn.")


def _check_signatures(host, seen, binds):
    actual = Binding()
    for block in seen.blocks:
        if block.kind == "thinking":
            invalid = f"messages.{block.message}: Invalid `signature` in `thinking` block."
            signed = read_signature(host, block.content["text"], block.content["signature"])
            require(signed, invalid)
            # The oldest blocks may be dropped; one between others may not.
            intact = signed.prefix == actual.prefix and actual.previous in (
                signed.previous,
                Binding().previous,
            )
            bound = f"{invalid} The block is bound to a different conversation."
            require(intact or not binds, bound)
        actual.advance(block)


def check_markers(seen):
    ttls = [block.marker for block in seen.blocks if block.marker]
    if automatic := seen.json.get("cache_control"):
        ttl, last = automatic.get("ttl", "5m"), seen.blocks[-1].marker
        require(
            last in (None, ttl), "The last block's cache_control has a different ttl from the automatic one."
        )
        ttls += [] if last else [ttl]
    require(len(ttls) <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {len(ttls)}.")
    require(
        ttls == sorted(ttls, key="1h".__ne__), "A ttl='1h' cache marker must not come after a ttl='5m' one."
    )
    require(
        not any(b.marker and b.kind == "thinking" for b in seen.blocks), "Thinking takes no cache marker."
    )
