import csv
import json
import re

import nbformat
import pytest

from nbprovider.providers.embedded.models import DEFAULT_MODEL, FALLBACK_MODEL
from nbprovider.providers.loading import load_config
from tests.fakes import Call, Say
from tests.notebooks.sound_model import provider
from tests.support.kernel import Kernel
from tests.support.local_models import place
from tests.support.needs import ROOT
from tests.support.notebooks import NOTEBOOKS, read_notebook, run_notebook

NAMES = [
    "quickstart.ipynb",
    "tour.ipynb",
    "label-a-table.ipynb",
    "explore-a-table.ipynb",
    "read-a-folder.ipynb",
    *(f"smoke/{f.name}" for f in sorted(NOTEBOOKS.glob("smoke/*.ipynb"))),
]


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_valid_and_has_no_outputs(name):
    notebook = read_notebook(name)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.parametrize(
    "name", ["quickstart.ipynb", "tour.ipynb", "label-a-table.ipynb", "read-a-folder.ipynb"]
)
def test_every_question_has_an_output_limit(name):
    lines = [cell.source.partition("\n")[0] for cell in read_notebook(name).cells if cell.cell_type == "code"]
    asking = [line for line in lines if line.startswith(("%%llm", "%llm fix"))]
    assert asking
    assert all("--max-tokens" in line for line in asking)


def test_the_quickstart_answers_on_binder(smol_gguf, home, tmp_path):
    place(smol_gguf, FALLBACK_MODEL)
    place(smol_gguf, DEFAULT_MODEL)
    (home / "config.toml").write_text((ROOT / "binder" / "config.toml").read_text())
    executed = run_notebook("quickstart.ipynb", tmp_path, then="assert summary and mood")
    assert executed.errors == []
    assert executed.text.count(f"embedded/{FALLBACK_MODEL}") == 4


def test_the_quickstart_answers_on_a_fresh_machine_and_saves_nothing(smol_gguf, home, tmp_path):
    place(smol_gguf, DEFAULT_MODEL)
    executed = run_notebook("quickstart.ipynb", tmp_path, then="assert summary and mood")
    assert executed.errors == []
    assert executed.text.count(f"embedded/{DEFAULT_MODEL}") == 4
    assert not (home / "config.toml").exists()


@pytest.mark.parametrize(("variable", "model"), [("", "saved"), ("openai/other", "other")])
def test_the_quickstart_leaves_a_saved_choice_alone(home, tmp_path, variable, model):
    with provider(home, "openai", model="saved") as server:
        server.default = Say('{"value": "mixed"}')
        load_config()  # Moves the key out of the file.
        saved = (home / "config.toml").read_text()
        executed = run_notebook("quickstart.ipynb", tmp_path, {"NBPROVIDER_EXAMPLE_MODEL": variable})
    assert executed.errors == []
    assert [seen.model for seen in server.requests] == [model] * 4
    assert (home / "config.toml").read_text() == saved


@pytest.mark.parametrize("sees", [True, False])
def test_the_tour(home, tmp_path, sees):
    with provider(home, "anthropic", supports_vision=sees) as server:
        server.queue(
            Say("Harbour fell in March."),
            Say("A few went to Market."),
            Say('{"shop": "Harbour", "month": "Mar"}'),
            Say(calls=[Call("read_diary", {"shop": "Harbour"})]),
            Say("A flood."),
            Say('The label is "Mar".\n```python\nexpected - sales.loc["Mar", "Harbour"]\n```'),
        )
        executed = run_notebook(
            "tour.ipynb", tmp_path, {"NBPROVIDER_EXAMPLE_MODEL": "anthropic/claude-opus-5-5"}
        )
    assert executed.errors == ["KeyError: 'March'"]
    table, chart, _, _, diary, fix = server.requests
    assert table.model == "claude-opus-5-5"
    assert "1900" in table.prompt
    assert [kind for kind, _ in chart.attachments] == ["image/png"] * sees
    assert ("-2350" in chart.prompt) != sees
    assert "The model says Harbour in Mar. The data says Harbour in Mar." in executed.text
    assert "flood" in diary.tool_results[0]
    assert "KeyError" in fix.prompt
    assert server.rejections == []


def test_a_table_goes_from_a_gold_set_to_a_hand_over(home, tmp_path):
    wavering = iter(["fee", "exchange", "exchange"])

    def label(seen):
        text = seen.prompt.partition("\n")[0]
        if text.startswith("Classify"):
            return Say('{"value": "fee"}')
        topic = "delivery" if "card" in text else "exchange" if "exchange" in text else "fee"
        return Say(json.dumps({"value": next(wavering) if "good time" in text else topic}))

    with provider(home, "lmstudio", model="small") as server:
        server.default = label
        executed = run_notebook("label-a-table.ipynb", tmp_path, {"NBPROVIDER_EXAMPLE_MODEL": "lmstudio"})
    assert executed.errors == []
    assert "The best two differ: prompt 2 alone is right on 20 rows" in executed.text
    assert "100% right on 15 held-out rows" in executed.text
    assert len(server.requests) == 2 * 30 + 3 * 15
    with (tmp_path / "model-labelled.csv").open(encoding="utf-8") as file:
        doubtful = [row["text"] for row in csv.DictReader(file) if row["needs_review"] == "True"]
    assert doubtful == ["Is it a good time to exchange?"]


def test_a_folder_of_mixed_files_becomes_typed_records(home, tmp_path):
    totals = {
        "Tulip Ltd": 120.5,
        "Café Müller": 86,
        "Harbour Taxis": 42,
        "Paper Mill": 310.25,
        "Acme Tools": 1200,
    }

    def read(seen):
        found = [name for name, total in totals.items() if name in seen.prompt and str(total) in seen.prompt]
        return Say(
            json.dumps({"supplier": found[0], "total": totals[found[0]]}) if len(found) == 1 else "Acme"
        )

    with provider(home, "lmstudio", model="small") as server:
        server.default = read
        executed = run_notebook(
            "read-a-folder.ipynb",
            tmp_path,
            {"NBPROVIDER_EXAMPLE_MODEL": "lmstudio", "TMPDIR": tmp_path},
            then=f"assert dict(invoices.values) == {totals} and invoices.total[inbox / 'export.csv'] == 86",
        )
    assert executed.errors == []
    assert "In 1 row: PDF sent as text" in executed.text
    assert all(name in server.requests[-1].prompt for name in totals)


def test_a_messy_table_is_explored(home):
    def step(code):
        return Say(calls=[Call("python", {"code": code})])

    cells = [cell.source for cell in read_notebook("explore-a-table.ipynb").cells if cell.cell_type == "code"]
    with provider(home, "anthropic") as server, Kernel({"NBPROVIDER_EXAMPLE_MODEL": "anthropic"}) as kernel:
        server.queue(
            step("prices = stocks.set_index(pd.to_datetime(stocks.pop('Date'))).dropna(how='all')"),
            Say("Some rows have no prices."),
            step("prices.AAPL.plot(logy=True)\nround(prices.AAPL.iloc[-1] / prices.AAPL.iloc[0])"),
            lambda seen: Say(json.dumps({"value": float(seen.tool_results[-1])})),
        )
        runs = [kernel.run(source, cell_id=f"cell-{n}", stdin=["y"]) for n, source in enumerate(cells)]
        assert kernel.run("stocks.Date").status == "ok"
    assert [run.error for run in runs] == [""] * 4
    said, actual = re.findall(r"says (\d+)x", runs[-1].text)
    assert said == actual and len(server.requests[-1].attachments) == 1
