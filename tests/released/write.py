"""`python write.py FOLDER` has a release write its files. Run it with a checkout of that on the path."""

import json
import os
import shutil
import sys
from pathlib import Path

import session
import tomlkit

import nbprovider
from tests.fakes import Call, FakeServer, Say

KEY = "sk-test-0123456789"


def respond(seen):
    if "JSON Schema" in seen.prompt:
        return Say(json.dumps({"topic": "bug", "urgent": "crash" in seen.prompt}))
    if seen.prompt == "Any pears?" and not seen.tool_results:
        return Say(reasoning="I should look.", calls=[Call("stock", {"item": "pear"})])
    return Say(f"Answer {len(seen.turns)} to {seen.prompt or 'the tool'}")


folder = Path(sys.argv[1]).absolute()
(home := folder / "home").mkdir(parents=True)
os.environ.update(NBPROVIDER_HOME=str(home), PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
with FakeServer("compatible", KEY) as gateway, FakeServer("anthropic", KEY) as claude:
    gateway.default = claude.default = respond
    custom = {"type": "openai_compatible", "base_url": gateway.url, "model": "small", "api_key": KEY}
    custom["prices"] = {"*": {"input": 1.0, "output": 4.0}}
    blocks = [
        {"name": "gateway", **custom},
        {"name": "routed", **custom, "headers": {"x-team": "blue"}},
        {"name": "anthropic", "type": "anthropic", "base_url": claude.url, "api_key": KEY, "effort": "low"},
    ]
    (home / "config.toml").write_text(tomlkit.dumps({"default_provider": "gateway", "provider": blocks}))
    expected = {"rows": session.rows()}
    nbprovider.replay(folder / "replay")
    expected["questions"] = session.questions()
    expected["shared_rows"] = session.shared_rows()
(folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
for leftover in {*home.iterdir()} - {
    home / name for name in ("config.toml", "secrets.json", "answers.sqlite")
}:
    shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
