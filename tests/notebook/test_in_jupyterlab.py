"""The whole product in real JupyterLab."""

import pytest
import tomlkit

from tests.fakes import Call, FakeServer, Say
from tests.support.kernel import Kernel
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
        assert "re two, edited" in notebook.text(1)
        notebook.output_area(3)
        notebook.wait_for(3, "Half an answer")


def test_a_20000_token_answer_is_shown_to_its_end(lab, server):
    server.queue(Say(pieces=["\n\n" if n % 50 == 49 else f" w{n}" for n in range(20_000)] + ["THE END"]))
    with lab.open([LOAD, "%%llm\nGo on at length"]) as notebook:
        notebook.run(0), notebook.run(1)
        notebook.wait_for(1, "THE END")
        assert notebook.text(1).count("w") >= 19_600


def test_the_model_analyses_with_consent_and_leaves_a_cell_that_reproduces_it(lab, server, tmp_path):
    def step(code):
        return Say(calls=[Call("python", {"code": code})])

    data = (
        "import pandas as pd\n"
        "sales = pd.DataFrame({'month': ['Jan', 'Feb', 'Mar', 'Apr'], 'revenue': [120, 131, 64, 140]})"
    )
    server.queue(
        step("sales.groupby('Month').revenue.sum()"),
        step("sales.to_csv('sales-backup.csv')"),
        step(
            "by_month = sales.groupby('month', sort=False).revenue.sum()\n"
            "by_month.plot.bar(figsize=(5, 1.8), rot=0)\nint(by_month.min())"
        ),
        lambda seen: Say(f"**March** was the lowest, at {seen.tool_results[-1]}: half of February."),
    )
    question = "%%llm --tool python\nWhich month had the lowest revenue in `sales`? Plot it."
    with lab.open([f"{LOAD}\n{data}", question]) as notebook:
        notebook.run(0)
        notebook.run(1, wait=False)
        for shown, answer in [("'Month'", "y"), ("to_csv", "n"), ("plot.bar", "y")]:
            notebook.wait_for(1, shown)
            field = notebook.page.locator(".jp-OutputArea-stdin-item:not(.jp-OutputArea-stdin-hiding) input")
            field.wait_for()
            notebook.screenshot(tmp_path / "asking.png")
            field.fill(answer)
            field.press("Enter")
        notebook.wait()
        notebook.wait_for(1, "tokens in")
        text = notebook.text(1)
        order = [text.index(part) for part in ("failed", "Run the code", "declined", "done", "at 64")]
        assert order == sorted(order)
        assert notebook.output_area(1).locator("img").count() == 1
        for theme in ("dark", "light"):
            notebook.theme(theme)
            notebook.screenshot(tmp_path / f"{theme}.png")
        offered = notebook.sources()[2]
    assert "Month" not in offered and "to_csv" not in offered
    with Kernel() as kernel:
        assert kernel.run(f"{data}\n{offered}").texts[0] == "64"
