"""The whole product in real JupyterLab."""

import pytest
import tomlkit

from tests.fakes import FakeServer, Say
from tests.support.lab import Lab

LOAD = "%load_ext nbprovider"


@pytest.fixture(scope="module")
def server():
    with FakeServer("compatible", None, validate=False) as server:
        server.default = lambda seen: Say(f"re {seen.prompt}")
        yield server


@pytest.fixture(scope="module")
def lab(server, tmp_path_factory):
    home = tmp_path_factory.mktemp("settings")
    block = {"name": "gateway", "type": "openai_compatible", "model": "small", "base_url": server.url}
    (home / "config.toml").write_text(tomlkit.dumps({"provider": [block]}))
    with Lab(tmp_path_factory.mktemp("lab"), env={"NBPROVIDER_HOME": str(home)}) as lab:
        yield lab


def prompts(server):
    return [text for role, text in server.requests[-1].turns if role == "user"]


def test_streaming_stopping_editing_saving_and_reopening(lab, server):
    with lab.open([LOAD, "%%llm\none", "%%llm\ntwo", "%%llm\nthree", "%%llm\nfour"]) as notebook:
        notebook.run(0)
        server.queue(Say(pieces=["It **begins**", " and ends.\n\n```python\nx = 1\n```"], stall_after=1))
        notebook.run(1, wait=False)
        notebook.wait_for(1, "It begins")
        assert "ends" not in notebook.text(1)
        server.release()
        notebook.wait()
        assert "It begins and ends." in notebook.text(1) and "gateway/small" in notebook.text(1)

        notebook.run(2), notebook.run(3)
        server.queue(Say(pieces=["Half an answer", " never seen"], stall_after=1))
        notebook.run(4, wait=False)
        notebook.wait_for(4, "Half an answer")
        notebook.interrupt()
        notebook.wait()
        assert "Half an answer" in notebook.text(4) and "stopped" in notebook.text(4)

        notebook.edit(2, "%%llm\ntwo, edited")
        notebook.run(2)
        assert prompts(server) == ["one", "two, edited"]
        assert "1 earlier turn sent" in notebook.text(2)
        notebook.delete(1)
        notebook.run(2)
        assert prompts(server) == ["two, edited", "three"]

        notebook.reopen()
        assert "re two, edited" in notebook.text(1) and "Half an answer" in notebook.text(3)


def test_a_20000_token_answer_is_shown_to_its_end(lab, server):
    server.queue(Say(pieces=["\n\n" if n % 50 == 49 else f" w{n}" for n in range(20_000)] + ["THE END"]))
    with lab.open([LOAD, "%%llm\nGo on at length"]) as notebook:
        notebook.run(0), notebook.run(1)
        notebook.wait_for(1, "THE END")
        assert notebook.text(1).count("w") >= 19_600
