"""Scores and a confusion matrix in real JupyterLab."""

import tomlkit

from tests.bulk.echo import PRICES
from tests.fakes import Fail, FakeServer, Say
from tests.support.lab import Lab

LABELS = ["bug", "billing", "praise"]
HOSTILE = ["<img src=x onerror='window.ran=1'>", "$x^2$ [a](http://a.test)"]
GOLD = f"""%load_ext nbprovider
import nbprovider, pandas as pd
gold = pd.DataFrame({{"text": [f"Ticket number {{n}}" for n in range(60)], "label": {LABELS} * 20}})"""
CELL = "%%llm --each gold --truth label --vs gateway/tiny -o answers\nClassify: @text"
CALL = "nbprovider.evaluate(['Classify: @text', 'Which team? @text'], gold, truth='label', progress=False)"


def answer(seen):
    number = int(seen.prompt.split()[-1])
    if number == 4:
        return Fail(400)
    slips = number % (3 if seen.model == "tiny" else 11 if "Classify" in seen.prompt else 7) == 0
    return Say(HOSTILE[number - 1] if number in (1, 2) else LABELS[(number + slips) % 3])


def test_the_scores_are_drawn_and_a_models_labels_stay_text(tmp_path):
    with FakeServer("compatible", None, validate=False) as server:
        server.default = answer
        block = {"name": "gateway", "type": "openai_compatible", "model": "small", "base_url": server.url}
        (tmp_path / "config.toml").write_text(tomlkit.dumps({"provider": [block | {"prices": PRICES}]}))
        with (
            Lab(tmp_path / "lab", env={"NBPROVIDER_HOME": str(tmp_path)}) as lab,
            lab.open([GOLD, CELL, CALL]) as notebook,
        ):
            for index in range(3):
                notebook.run(index)
            for index in (1, 2):
                notebook.wait_for(index, "Confusion matrix")
                assert all(label in notebook.text(index) for label in HOSTILE)
                assert notebook.output_area(index).locator("table").count() >= 3
                assert notebook.output_area(index).locator("table :is(img, a, mjx-container)").count() == 0
            assert notebook.page.evaluate("window.ran") is None
