import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, EventStreamError

from tests.fakes import Call, Fail, Say
from tests.referees.bodies import CLOSED, user

KEYS = ("AKIDEXAMPLE", "dummy/secret+key")
MODEL = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
HELLO = {"modelId": MODEL, "messages": [user({"text": "hi"})]}
TOOLS = {"tools": [{"toolSpec": {"name": "look", "inputSchema": {"json": CLOSED}}}]}
TURN = Say("Let me look.", reasoning="It needs a tool.", calls=[Call("look", {"a": "b"})])


@pytest.fixture
def server(serve, monkeypatch):
    server = serve("bedrock", aws_keys=KEYS)
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.root)
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK", server.root)
    return server


def connect(service="bedrock-runtime", keys=KEYS):
    session = boto3.Session(*keys, "session-token", "eu-west-1")
    return session.client(service, config=Config(retries={"total_max_attempts": 1}, proxies={}))


def test_buffered_tool_loop_with_attachments(server):
    server.queue(TURN, Say("Found."))
    image = {"image": {"format": "png", "source": {"bytes": b"png"}}}
    document = {"document": {"format": "pdf", "name": "Report (1)", "source": {"bytes": b"pdf"}}}
    messages, client = [user({"text": "hi"}, image, document)], connect()
    first = client.converse(modelId=MODEL, messages=messages, toolConfig=TOOLS, serviceTier={"type": "flex"})
    thinking, text, call = first["output"]["message"]["content"]
    result = {"toolResult": {"toolUseId": call["toolUse"]["toolUseId"], "content": [{"text": "42"}]}}
    messages += [first["output"]["message"], user(result)]
    second = client.converse(modelId=MODEL, messages=messages, toolConfig=TOOLS)
    assert thinking["reasoningContent"]["reasoningText"]["text"] == TURN.reasoning
    assert (text, first["stopReason"], first["serviceTier"]) == (
        {"text": TURN.text},
        "tool_use",
        {"type": "flex"},
    )
    assert second["output"]["message"]["content"] == [{"text": "Found."}]
    seen = server.requests[1]
    assert (seen.model, seen.tool_results) == (MODEL, ["42"])
    assert seen.attachments == [("image/png", b"png"), ("application/pdf", b"pdf")]


def test_stream(server):
    server.queue(TURN)
    events = list(connect().converse_stream(**HELLO, toolConfig=TOOLS)["stream"])
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    assert "".join(delta.get("text", "") for delta in deltas) == TURN.text
    assert "".join(delta.get("reasoningContent", {}).get("text", "") for delta in deltas) == TURN.reasoning
    assert "".join(delta.get("toolUse", {}).get("input", "") for delta in deltas) == '{"a": "b"}'
    assert events[-2] == {"messageStop": {"stopReason": "tool_use"}}
    assert events[-1]["metadata"]["usage"]["inputTokens"] == server.requests[0].usage["input"]


def test_errors(server):
    server.queue(Fail(429), Say("a b", error_after=(1, "ThrottlingException")))
    client = connect()
    with pytest.raises(client.exceptions.ThrottlingException):
        client.converse(**HELLO)
    with pytest.raises(EventStreamError, match="throttlingException"):
        list(client.converse_stream(**HELLO)["stream"])
    with pytest.raises(client.exceptions.ValidationException, match="on-demand throughput"):
        client.converse(**HELLO | {"modelId": MODEL.removeprefix("global.")})


@pytest.mark.parametrize(
    ("keys", "error"), [((KEYS[0], "wrong"), "InvalidSignature"), (("OTHER", KEYS[1]), "UnrecognizedClient")]
)
def test_wrong_keys(server, keys, error):
    with pytest.raises(ClientError, match=error):
        connect(keys=keys).converse(**HELLO)


def test_an_arn_is_signed_as_one_segment(server):
    arn = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
    connect().converse(**HELLO | {"modelId": arn})
    assert server.requests[0].model == arn


def test_discovery(server):
    server.models, server.page_size = [MODEL, "us.amazon.nova-pro-v1:0", "amazon.nova-pro-v1:0"], 1
    client = connect("bedrock")
    on_demand = client.list_foundation_models(byOutputModality="TEXT", byInferenceType="ON_DEMAND")
    pages = client.get_paginator("list_inference_profiles").paginate(typeEquals="SYSTEM_DEFINED")
    assert [model["modelId"] for model in on_demand["modelSummaries"]] == server.models[2:]
    assert [[p["inferenceProfileId"] for p in page["inferenceProfileSummaries"]] for page in pages] == [
        [MODEL],
        ["us.amazon.nova-pro-v1:0"],
    ]
    server.routes["/foundation-models"] = Fail(403)
    with pytest.raises(client.exceptions.AccessDeniedException):
        client.list_foundation_models()
