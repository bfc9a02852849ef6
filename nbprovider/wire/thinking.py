"""Claude's thinking settings, which the Messages and Converse wires share."""

from nbprovider.errors import InputError
from nbprovider.messages import Json
from nbprovider.wire.target import Target

_BUDGETS = {"low": 10_240, "medium": 40_960, "adaptive": 40_960, "high": 59_000}
_LEAST_BUDGET = 1024
_ROOM_FOR_TEXT = 4096
UNKNOWN_MAX_OUTPUT = 16_384


def output_limit(route: Target, max_tokens: int | None) -> int:
    return max_tokens or route.quirks.max_output or UNKNOWN_MAX_OUTPUT


def thinking_fields(route: Target, effort: str | None, limit: int) -> Json:
    """`thinking` and `output_config`, where needed. A budget shrinks to fit `limit`."""
    quirks = route.quirks
    if effort == "none":
        off = quirks.thinking_off or (None if quirks.thinking else "disabled")
        return {"thinking": {"type": off}} if off else {}
    if effort is None and not quirks.reasons_by_default:
        return {}
    if quirks.thinking == "budget":
        if limit <= _LEAST_BUDGET:
            raise InputError(
                f"{route.id} needs an output limit above {_LEAST_BUDGET} tokens to think.",
                "Raise --max-tokens, or leave out --effort.",
            )
        budget = min(_BUDGETS.get(effort or "", _BUDGETS["high"]), max(_LEAST_BUDGET, limit - _ROOM_FOR_TEXT))
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    fields: Json = {"thinking": {"type": "adaptive"}}
    if quirks.reasoning_summary:
        fields["thinking"]["display"] = "summarized"
    if effort not in (None, "adaptive"):
        fields["output_config"] = {"effort": effort}
    return fields
