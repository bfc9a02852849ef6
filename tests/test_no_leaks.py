"""A secret is planted on each path that one can take, and is then looked for everywhere."""

import contextlib
import json
import re

import pytest

from nbprovider.providers import secrets
from tests.fakes import Fail, FakeServer, Say
from tests.fakes.issuer import FakeIssuer
from tests.notebooks.sound_model import configure, sound
from tests.support.kernel import Kernel
from tests.support.providers import eventually

CONTROL = "canary-control-0123456789"
# Every module logs everything, and so does IPython, outputs included.
SETUP = """
import logging, os
logging.basicConfig(filename="debug.log", level=logging.DEBUG, force=True)
get_ipython().history_manager.db_log_output = True
%logstart -o -q session.log
%xmode Verbose
%load_ext nbprovider
%llm replay answers
"""


def canary(path):
    """Unlike any vendor's keys, so that no pattern masks it."""
    return f"canary{path}Zq7x0123456789"


class Scene:
    """Runs cells, and keeps all that the front end was sent."""

    def __init__(self, kernel):
        self.kernel, self.received = kernel, []

    def run(self, code, status="ok", **options):
        self.kernel.start(code, **options)
        return self.finish(code, status)

    def finish(self, code, status):
        run = self.kernel.finish()
        self.received.append((code, repr([run.messages, run.error, run.payload, run.prompts])))
        assert status in (None, run.status), (code, run.error)
        return run

    def stop(self, code, server):
        server.queue(Say("It never ends", stall_after=1))
        asked = len(server.requests)
        self.kernel.start(code)
        assert eventually(lambda: len(server.requests) > asked), code
        self.kernel.interrupt()
        assert "KeyboardInterrupt" in self.finish(code, "error").error


@pytest.fixture
def issuer():
    with FakeIssuer() as issuer:
        yield issuer


@pytest.fixture
def servers(home, monkeypatch, issuer):
    """By name, a provider for each path. Each accepts its own secret only."""
    monkeypatch.setenv("OPENAI_API_KEY", canary("environment"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE0001")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", canary("aws"))
    monkeypatch.setenv("AWS_SESSION_TOKEN", canary("session"))
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", canary("bearer"))
    (home / "aws-credentials").write_text(
        f"[work]\naws_access_key_id = AKIDEXAMPLE0001\naws_secret_access_key = {canary('profile')}\n"
        f"aws_session_token = {canary('token')}\n"
    )
    secrets.write("header.value", canary("header"))
    issuer.sign_in(expires_in=0)
    custom = {"type": "openai_compatible", "model": "small"}
    header = {"authorization": "Bearer secret:header.value"}
    paths = {
        "openai": (FakeServer("openai", canary("environment")), {}),
        "plain": (FakeServer("compatible", canary("plain")), custom | {"api_key": canary("plain")}),
        "anthropic": (FakeServer("anthropic", canary("stored")), {}),
        "header": (FakeServer("compatible", canary("header")), custom | {"headers": header}),
        "signed": (
            FakeServer("bedrock", None, aws_keys=("AKIDEXAMPLE0001", canary("profile"))),
            {"type": "bedrock", "aws_profile": "work"},
        ),
        "bedrock": (FakeServer("bedrock", canary("bearer")), {}),
        "chatgpt": (FakeServer("chatgpt", issuer.accepts), {"login_url": issuer.url}),
        "openrouter": (FakeServer("openrouter", issuer.accepts), {"login_url": issuer.url}),
    }
    with contextlib.ExitStack() as stack:
        for name, (server, block) in paths.items():
            server.validate, server.default = False, sound
            stack.enter_context(server)
            address = server.root if server.host.name == "bedrock" else server.url
            configure(home, "max_retries = 0", name=name, base_url=address, **block)
        yield {name: server for name, (server, _) in paths.items()}


def sign_in(scene, issuer):
    scene.run("%llm login anthropic --text", stdin=[canary("stored")])
    scene.kernel.start("%llm login openrouter --text --device", stdin=[])
    scene.kernel.wait_for("paste here")
    link = re.search(rf"{issuer.url}\S+", scene.kernel.wait_for(issuer.url).text)[0]
    scene.kernel.client.input(issuer.approve(link))
    scene.finish("sign in", "ok")


def echo(status):
    def step(seen):
        sent = [value for name, value in seen.headers.items() if re.search("auth|key|token", name)]
        return Fail(status, f"Refused these credentials: {' and '.join(sent)}")

    return step


def use(scene, name, server):
    scene.run(f"%llm use {name}")
    scene.run("%%llm --once\nHello")
    scene.run("%%llm --once\nHello")
    scene.run("%%llm --once --dry-run\nHello again")
    scene.run(f"%llm models {name}", None)
    scene.run(f"%llm smoke {name}", None)
    scene.run("%%llm --each ['a', 'b'] -o rows\nSay @row")
    scene.stop("%%llm --once\nStop", server)
    scene.stop("import nbprovider; nbprovider.ask('Stop')", server)
    for status in (401, 400):
        server.default = echo(status)
        assert "Refused these" in scene.run("%%llm --once\nFail", "error").error
        scene.run("%%llm --each ['c', 'd'] -o rows\nFail @row", None)
    # A user's own exception makes IPython print every frame of ours, with its variables.
    scene.run("try: nbprovider.ask('Fail')\nexcept Exception as error: raise ValueError from error", "error")
    scene.run(f"%llm smoke {name}", "error")
    server.default = sound
    scene.run("%llm fix")


def test_no_secret_is_shown_logged_stored_or_sent_elsewhere(servers, issuer, home, tmp_path):
    with Kernel(cwd=tmp_path) as kernel:
        scene = Scene(kernel)
        scene.run(SETUP)
        sign_in(scene, issuer)
        for name, server in servers.items():
            use(scene, name, server)
        scene.run(
            "settings = {name: os.environ[name] for name in os.environ if 'canary' in os.environ[name]}"
        )
        assert "[masked]" in scene.run("%%llm --dry-run\n@settings").text
        scene.run("%%llm\n@settings")
        for command in ("status", "usage", "cache", "cache why", "history", "setup"):
            scene.run(f"%llm {command}")
        scene.run(f"logging.debug({CONTROL!r}); {CONTROL!r}")
        scene.run(f"%%llm\n{CONTROL}")
        scene.run("get_ipython().history_manager.writeout_cache()\n%logstop")

    places = {f"output {n}: {code}": text for n, (code, text) in enumerate(scene.received)}
    for file in (*home.rglob("*"), *tmp_path.rglob("*")):
        if file.is_file():
            places[file.name] = places.get(file.name, "") + file.read_bytes().decode("latin-1")
    for name, server in servers.items():
        places[f"prompts to {name}"] = repr([seen.body for seen in server.requests])
        places[f"headers to {name}"] = json.dumps(
            [s.headers for s in server.requests + server.other_requests]
        )

    def holding(secret):
        return {place for place, text in places.items() if secret in text}

    assert {"debug.log", "session.log", "history.sqlite", "prompts to openrouter"} < holding(CONTROL)
    assert any(place.startswith("output") for place in holding(CONTROL))
    store = "secrets.json"
    assert holding(canary("environment")) == {"headers to openai"}
    assert holding(canary("plain")) == {"headers to plain", store}
    assert holding(canary("stored")) == {"headers to anthropic", store}
    assert holding(canary("header")) == {"headers to header", store}
    assert holding(canary("bearer")) == {"headers to bedrock"}
    assert holding(canary("profile")) == {"aws-credentials"}
    assert holding(canary("token")) == {"aws-credentials", "headers to signed"}
    assert holding(canary("aws")) == holding(canary("session")) == set()
    assert issuer.refreshes
    for token in issuer.issued:
        assert holding(token) - {store} in (set(), {"headers to chatgpt"}, {"headers to openrouter"})
