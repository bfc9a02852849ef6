"""The fake batch APIs, held against the official SDKs and against recordings of the real ones."""

import json
from urllib.parse import urlsplit

import anthropic
import httpx
import openai
import pytest
from google import genai
from google.genai import types

from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for
from nbprovider.wire.batches import batch_api
from nbprovider.wire.wires import wire_named
from tests.fakes import Fail, FakeServer, Say
from tests.support.needs import SHARED, need

RECORDED = SHARED / "recorded" / "batch"


def failing_on_b(seen):
    return Fail(400, "No.") if seen.prompt == "b" else Say(seen.prompt.upper())


def test_openais_sdk():
    with FakeServer("openai") as server:
        server.default = failing_on_b
        client = openai.OpenAI(base_url=server.url, api_key=server.key, _strict_response_validation=True)
        line = {"method": "POST", "url": "/v1/responses"}
        lines = [line | {"custom_id": id, "body": {"model": "gpt-6-luna", "input": id}} for id in "ab"]
        file = client.files.create(
            file=("in.jsonl", "\n".join(map(json.dumps, lines)).encode()), purpose="batch"
        )
        first, second = (
            client.batches.create(input_file_id=file.id, endpoint="/v1/responses", completion_window="24h")
            for _ in range(2)
        )
        assert (first.status, client.batches.cancel(second.id).status) == ("validating", "cancelling")
        assert [batch.status for batch in client.batches.list(limit=1)] == ["cancelled", "completed"]
        done = client.batches.retrieve(first.id)
        good, bad = (client.files.content(id).json() for id in (done.output_file_id, done.error_file_id))
        assert openai.types.responses.Response.model_validate(good["response"]["body"]).output_text == "A"
        assert (bad["custom_id"], bad["response"]["status_code"]) == ("b", 400)
        assert client.files.delete(file.id).deleted
        assert list(client.files.list(purpose="batch")) == []
        client.close()


def test_anthropics_sdk():
    with FakeServer("anthropic") as server:
        server.default = failing_on_b
        client = anthropic.Anthropic(
            base_url=server.root, api_key=server.key, _strict_response_validation=True
        )
        batches, asked = client.messages.batches, {"model": "claude-haiku-4-5", "max_tokens": 50}
        requests = [
            {"custom_id": id, "params": asked | {"messages": [{"role": "user", "content": id}]}}
            for id in "ab"
        ]
        first, second = batches.create(requests=requests), batches.create(requests=requests)
        assert batches.cancel(second.id).processing_status == "canceling"
        assert [batch.request_counts.canceled for batch in batches.list(limit=1)] == [2, 0]
        results = {entry.custom_id: entry.result for entry in batches.results(first.id)}
        assert (results["a"].message.content[0].text, results["b"].error.error.message) == ("A", "No.")
        assert batches.delete(first.id).type == "message_batch_deleted"
        client.close()


def test_googles_sdk():
    with FakeServer("gemini") as server:
        server.default = failing_on_b
        options = types.HttpOptions(base_url=server.root, api_version="v1beta")
        client = genai.Client(api_key=server.key, vertexai=False, http_options=options)
        requests = [{"contents": id, "metadata": {"key": id}} for id in "ab"]
        first, second = (
            client.batches.create(model="gemini-3.8-flash", src=requests, config={"display_name": name})
            for name in "xy"
        )
        client.batches.cancel(name=second.name)
        listed = [(job.display_name, job.state.name) for job in client.batches.list(config={"page_size": 1})]
        assert listed == [("y", "JOB_STATE_CANCELLED"), ("x", "JOB_STATE_SUCCEEDED")]
        results = {r.metadata["key"]: r for r in client.batches.get(name=first.name).dest.inlined_responses}
        assert (results["a"].response.text, results["b"].error.code) == ("A", 3)
        client.batches.delete(name=first.name)
        assert len(server.batches.listed()) == 1
        client.close()


def exchanges(name):
    need(RECORDED.exists(), "the recorded responses")
    folder = RECORDED / name
    for exchange in json.loads((folder / "exchanges.json").read_text())["exchanges"]:
        sent = exchange["request"] and (folder / exchange["request"]).read_bytes()
        yield (
            exchange["method"],
            urlsplit(exchange["url"]).path,
            sent,
            (folder / exchange["body"]).read_bytes(),
        )


def shape(value, key=""):
    """Of the batch API's own part. The replies within it have referees of their own, and a null fits all."""
    if isinstance(value, dict) and key not in ("body", "message") and "candidates" not in value:
        return {name: shape(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return shape(value[0])
    if key in ("status", "processing_status", "state", "type", "object", "@type"):
        return value
    return None if key.endswith("_at") or key == "model" else type(value)


def first_object(body):
    return json.JSONDecoder().raw_decode(body.decode())[0]


@pytest.mark.parametrize(
    "name", ["openai-responses", "anthropic-messages", "anthropic-cancel", "gemini-create", "gemini-inline"]
)
def test_the_fake_answers_recorded_requests_as_the_service_did(name):
    with FakeServer(name.partition("-")[0], key=None, validate=False) as server:
        service, ids = server.batches, {}
        service.polls_needed = None
        for method, path, sent, recorded in exchanges(name):
            real, kind = first_object(recorded), "application/json"
            if path.endswith("/files"):
                kind = f"multipart/form-data; boundary={sent.split()[0][2:].decode()}"
            if real.get("done") or real.get("completed_at") or real.get("ended_at"):
                service.finish(service.all[0])
            elif method == "GET" and real.get("status") == "validating":
                service.all[0].polls -= 1
            for theirs, ours in ids.items():
                path, sent = path.replace(theirs, ours), sent and sent.replace(theirs.encode(), ours.encode())
            headers = {"content-type": kind, "anthropic-version": "2023-06-01"}
            fake = first_object(
                httpx.request(method, server.root + path, content=sent, headers=headers).content
            )
            assert shape(fake) == shape(real), path
            ids |= {real[key]: fake[key] for key in ("id", "name", "output_file_id") if real.get(key)}


@pytest.mark.parametrize("name", ["openai-responses", "anthropic-messages", "gemini-inline"])
def test_we_read_what_the_services_really_sent(name):
    vendor = name.partition("-")[0]
    route = route_for(Provider(vendor, vendor))
    api, bodies = batch_api(route), [body for _, path, _, body in exchanges(name) if path != "/v1/files"]
    lines = [] if vendor == "gemini" else map(json.loads, bodies.pop().splitlines())
    *earlier, last = (api.read_standing(json.loads(body)) for body in bodies)
    assert [standing.is_over for standing in earlier] == [False] * len(earlier)
    assert (last.is_over, last.total, last.answered) == (True, 2, 2)
    texts = []
    for line in [*lines, *last.inline]:
        line.setdefault("key", line.get("metadata", {}).get("custom_id"))
        decoder = wire_named(route.wire).Decoder(route, lambda event: None)
        decoder.feed(json.dumps(api.read_result(line).body).encode())
        texts.append(decoder.finish()[-1].text)
    assert texts == ["4", "Jupiter"]


def test_we_read_a_real_listing():
    listing = json.loads([body for *_, body in exchanges("anthropic-list-delete")][2])
    page, _ = batch_api(route_for(Provider("anthropic", "anthropic"))).read_listing(listing)
    assert [standing.id for standing in page] == [batch["id"] for batch in listing["data"]]
