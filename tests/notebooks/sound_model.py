"""A fake provider that behaves well under the smoke checks, and settings that point at it."""

import contextlib
import json

from tests.fakes import Call, FakeServer, Say
from tests.fakes.issuer import FakeIssuer

KEY = "sk-test-0123456789"
AWS_KEYS = ("AKIDEXAMPLE", "an-example-secret-0123456789")


def sound(seen, reasoning=""):
    if seen.may_search and len(seen.turns) == 1:
        return Say("3.15.", searches=["latest Python"], sources=[("https://python.test/", "Python")])
    if seen.may_search:
        return Say("OK.")
    if seen.tool_results:
        return Say(seen.tool_results[-1])
    if seen.tool_names:
        return Say(reasoning=reasoning, calls=[Call(seen.tool_names[0], {"boat": "Marigold"})])
    if "JSON Schema" in seen.prompt:
        return Say('{"value": "yes"}')
    if seen.attachments:
        return Say("Purple.")
    if "story" in seen.prompt:
        return Say("The river ran on. " * 50, gap=0.01)
    if len(seen.turns) > 1:
        return Say(seen.turns[0][1])
    return Say("Hello to you.", reasoning=reasoning)


def configure(home, top="", **keys):
    """Adds a block. `top` goes above the blocks."""
    file = home / "config.toml"
    lines = "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())
    file.write_text(f"{file.read_text() if file.exists() else top}\n[[provider]]\n{lines}")


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


@contextlib.contextmanager
def provider(home, kind, top="max_retries = 0", **keys):
    """A sound fake of a provider type, with credentials that it accepts. Nothing is retried."""
    host = "compatible" if kind == "openai_compatible" else kind
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(FakeServer(host, KEY, aws_keys=AWS_KEYS if kind == "bedrock" else None))
        server.default = sound
        block = {"name": kind, "type": kind, "base_url": server.url}
        if kind == "chatgpt":
            issuer = stack.enter_context(FakeIssuer())
            issuer.sign_in()
            server.key, block["login_url"] = issuer.accepts, issuer.url
        elif kind == "bedrock":
            block["base_url"] = server.root
            (home / "aws-credentials").write_text(
                "[default]\naws_access_key_id = {}\naws_secret_access_key = {}\n".format(*AWS_KEYS)
            )
        else:
            block["api_key"] = KEY
        configure(home, top, **block | keys)
        yield server
