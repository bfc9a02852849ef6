"""google-genai reads the fake, and builds the same bodies as we do."""

import pytest
from google import genai
from google.genai import errors, types
from pydantic import BaseModel

from nbprovider import Attachment, Message, ask
from tests.fakes import Call, Fail, Say
from tests.referees.bodies import CLOSED

MODEL = "gemini-3.8-flash"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(10)
TURN = Say("Let me look.", reasoning="It needs a tool.", calls=[Call("look", {"a": "é\u2028"}), Call("look")])
LOOK = types.Tool(
    function_declarations=[types.FunctionDeclaration(name="look", parameters_json_schema=CLOSED)]
)


def client_of(server, key=None):
    once = types.HttpRetryOptions(attempts=1)
    options = types.HttpOptions(base_url=server.root, api_version="v1beta", retry_options=once)
    return genai.Client(api_key=key or server.key, vertexai=False, http_options=options)


def generate(client, stream, contents="hi", **config):
    """The parts, and the last response."""
    arguments = {"model": MODEL, "contents": contents, "config": config}
    models = client.models
    chunks = (
        [*models.generate_content_stream(**arguments)] if stream else [models.generate_content(**arguments)]
    )
    return [part for chunk in chunks for part in chunk.parts or ()], chunks[-1]


@pytest.mark.parametrize("stream", [True, False])
def test_tool_loop(serve, stream):
    server = serve("gemini")
    server.queue(TURN, Say("Found."))
    config = {"tools": [LOOK], "system_instruction": "Help.", "thinking_config": {"include_thoughts": True}}
    with client_of(server) as client:
        parts, first = generate(client, stream, **config)
        calls = [part.function_call for part in parts if part.function_call]
        results = [
            {"function_response": {"id": c.id, "name": c.name, "response": {"output": "42"}}} for c in calls
        ]
        history = [
            types.UserContent("hi"),
            types.ModelContent(parts),
            types.Content(role="user", parts=results),
        ]
        answer, _ = generate(client, stream, history, **config)
        for part in parts:
            part.thought_signature = None
        with pytest.raises(errors.ClientError, match="missing a thought_signature"):
            generate(client, stream, [history[0], types.ModelContent(parts), history[2]], **config)
    assert "".join(part.text for part in parts if part.thought) == TURN.reasoning
    assert [call.args for call in calls] == [call.arguments for call in TURN.calls]
    assert (first.candidates[0].finish_reason, first.usage_metadata.thoughts_token_count) == ("STOP", 4)
    assert "".join(part.text for part in answer) == "Found."
    assert (server.requests[1].system, server.requests[1].tool_results) == ("Help.", ["42", "42"])


@pytest.mark.parametrize("stream", [True, False])
def test_search_and_an_image(serve, stream):
    server = serve("gemini")
    server.queue(Say("Rain.", searches=["weather"], sources=[("https://a.test/", "A")], images=[PNG]))
    config = {"tools": [{"google_search": {}}], "tool_config": {"include_server_side_tool_invocations": True}}
    with client_of(server) as client:
        parts, last = generate(client, stream, **config)
    grounding = last.candidates[0].grounding_metadata
    assert (grounding.web_search_queries, grounding.grounding_chunks[0].web.uri) == (
        ["weather"],
        "https://a.test/",
    )
    assert parts[0].tool_call.args == {"queries": ["weather"]}
    assert [part.inline_data.data for part in parts if part.inline_data] == [PNG]


def test_errors(serve):
    server = serve("gemini")
    server.queue(Fail(429), Say("a b", error_after=(1, 503)))
    with (
        client_of(server, "wrong") as client,
        pytest.raises(errors.ClientError, match="400 INVALID_ARGUMENT"),
    ):
        generate(client, False)
    with client_of(server) as client:
        with pytest.raises(errors.ClientError, match="RESOURCE_EXHAUSTED"):
            generate(client, False)
        with pytest.raises(errors.ServerError, match="UNAVAILABLE"):
            generate(client, True)


def test_model_list_is_paged(serve):
    server = serve("gemini")
    server.models, server.page_size = ["a", "b", "c"], 2
    with client_of(server) as client:
        assert [model.name for model in client.models.list()] == ["models/a", "models/b", "models/c"]
    assert len(server.other_requests) == 2


def test_the_sdk_reads_our_body_as_it_reads_its_own(connect):
    class Value(BaseModel):
        a: str

    def look(a: str) -> str:
        """Look it up."""

    server = connect("gemini", model=MODEL)
    connect.document["provider"][0]["base_url"] = server.root
    connect.configure()
    server.default = Say('{"a": "b"}')
    prompt = Message.user("hi", Attachment(PNG, "image/png", "plot"))
    options = {"system": "Help.", "effort": "low", "max_tokens": 99, "temperature": 0.5}
    ask(prompt, tools=[look, "web"], type=Value, params={"top_p": 0.9, "stop": "END"}, **options)
    ours = server.requests[0]
    function = ours.json["tools"][1]["functionDeclarations"][0]
    with client_of(server) as client:
        generate(
            client,
            True,
            ["hi", types.Part.from_bytes(data=PNG, mime_type="image/png"), ours.prompt.removeprefix("hi")],
            system_instruction=types.Content(parts=[types.Part(text=ours.system)]),
            tools=[{"function_declarations": [function]}, {"google_search": {}}],
            tool_config={"include_server_side_tool_invocations": True},
            thinking_config={"thinking_level": "LOW", "include_thoughts": True},
            response_mime_type="application/json",
            response_json_schema=ours.json["generationConfig"]["responseJsonSchema"],
            max_output_tokens=99,
            temperature=0.5,
            top_p=0.9,
            stop_sequences=["END"],
        )
    theirs = server.requests[1]
    assert (ours.path, ours.query, ours.json) == (theirs.path, theirs.query, theirs.json)
    assert ours.headers["x-goog-api-key"] == theirs.headers["x-goog-api-key"]
