import json

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response

from tests.fakes import Call, Fail, Say
from tests.referees.bodies import CLOSED, USER

TURN = Say("Let me look.", reasoning="It needs a tool.", calls=[Call("look", {"a": "é\u2028 and more"})])
ARGUMENTS = r'{"a": "\u00e9\u2028 and more"}'
FUNCTION = {"name": "look", "parameters": CLOSED, "strict": True}


def connect(server, key=None):
    return openai.OpenAI(base_url=server.url, api_key=key or server.key, max_retries=0)


def conforms(model):
    return type(model).model_validate(model.to_dict(warnings=False))


@pytest.mark.parametrize("stream", [True, False])
def test_responses_tool_loop(serve, stream):
    server = serve()
    server.queue(TURN, Say("Found."))
    options = {
        "model": "gpt-6-luna",
        "tools": [{"type": "function", **FUNCTION}],
        "reasoning": {"summary": "auto"},
        "service_tier": "fast",
        "store": False,
    }
    with connect(server) as client:
        if stream:
            events = [
                conforms(event) for event in client.responses.create(input=[USER], stream=True, **options)
            ]
            assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == TURN.text
            first = events[-1].response
        else:
            first = client.responses.create(input=[USER], **options)
        reasoning, message, call = Response.model_validate(first.to_dict()).output
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "42"}
        history = [USER, *(item.to_dict() for item in first.output), result]
        with client.responses.stream(input=history, **options) as second:
            assert second.get_final_response().output_text == "Found."
    assert (reasoning.summary[0].text, message.phase, call.arguments) == (
        TURN.reasoning,
        "commentary",
        ARGUMENTS,
    )
    assert first.service_tier == "priority"
    assert first.usage.input_tokens == server.requests[0].usage["input"]
    assert (server.requests[1].tool_results, server.requests[1].tool_names) == (["42"], ["look"])


@pytest.mark.parametrize("host", ["openai", "compatible", "deepseek", "groq", "together", "xai"])
def test_chat_streamed_and_buffered_agree(serve, host):
    server = serve(host)
    server.default = TURN
    options = {"model": "small", "messages": [USER], "tools": [{"type": "function", "function": FUNCTION}]}
    with connect(server) as client:
        buffered = ChatCompletion.model_validate(client.chat.completions.create(**options).to_dict())
        with client.chat.completions.stream(stream_options={"include_usage": True}, **options) as stream:
            for event in stream:
                if event.type == "chunk":
                    ChatCompletionChunk.model_validate(event.chunk.to_dict())
            streamed = stream.get_final_completion()
    for completion in (buffered, streamed):
        [choice] = completion.choices
        assert (choice.message.content, choice.finish_reason) == (TURN.text, "tool_calls")
        assert choice.message.tool_calls[0].function.arguments == ARGUMENTS
        assert completion.usage.completion_tokens == 15
        if field := server.host.reasoning_field:
            assert getattr(choice.message, field) == TURN.reasoning


def test_output_is_cut_at_the_limit(serve):
    server = serve()
    server.default = Say("word " * 100)
    with connect(server) as client:
        response = client.responses.create(model="small", input="hi", max_output_tokens=16)
        [choice] = client.chat.completions.create(model="small", messages=[USER], max_tokens=16).choices
    assert (len(response.output_text), response.incomplete_details.reason) == (64, "max_output_tokens")
    assert (len(choice.message.content), choice.finish_reason) == (64, "length")


def test_refusals(serve):
    server = serve()
    server.default = Say("No.", stop="refusal")
    with connect(server) as client:
        events = [
            conforms(event) for event in client.responses.create(model="small", input="hi", stream=True)
        ]
        [choice] = client.chat.completions.create(model="small", messages=[USER]).choices
    assert events[-1].response.output[0].content[0].refusal == choice.message.refusal == "No."


def test_errors(serve):
    server = serve()
    server.queue(Fail(429, "Pay up.", "insufficient_quota"), Say("a b", error_after=(1, "server_error")))
    with connect(server, "wrong") as client, pytest.raises(openai.AuthenticationError) as denied:
        client.responses.create(model="small", input="hi")
    with connect(server) as client:
        with pytest.raises(openai.RateLimitError) as limited:
            client.responses.create(model="small", input="hi")
        with pytest.raises(openai.APIError) as failed:
            list(client.chat.completions.create(model="small", messages=[USER], stream=True))
    codes = [caught.value.code for caught in (denied, limited, failed)]
    assert codes == ["invalid_api_key", "insufficient_quota", "server_error"]
    assert server.rejections == []


def test_model_list(serve):
    server = serve()
    with connect(server) as client:
        assert [conforms(model).id for model in client.models.list()] == server.models
    assert (len(server.other_requests), server.requests) == (1, [])


@pytest.mark.parametrize(
    ("host", "sign"),
    [
        ("mistral", '"type": "thinking"'),
        ("openrouter", '"signature": "'),
        ("gemini", '"thought_signature": "'),
    ],
)
def test_hosts_stream_reasoning_in_their_own_way(serve, host, sign):
    server = serve(host)
    server.default = TURN
    with connect(server) as client:
        stream = client.chat.completions.create(model="small", messages=[USER], stream=True)
        assert sign in json.dumps([chunk.to_dict(warnings=False) for chunk in stream])
