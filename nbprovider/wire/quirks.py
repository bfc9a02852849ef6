"""What a provider or model accepts, named for the behaviour and never for a vendor.

Quirks merge in one order: these defaults, the provider's row, the model rules, the user's block.
"""

from typing import Literal, NamedTuple


class Quirks(NamedTuple):
    # Request fields
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    takes_max_tokens: bool = True
    max_output: int | None = None
    temperature: Literal["always", "without_reasoning", "ignored_while_reasoning", "never"] = "always"
    usage_opt_in: bool = True
    sends_store: bool = False
    system_as_instructions: bool = False
    streams: bool = True
    stream_only: bool = False
    # Of the Responses API, only messages and calls: no item ids, reasoning items or `text` field.
    plain_responses: bool = False
    needs_max_tokens: bool = False
    # Names that choose a bundle of model and settings, and are sent as `preset`.
    presets: tuple[str, ...] = ()
    # Where ids are `maker/model`: the maker of a model whose id names none.
    own_maker: str | None = None
    system_role: bool = True
    session_header: str | None = None
    messages_version: str = "2023-06-01"
    fast_field: Literal["service_tier", "speed"] | None = None
    flex_tier: bool = False
    # What goes before the wire's path, where a batch names its endpoint.
    batch_path_prefix: str = "/v1"

    # Input and output
    images: bool = True
    documents: bool = True
    chat_document_part: Literal["file", "image_url", "document_url"] = "file"
    recordings: bool = False
    replays_own_images: bool = False
    schema_mode: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    # Most hosts enforce a schema with a grammar, which shuts out tool calls and cannot hold every pattern.
    schema_with_tools: bool = False
    any_schema_pattern: bool = False
    tool_schema_references: bool = True
    # Whether a stream always says why it ended. None: it does if it has shown that it can.
    names_stop: bool | None = True
    strict_chat_tools: bool = False
    strict_response_tools: bool = True
    chat_tools_while_reasoning: bool = True
    tool_id_length: int | None = None
    user_may_follow_tool: bool = True
    tool_history_needs_tools: bool = False
    tool_result_status: bool = True
    filler_replies: bool = False

    # Reasoning. `efforts` is None where we do not know the levels, and the service decides.
    efforts: tuple[str, ...] | None = None
    effort_field: Literal["reasoning_effort", "reasoning", "thinking", "enabled", "output"] = (
        "reasoning_effort"
    )
    reasons_by_default: bool = False
    reasoning_summary: bool = True
    asks_for_sealed_reasoning: bool = True
    replays_reasoning_content: bool = False
    binds_reasoning: bool = False
    call_signature_stand_in: str | None = None
    thinking: Literal["adaptive", "budget"] | None = None
    thinking_off: Literal["disabled", "between_tools"] | None = None

    # Web search. `search_tool` is the provider's name for its own, or None if it has none.
    search_tool: str | None = None
    max_searches: int = 5
    search_cap_field: str | None = None
    search_cap_in_tool: bool = False
    search_sources_opt_in: bool = False
    replays_old_searches: bool = False
    reports_searches: bool = True
    bills_one_search: bool = False

    # Prompt caching
    prompt_cache_key: bool = True
    cache_breakpoints: bool = False
    cache_markers: bool = True
    chat_cache_markers: bool = False
    cache_points: Literal["none", "system", "messages", "tools"] = "none"
    long_cache_points: bool = False
    cache_diagnostics: bool = False
    cache_minimum: int | None = None
    cache_is_promised: bool = True

    # Routing: only spent credit may send the prompt on to the fallback chain.
    leaves_only_on_quota: bool = False

    def full_id(self, model: str) -> str:
        return f"{self.own_maker}/{model}" if self.own_maker and "/" not in model else model
