"""Fake providers, started and written into the test's config.toml."""

import contextlib
import time

import pytest
import tomlkit

from tests.fakes import FakeServer

KEY = "sk-test-0123456789"
# One provider of each wire, as arguments for `connect`.
EVERY_WIRE = {
    "responses": {"type": "openai", "model": "gpt-6-luna"},
    "chat_completions": {"type": "openrouter"},
    "anthropic_messages": {"type": "anthropic"},
    "bedrock_converse": {"type": "bedrock"},
    "ollama_chat": {"type": "ollama"},
    "gemini_content": {"type": "gemini"},
}


class Providers:
    def __init__(self, home, monkeypatch, stack):
        self.path = home / "config.toml"
        self.document = {"provider": []}
        self._monkeypatch, self._stack = monkeypatch, stack

    def __call__(self, type="openai_compatible", name=None, host=None, validate=True, **block):
        """Start a fake of this type's service, and add its block. The first one is Active."""
        host = host or type.replace("openai_", "")
        keys = {"aws_keys": ("AKIDEXAMPLE0001", "secret-0123456789")} if host == "bedrock" else {}
        key = None if host in ("ollama", "lmstudio", "bedrock") else KEY
        server = self._stack.enter_context(FakeServer(host, key, validate=validate, **keys))
        if keys:
            self._monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["aws_keys"][0])
            self._monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["aws_keys"][1])
        defaults = {"base_url": server.root if host == "bedrock" else server.url}
        if key:
            self._monkeypatch.setenv("FAKE_KEY", KEY)
            defaults["api_key_env"] = "FAKE_KEY"
        if type in ("openai_compatible", "lmstudio"):
            defaults["model"] = "small"
        self.block(
            name=name or ("gateway" if type == "openai_compatible" else type), type=type, **defaults | block
        )
        return server

    def block(self, **keys):
        self.document["provider"].append(keys)
        self.configure()

    def configure(self, **root):
        self.document |= root
        self.path.write_text(tomlkit.dumps(self.document))


@pytest.fixture
def connect(home, monkeypatch):
    with contextlib.ExitStack() as stack:
        yield Providers(home, monkeypatch, stack)


@pytest.fixture(params=EVERY_WIRE)
def any_wire(request, connect):
    """An Active provider of each wire in turn, which must refuse nothing as invalid."""
    server = connect(**EVERY_WIRE[request.param])
    yield server
    assert server.rejections == []


@pytest.fixture
def become_a_reader(connect, tmp_path_factory, monkeypatch):
    """Moves to another user's home, which has the same config.toml and nothing stored."""

    def move():
        home = tmp_path_factory.mktemp("reader")
        monkeypatch.setenv("NBPROVIDER_HOME", str(home))
        connect.path = home / "config.toml"
        connect.configure()

    return move


@pytest.fixture
def no_waiting(monkeypatch):
    """Retries follow at once, unless the server names a wait."""
    monkeypatch.setattr("nbprovider.engine.policy.FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr("nbprovider.engine.policy.FIRST_SHORT_WAIT_SECONDS", 0)


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()
