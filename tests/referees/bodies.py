"""The smallest valid request on each wire, to be sent by hand."""

import http.client
import json
from dataclasses import dataclass, field, replace
from urllib.parse import quote

USER = {"role": "user", "content": "hi"}
CLOSED = {
    "type": "object",
    "properties": {"a": {"type": "string"}},
    "required": ["a"],
    "additionalProperties": False,
}
CODEX_HEADERS = {
    "chatgpt-account-id": "account",
    "originator": "referee",
    "openai-beta": "responses=experimental",
    "accept": "text/event-stream",
}


@dataclass(frozen=True)
class Post:
    host: str
    path: str
    body: dict | None
    headers: dict = field(default_factory=dict)

    def but(self, **fields):
        """None removes a field."""
        return replace(self, body={k: v for k, v in (self.body | fields).items() if v is not None})

    def on(self, host):
        return replace(self, host=host)

    def with_headers(self, headers):
        return replace(self, headers=self.headers | headers)

    def open(self, server):
        headers = {"authorization": f"Bearer {server.key}", "content-type": "application/json"} | self.headers
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
        method, body = ("GET", None) if self.body is None else ("POST", json.dumps(self.body))
        connection.request(method, self.path, body, {k: v for k, v in headers.items() if v is not None})
        return connection

    def send(self, server):
        connection = self.open(server)
        try:
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def json(self, server):
        status, body = self.send(server)
        assert status == 200, body
        return json.loads(body)


RESPONSES = Post("openai", "/v1/responses", {"model": "gpt-6-luna", "input": [USER], "store": False})
CODEX = RESPONSES.on("chatgpt").but(stream=True, instructions="Help.").with_headers(CODEX_HEADERS)
CHAT = Post("openai", "/v1/chat/completions", {"model": "small", "messages": [USER]})
MESSAGES = Post(
    "anthropic",
    "/v1/messages",
    {"model": "claude-sonnet-5-6", "max_tokens": 4000, "messages": [USER]},
    {"anthropic-version": "2023-06-01"},
)
OLLAMA = Post("ollama", "/api/chat", {"model": "small", "messages": [USER], "stream": False})


def converse(model="global.anthropic.claude-sonnet-5-6", *content, operation="converse"):
    messages = [{"role": "user", "content": list(content) or [{"text": "hi"}]}]
    return Post("bedrock", f"/model/{quote(model, safe='')}/{operation}", {"messages": messages})


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}
