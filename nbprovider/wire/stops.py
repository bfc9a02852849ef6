"""Why a model stopped, as a closed list. One list serves every wire, since gateways pass words through."""

from collections.abc import Mapping

from nbprovider.reply import Stop

_WORDS: Mapping[Stop, str] = {
    "end": "stop end end_turn stop_sequence stop_token eos eos_token endoftext complete completed",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "length": "length model_length max_length max_tokens max_output_tokens model_context_window_exceeded",
    "refusal": "refusal content_filter content_filtered guardrail_intervened sensitive safety recitation"
    " blocklist prohibited_content spii",
}
# In lower case. Any other reason is `incomplete`.
STOPS: Mapping[str, Stop] = {word: stop for stop, words in _WORDS.items() for word in words.split()}
# Reasons that void the response: the service broke, or it threw away what the model wrote.
FAILURES = frozenset(
    {"error", "network_error", "insufficient_system_resource", "schema_enforcement_failed"}
    | {"malformed_model_output", "malformed_tool_use", "malformed_function_call"}
)
# What some servers write for "not yet".
NO_REASON = (None, "", "null", "none", "None")
