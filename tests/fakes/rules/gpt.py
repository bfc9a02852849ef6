"""What OpenAI's two APIs share: sampling, effort and cache fields."""

from tests.fakes import models
from tests.fakes.seen import require


def check(host, seen, effort):
    """Returns the model's rules, if it has any here."""
    body = seen.json
    too_long = "Invalid 'prompt_cache_key': string too long. Expected a string with maximum length 64."
    require(len(body.get("prompt_cache_key") or "") <= 64, too_long, code="string_above_max_length")
    require(0 <= (body.get("temperature") or 0) <= 2, "Invalid 'temperature': it must be from 0 to 2.")
    gpt = host.model_rules and models.gpt(seen.model)
    if not gpt:
        return None
    unsupported = f"Unsupported value: reasoning effort '{effort}' is not supported with {seen.model}."
    require(effort is None or effort in gpt.efforts, unsupported, code="unsupported_value")
    if reasons(gpt, effort):
        refuse(body, "temperature", "top_p")
    if gpt.version < (5, 6):
        refuse(body, "prompt_cache_options")
        marked = any(block.marker for block in seen.blocks)
        require(not marked, "prompt_cache_breakpoint is not supported with this model.")
    return gpt


def reasons(gpt, effort):
    return (effort or gpt.default_effort) != "none"


def refuse(body, *fields):
    for field in fields:
        message = f"Unsupported parameter: '{field}' is not supported with this model."
        require(body.get(field) is None, message, code="unsupported_parameter")
