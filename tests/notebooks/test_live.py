"""notebooks/smoke/, against the fakes."""

import contextlib
import runpy

import pytest

from tests.fakes import Fail, Say
from tests.notebooks.sound_model import provider, sound
from tests.support.notebooks import NOTEBOOKS, run_notebook

FAMILIES = {
    "openai": ["openai"],
    "anthropic": ["anthropic"],
    "gemini-perplexity": ["gemini", "perplexity"],
    "chatgpt": ["chatgpt"],
    "bedrock": ["bedrock"],
    "openrouter-opencode-xai": ["openrouter", "opencode", "xai"],
    "local": ["ollama"],
}
LIVE = {"NBPROVIDER_LIVE": "1"}


def run(name, env=None):
    return run_notebook(f"smoke/{name}.ipynb", NOTEBOOKS / "smoke", env)


@pytest.fixture(params=FAMILIES)
def name(request):
    return request.param


@pytest.fixture
def servers(name, home):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(provider(home, kind)) for kind in FAMILIES[name]]


def test_every_notebook_is_tested():
    assert {file.stem for file in (NOTEBOOKS / "smoke").glob("*.ipynb")} == set(FAMILIES)


def test_nothing_is_called_unless_live(name, servers):
    executed = run(name, {"NBPROVIDER_LIVE_MODEL": FAMILIES[name][0]})
    assert executed.errors == []
    assert "Nothing will be called" in executed.text
    assert [server.connections for server in servers] == [0] * len(servers)


def test_a_sound_provider_passes_with_nobody_there(name, servers):
    executed = run(name, LIVE)
    assert executed.errors == []
    assert executed.text.count("Smoke test of") == len(servers)
    assert "Not done:" in executed.text
    assert "Confirmed" not in executed.text
    assert all(len(server.requests) > 10 and not server.rejections for server in servers)


def test_a_broken_provider_fails(name, servers):
    servers[-1].default = lambda seen: Fail(400, "Bad history.") if len(seen.turns) > 1 else sound(seen)
    (error,) = run(name, LIVE).errors
    assert error.startswith(f"SmokeFailed: {FAMILIES[name][-1]}/")
    assert "failed: two turns" in error


def test_the_model_can_be_picked_and_a_cut_prompt_fails(home):
    with provider(home, "lmstudio") as server:
        server.default = lambda s: Say("Hm.", usage={"input": 2048}) if s.input_tokens > 4000 else sound(s)
        executed = run("local", LIVE | {"NBPROVIDER_LIVE_MODEL": "lmstudio/large"})
    assert {seen.model for seen in server.requests} == {"large"}
    assert executed.errors == ["AssertionError: The server cut the prompt to 2,048 tokens."]


def test_a_person_confirms_skips_or_fails_a_step(monkeypatch, capsys):
    monkeypatch.setenv("NBPROVIDER_LIVE", "1")
    answers = iter(["y", "", "No"])
    monkeypatch.setattr("builtins.input", lambda _: next(answers))
    by_hand = runpy.run_path(str(NOTEBOOKS / "smoke" / "live.py"))["by_hand"]
    by_hand("One.")
    by_hand("Two.")
    with pytest.raises(AssertionError, match="Three"):
        by_hand("Three.")
    assert capsys.readouterr().out == "Confirmed: One.\nNot done: Two.\n"
