import http.client
import json
import time
from contextlib import closing

import pytest

from tests.fakes import Drop, Fail, Raw, Say
from tests.referees.bodies import CHAT, CODEX, MESSAGES, OLLAMA, RESPONSES, Post, converse

STREAMS = {
    "responses": (RESPONSES.but(stream=True), b"response.completed"),
    "codex": (CODEX, b"response.completed"),
    "chat": (CHAT.but(stream=True), b"[DONE]"),
    "messages": (MESSAGES.but(stream=True), b"message_stop"),
    "converse": (converse(operation="converse-stream"), b"messageStop"),
    "ollama": (OLLAMA.but(stream=True), b'"done":true'),
}
PIECES = ["<one>", "<two>"]
every_stream = pytest.mark.parametrize(("post", "terminal"), STREAMS.values(), ids=STREAMS)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def read_until(response, marker):
    data = b""
    while marker not in data:
        chunk = response.read1()
        assert chunk
        data += chunk
    return data


@every_stream
def test_faults_happen_after_the_stated_delta(serve, post, terminal):
    server = serve(post.host)
    server.queue(*(Say(pieces=PIECES, **fault) for fault in [{"end_after": 1}, {"error_after": (1, "boom")}]))
    server.queue(Say(pieces=PIECES, drop_after=1))
    ended, failed = post.send(server)[1], post.send(server)[1]
    with pytest.raises(http.client.IncompleteRead) as dropped:
        post.send(server)
    for body in (ended, failed, dropped.value.partial):
        assert (b"<one>" in body, b"<two>" in body, terminal in body) == (True, False, False)
    assert b"boom" in failed


@every_stream
def test_a_stall_lasts_until_release(serve, post, terminal):
    server = serve(post.host)
    server.queue(Say(pieces=PIECES, stall_after=1))
    with closing(post.open(server)) as connection:
        response = connection.getresponse()
        assert b"<two>" not in read_until(response, b"<one>")
        server.release()
        assert terminal in response.read()


def test_128_stalled_clients_are_each_seen_to_leave(serve):
    server = serve()
    server.default = Say("a b", stall_after=1)
    connections = [CHAT.but(stream=True).open(server) for _ in range(128)]
    eventually(lambda: len(server.requests) == 128)
    assert (server.connections, server.open_connections) == (128, 128)
    for connection in connections:
        connection.close()
    eventually(lambda: server.open_connections == 0)


def test_a_connection_is_kept_alive(serve):
    server = serve(key=None)
    with closing(CHAT.open(server)) as connection:
        connection.getresponse().read()
        connection.request("GET", "/v1/models")
        assert connection.getresponse().status == 200
    assert server.connections == 1


def test_steps_are_used_only_by_accepted_requests(serve):
    server = serve()
    server.queue(Raw([b"a", b"b"], status=201), Fail(503), Drop())
    server.default = lambda seen: Say(seen.prompt.upper())
    assert CHAT.but(nonsense=1).send(server)[0] == 400
    assert CHAT.send(server) == (201, b"ab")
    assert CHAT.send(server)[0] == 503
    with pytest.raises(ConnectionError):
        CHAT.send(server)
    assert CHAT.json(server)["choices"][0]["message"]["content"] == "HI"
    assert (len(server.requests), len(server.rejections)) == (5, 1)


def test_validation_can_be_skipped(serve):
    assert CHAT.but(nonsense=1).send(serve(validate=False))[0] == 200


def test_scripted_usage_is_put_in_each_wires_terms(serve):
    say = Say("a", usage={"input": 100, "output": 5, "cached": 60, "written": 30})
    counts = []
    for post, name in [(RESPONSES, "input_tokens"), (MESSAGES, "input_tokens"), (converse(), "inputTokens")]:
        server = serve(post.host)
        server.queue(say)
        counts.append(post.json(server)["usage"][name])
        assert server.requests[0].usage == say.usage
    assert counts == [100, 10, 10]


@pytest.mark.parametrize(
    ("post", "status", "start"),
    [
        (CHAT.on("xai"), 400, b'{"code": '),
        (CHAT.on("gemini"), 400, b'[{"error": '),
        (CHAT.on("openrouter"), 401, b'{"error": {"code": 401'),
        (CHAT.on("opencode"), 401, b'{"type": "error"'),
        (CHAT.on("azure").with_headers({"api-key": "wrong"}), 401, b'{"error": '),
        (converse(), 403, b'{"message": '),
    ],
)
def test_a_bad_key_has_the_hosts_shape(serve, post, status, start):
    found, body = post.with_headers({"authorization": "Bearer wrong"}).send(serve(post.host))
    assert (found, body[: len(start)]) == (status, start)


def test_the_key_can_be_a_test(serve):
    server = serve("chatgpt", key=lambda token: token.startswith("fresh"))
    statuses = [
        CODEX.with_headers({"authorization": f"Bearer {t}"}).send(server)[0] for t in ("old", "fresh1")
    ]
    assert statuses == [401, 200]


def test_ollama_cuts_silently_unless_told_not_to(serve):
    server = serve("ollama")
    long = OLLAMA.but(messages=[{"role": "user", "content": "word" * 5000}])
    assert long.json(server)["prompt_eval_count"] == 4096
    assert long.but(truncate=False).send(server) == (
        400,
        b'{"error": "the input length exceeds the context length"}',
    )
    assert long.but(truncate=False, options={"num_ctx": 8192}).json(server)["prompt_eval_count"] == 5000
    assert [seen.truncated for seen in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        (Post("ollama", "/api/tags", None), '{"models": [{"name": "small"'),
        (Post("ollama", "/api/show", {"model": "small"}), '"llama.context_length": 131072'),
        (Post("chatgpt", "/codex/models?client_version=1.0.0", None, CODEX.headers), '{"slug": "small"'),
        (Post("gemini", "/v1beta/openai/models", None), '"id": "models/small"'),
        (
            Post("opencode", "/go/v1/models", None, {"authorization": None, "x-opencode-session": "s"}),
            '"small"',
        ),
    ],
)
def test_model_lists(serve, post, expected):
    assert expected in json.dumps(post.json(serve(post.host)))


@pytest.mark.parametrize("say", [Say("a", wait=3600), Say("a b", gap=3600)])
def test_a_client_is_seen_to_leave_during_a_pause(serve, say):
    server = serve()
    server.queue(say)
    with closing(CHAT.but(stream=True).open(server)):
        eventually(lambda: server.requests and server.requests[0].usage)
        assert server.open_connections == 1
    eventually(lambda: server.open_connections == 0)
