"""Each row is a request that the service refuses, and words from its reason."""

import json

import pytest

from tests.referees.bodies import (
    CHAT,
    CLOSED,
    CODEX,
    MESSAGES,
    OLLAMA,
    RESPONSES,
    USER,
    Post,
    assistant,
    converse,
    user,
)

MARK = {"cache_control": {"type": "ephemeral"}}
LONG_MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
TEXT = {"type": "text", "text": "a"}
POINT = {"cachePoint": {"type": "default"}}
NOVA, LLAMA, HAIKU = (
    "us.amazon.nova-pro-v1:0",
    "meta.llama3-70b-instruct-v1:0",
    "us.anthropic.claude-haiku-4-5",
)
GPT_CHAT = CHAT.but(model="gpt-6-luna")
OLD_CLAUDE = MESSAGES.but(model="claude-haiku-4-5")
OPENCODE = CHAT.on("opencode").with_headers({"x-opencode-session": "s"})
CHAT_TOOLS = [{"type": "function", "function": {"name": "f", "parameters": CLOSED}}]
CLAUDE_TOOL = {"name": "f", "input_schema": CLOSED}
SPEC = {"toolSpec": {"name": "f", "inputSchema": {"json": CLOSED}}}
CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "1"}
USE = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": "1"}
BREAKPOINT = {"type": "input_text", "text": "a", "prompt_cache_breakpoint": {"mode": "explicit"}}
IMAGE = {"image": {"format": "png", "source": {"bytes": "YQ=="}}}


def having(schema):
    return CLOSED | {"properties": {"a": schema}}


def nested(depth):
    return having(nested(depth - 1)) if depth > 1 else CLOSED


def strict(schema, name="f"):
    return RESPONSES.but(tools=[{"type": "function", "name": name, "parameters": schema, "strict": True}])


def claude_output(schema, model="claude-sonnet-5-5"):
    return MESSAGES.but(model=model, output_config={"format": {"type": "json_schema", "schema": schema}})


def chat_loop(call_id, *between):
    call = {"id": call_id, "type": "function", "function": {"name": "f", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": call_id, "content": "1"}
    return CHAT.but(messages=[USER, {"role": "assistant", "tool_calls": [call]}, *between, result])


def converse_loop(model, *beside, content=({"text": "1"},)):
    call = assistant({"toolUse": {"toolUseId": "c", "name": "f", "input": {}}})
    result = user({"toolResult": {"toolUseId": "c", "content": list(content), "status": "success"}}, *beside)
    return converse(model).but(messages=[user({"text": "hi"}), call, result], toolConfig={"tools": [SPEC]})


def document(name="Notes", kind="txt"):
    return {"document": {"format": kind, "name": name, "source": {"bytes": "YQ=="}}}


MANY_OPTIONAL = CLOSED | {"properties": {f"p{n}": {"type": "string"} for n in range(25)}, "required": []}
RECURSIVE = having({"$ref": "#/$defs/node"}) | {"$defs": {"node": having({"$ref": "#/$defs/node"})}}

ACCEPTED = [
    *(RESPONSES, CODEX, CHAT, GPT_CHAT, MESSAGES, OLD_CLAUDE, OLLAMA, OPENCODE, converse()),
    RESPONSES.on("azure").with_headers({"api-key": "sk-test-0123456789", "authorization": None}),
    RESPONSES.but(temperature=0, reasoning={"effort": "none"}),
    RESPONSES.but(input=[USER, assistant({"type": "output_text", "text": "a"}), CALL, OUTPUT]),
    RESPONSES.but(input=[user(BREAKPOINT)], prompt_cache_options={"mode": "explicit", "ttl": "12h"}),
    RESPONSES.on("compatible").but(temperature=0),
    strict(having({"anyOf": [{"type": "string"}, {"type": "null"}]})),
    strict(RECURSIVE),
    strict(nested(10)),
    GPT_CHAT.but(tools=CHAT_TOOLS, reasoning_effort="none"),
    chat_loop("abcDEF123").on("mistral"),
    chat_loop("c").on("deepseek").but(thinking={"type": "disabled"}),
    CHAT.on("openrouter").but(messages=[user(TEXT | MARK)], reasoning={"effort": "low"}, **MARK),
    MESSAGES.but(
        messages=[USER, assistant(TEXT, USE), user(RESULT, TEXT)], system=[TEXT | LONG_MARK], **MARK
    ),
    OLD_CLAUDE.but(temperature=0, messages=[USER, assistant(TEXT)]),
    OLD_CLAUDE.but(thinking={"type": "enabled", "budget_tokens": 1024}),
    claude_output(MANY_OPTIONAL, "claude-sonnet-5-6"),
    converse_loop(HAIKU, POINT),
    converse(NOVA, {"text": "a"}, document(), {"text": "b"}, POINT),
]

REFUSED = [
    # Routes and headers
    (MESSAGES.on("openai"), "No route"),
    (Post("opencode", "/go/openai/v1/models", None, OPENCODE.headers), "No route"),
    (Post("perplexity", "/models", None), "No route"),
    (CHAT.on("opencode"), "x-opencode-session"),
    (MESSAGES.with_headers({"anthropic-version": None}), "anthropic-version"),
    (CHAT.with_headers({"content-type": "text/plain"}), "Content-Type"),
    (OLLAMA.with_headers({"authorization": "Bearer"}), "holds no key"),
    (CHAT.but(temperature=float("nan")), "not valid JSON"),
    # The SDKs' types
    (RESPONSES.but(stop=["a"]), "Unknown parameter: 'stop'"),
    (RESPONSES.but(input=[user({"type": "input_text", "text": "a", "extra": 1})]), "input.0.content.0.extra"),
    (
        RESPONSES.but(tools=[{"type": "function", "name": "f", "parameters": CLOSED}]),
        "strict': field required",
    ),
    (RESPONSES.but(reasoning={"effort": "huge"}), "reasoning.effort"),
    (CHAT.but(max_tokens="5"), "max_tokens"),
    (CHAT.but(messages=[user(TEXT | MARK)]), "cache_control"),
    (CHAT.but(messages=[USER, assistant(TEXT) | {"reasoning_content": "a"}, USER]), "reasoning_content"),
    (MESSAGES.but(max_tokens=None), "max_tokens"),
    (MESSAGES.but(thinking={"type": "adaptive", "effort": "low"}), "thinking.effort"),
    (converse().but(model="a"), "extraneous key [model]"),
    (converse().but(inferenceConfig={"temperature": 1.5}), "inferenceConfig.temperature"),
    (converse(NOVA, {"text": "a"} | POINT), "outside 1 to 1"),
    (
        converse().but(toolConfig={"tools": [{"toolSpec": SPEC["toolSpec"] | {"description": ""}}]}),
        "description",
    ),
    # Responses
    (RESPONSES.but(temperature=0), "'temperature' is not supported"),
    (RESPONSES.but(reasoning={"effort": "minimal"}), "effort 'minimal'"),
    (RESPONSES.but(model="gpt-6.2-sol", reasoning={"effort": "none"}), "effort 'none'"),
    (RESPONSES.but(model="gpt-5.5", reasoning={"effort": "max"}), "effort 'max'"),
    (RESPONSES.but(max_output_tokens=15), "at least 16"),
    (RESPONSES.but(prompt_cache_key="k" * 65), "maximum length 64"),
    (RESPONSES.but(model="gpt-5.5", prompt_cache_options={"mode": "explicit"}), "prompt_cache_options"),
    (RESPONSES.but(model="gpt-5.5", input=[user(BREAKPOINT)]), "prompt_cache_breakpoint"),
    (RESPONSES.but(input=[USER, CALL]), "have no result"),
    (RESPONSES.but(input=[USER, OUTPUT]), "no tool call before it"),
    (RESPONSES.but(input=[USER, CALL | {"id": "toolu_1"}, OUTPUT]), "begins with 'fc'"),
    (
        RESPONSES.but(input=[USER, assistant({"type": "input_text", "text": "a"}), USER]),
        "'input_text' for this role",
    ),
    (RESPONSES.but(input=[user({"type": "input_file", "file_data": "YQ=="})]), "data URL"),
    (RESPONSES.but(input="word" * 1_050_001), "exceeds the context window"),
    # Strict schemas
    (strict(CLOSED, "a.b"), "Invalid tool name"),
    (strict({"type": "string", "properties": {}}), "root must be an object"),
    (strict(CLOSED | {"required": []}), "'required' must list"),
    (strict(having({"type": "object", "properties": {}})), "'additionalProperties' must be false"),
    (strict(having({"type": "string", "default": "a"})), "'default'"),
    (strict(having({"type": "string", "format": "uri"})), "valid format"),
    (strict(having({"type": "string", "pattern": "(?!a)"})), "lookaround"),
    (strict(having({"type": "array", "items": {}})), "'type' key"),
    (strict(having({"$ref": "#", "description": "a"})), "siblings"),
    (strict(nested(11)), "10 deep"),
    (claude_output(having({"type": "integer", "minimum": 0})), "'minimum'"),
    (claude_output(having({"type": "array", "minItems": 2})), "'minItems'"),
    (claude_output(RECURSIVE), "recursive"),
    (claude_output(MANY_OPTIONAL), "too many optional"),
    # Codex
    (CODEX.but(stream=False), "Stream must be"),
    (CODEX.but(store=None), "Store must be"),
    (CODEX.but(instructions=""), "Instructions are required"),
    (CODEX.but(input=[{"role": "system", "content": "a"}]), "System messages"),
    (CODEX.but(max_output_tokens=100), "Unsupported parameter: max_output_tokens"),
    (CODEX.but(prompt_cache_options={"mode": "explicit"}), "prompt_cache_options"),
    (CODEX.but(service_tier="fast"), "service_tier"),
    (CODEX.but(model="gpt-5.4"), "ChatGPT account"),
    (CODEX.with_headers({"chatgpt-account-id": None}), "chatgpt-account-id"),
    (CODEX.with_headers({"openai-beta": None}), "OpenAI-Beta"),
    # Chat Completions
    (GPT_CHAT.but(max_tokens=5), "'max_tokens' is not supported"),
    (GPT_CHAT.but(tools=CHAT_TOOLS), "Function tools with reasoning_effort"),
    (GPT_CHAT.but(reasoning_effort="max"), "needs /v1/responses"),
    (CHAT.but(stream_options={"include_usage": True}), "only allowed with 'stream'"),
    (CHAT.but(messages=[USER, {"role": "assistant"}, USER]), "needs 'content' or 'tool_calls'"),
    (chat_loop("c", USER), "not followed at once"),
    (chat_loop("c" * 41), "must match"),
    (chat_loop("call_1").on("mistral"), "must match"),
    (chat_loop("c").on("deepseek"), "reasoning_content"),
    (CHAT.on("groq").but(prompt_cache_key="k"), "property 'prompt_cache_key' is unsupported"),
    (CHAT.on("gemini").but(prompt_cache_key="k"), 'Unknown name "prompt_cache_key"'),
    (CHAT.on("mistral").but(max_completion_tokens=5), "Extra inputs"),
    (CHAT.on("together").but(messages=[{"role": "developer", "content": "a"}]), "developer"),
    (CHAT.on("deepseek").but(tools=CHAT_TOOLS, tool_choice="required"), "tool_choice"),
    (CHAT.on("mistral").but(reasoning_effort="low"), "reasoning_effort 'low'"),
    (CHAT.on("groq").but(tools=CHAT_TOOLS, response_format={"type": "json_object"}), "cannot be combined"),
    (
        CHAT.on("deepseek").but(tools=CHAT_TOOLS, messages=[USER, assistant(TEXT), USER]),
        "must be passed back",
    ),
    (
        CHAT.but(tools=[{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]),
        "missing properties",
    ),
    (MESSAGES.but(model="claude-opus-4-7", speed="fast"), "is not supported for claude-opus-4-7"),
    (CHAT.on("xai").but(model="grok-2-latest", reasoning_effort="low"), "reasoningEffort"),
    # Messages
    (OLD_CLAUDE.but(temperature=1).with_headers({"anthropic-version": "2026-10-21"}), "2026-10-21"),
    (MESSAGES.but(temperature=0), "`temperature` is not supported"),
    (OLD_CLAUDE.but(max_tokens=64_001), "64001 > 64000"),
    (OLD_CLAUDE.but(messages=[{"role": "user", "content": "word" * 200_001}]), "prompt is too long"),
    (MESSAGES.but(thinking={"type": "disabled"}), "'disabled' is not supported"),
    (MESSAGES.but(thinking={"type": "enabled", "budget_tokens": 1024}), "'enabled' is not supported"),
    (OLD_CLAUDE.but(thinking={"type": "enabled", "budget_tokens": 4000}), "less than max_tokens"),
    (OLD_CLAUDE.but(output_config={"effort": "low"}), "effort 'low'"),
    (
        MESSAGES.but(model="claude-opus-5", thinking={"type": "disabled"}, output_config={"effort": "max"}),
        "to be on",
    ),
    (MESSAGES.but(tools=[CLAUDE_TOOL], tool_choice={"type": "any"}), "forced tool_choice"),
    (MESSAGES.but(tools=[CLAUDE_TOOL, CLAUDE_TOOL]), "must be unique"),
    (MESSAGES.but(model="claude-opus-5-6", speed="fast"), "'fast' is not supported"),
    (MESSAGES.but(model="claude-opus-5-5", speed="fast"), "needs the beta"),
    (MESSAGES.but(messages=[USER, assistant(TEXT)]), "prefill"),
    (MESSAGES.but(messages=[user()]), "non-empty content"),
    (MESSAGES.but(messages=[user(TEXT | {"text": " "})]), "non-whitespace"),
    (MESSAGES.but(messages=[USER, assistant(USE), user(TEXT, RESULT)]), "not followed at once"),
    (MESSAGES.but(messages=[USER, assistant(USE | {"id": "f:0"}), user(RESULT)]), "must match"),
    (MESSAGES.but(system=[TEXT | MARK] * 4, **MARK), "Found 5"),
    (MESSAGES.but(system=[TEXT | MARK], **LONG_MARK), "must not come after"),
    (MESSAGES.but(messages=[user(TEXT | LONG_MARK)], **MARK), "different ttl"),
    # Converse
    (converse().but(messages=[assistant({"text": "a"})]), "start with a user"),
    (converse(NOVA, {"text": " "}), "blank"),
    (converse_loop(HAIKU).but(toolConfig=None), "toolConfig"),
    (converse_loop(HAIKU, content=[]), "toolResult is empty"),
    (converse_loop(HAIKU, {"text": "a"}, document()), "beside a tool result"),
    (converse_loop(LLAMA, {"text": "a"}), "alone in its turn"),
    (converse_loop("us.writer.palmyra-x5-v1:0"), "status"),
    (converse(NOVA, {"text": "a"}, document("report.pdf")), "document name"),
    (converse(NOVA, document()), "text block must be included"),
    (converse(NOVA, *[IMAGE] * 21), "At most 20"),
    (converse(NOVA, {"text": "a"}, document(), POINT), "directly follow a document"),
    (converse(LLAMA, {"text": "a"}, POINT), "prompt caching"),
    (converse(NOVA).but(toolConfig={"tools": [SPEC, POINT]}), "among its tools"),
    (converse(NOVA, {"text": "a"}, {"cachePoint": {"type": "default", "ttl": "1h"}}), "no ttl"),
    (converse(HAIKU, *[{"text": "a"}, POINT] * 5), "Found 5"),
    (converse().but(additionalModelRequestFields={"reasoning_effort": "low"}), "[reasoning_effort]"),
    (converse().but(inferenceConfig={"temperature": 0}), "`temperature` is not supported"),
    # Ollama
    (OLLAMA.but(max_tokens=5), "max_tokens"),
    (OLLAMA.but(messages=chat_loop("c").body["messages"]), "arguments"),
]


@pytest.mark.parametrize("post", ACCEPTED, ids=lambda post: post.host)
def test_accepted(serve, post):
    server = serve(post.host)
    assert (post.send(server)[0], server.rejections) == (200, [])


@pytest.mark.parametrize(("post", "reason"), REFUSED, ids=[f"{post.host}: {why}" for post, why in REFUSED])
def test_refused(serve, post, reason):
    server = serve(post.host)
    status, body = post.send(server)
    [rejection] = server.rejections
    assert reason in rejection
    assert status in (400, 404, 422)
    assert json.dumps(rejection).encode() in body
