import io
import sys

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from nbclient import NotebookClient
from PIL import Image
from traitlets.config import Config

from nbprovider import redaction
from nbprovider.errors import InputError
from nbprovider.notebook import cells
from nbprovider.notebook.cells import CellLog
from nbprovider.notebook.recent_cells import recent_cells
from nbprovider.notebook.versions import record_prints


@pytest.fixture
def shell():
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
    shell.history_manager.reset(new_session=False)
    shell.register_magic_function(lambda line, cell=None: print("answer"), "line_cell", "llm")
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.fixture
def log(shell):
    log = CellLog(shell)
    log.install()
    return log


def run(shell, *sources, cell_id=None):
    for source in sources:
        shell.run_cell(source, store_history=True, cell_id=cell_id)


def test_the_last_cells_come_with_their_outputs(shell, log):
    run(shell, "first = 1", "print('a' * 3)\n6 * 7", "%%llm\nWhy?", "# note\n%llm status", "", "1 / 0")
    assert recent_cells(log, 2).text.split("\n", 1)[1] == (
        "<cell>\nprint('a' * 3)\n6 * 7\n</cell>\n<output>\naaa\n42\n</output>\n"
        "<cell>\n1 / 0\n</cell>\n<output>\nZeroDivisionError: division by zero\n</output>"
    )
    assert recent_cells(log, 50).note == "3 cells with outputs"


def test_a_rerun_cell_appears_once(shell, log):
    run(shell, "old = 1", "new = 2", cell_id="a")
    run(shell, "b = 1", "c = 1", "b = 1")
    assert [cell.source for cell in log.cells] == ["new = 2", "c = 1", "b = 1"]


def test_a_cell_within_a_cell_is_not_listed(shell, log):
    run(shell, "%%capture\nx = 1")
    assert [cell.source for cell in log.cells] == ["%%capture\nx = 1"]


def test_cells_from_before_loading_are_known(shell):
    run(shell, "6 * 7", "%%llm\nWhy?")
    log = CellLog(shell)
    log.install()
    assert recent_cells(log, 5).text.endswith("<cell>\n6 * 7\n</cell>\n<output>\n42\n</output>")


def test_long_output_is_masked_then_cut(shell, log, monkeypatch):
    shell.user_ns["key"] = key = "sk-canary-0123456789"
    run(shell, "'.' * 3_990 + key + '.' * 9_000")
    monkeypatch.setattr(redaction, "_secrets", (key,))
    assert recent_cells(log, 1).note.endswith("a key in it was sent as [masked]")
    described = recent_cells(log, 1)
    assert "sk-" not in described.text
    assert len(described.text) < 6_300
    assert "1 cell cut" in described.note


@pytest.mark.parametrize(("n", "message"), [(0, "from 1 to"), (10**9, "from 1 to"), (1, "No code cell")])
def test_nothing_to_send_is_an_error(log, n, message):
    with pytest.raises(InputError, match=message):
        recent_cells(log, n)


def test_memory_is_bounded(shell, log, monkeypatch):
    monkeypatch.setattr(cells, "KEPT_CELLS", 5)
    run(shell, *(f"x = {number}" for number in range(9)))
    assert len(log.cells) == 5
    cell = cells.LoggedCell("")
    for key in range(9):
        cell.show(key, {"image/png": "x" * 10_000_000})
    assert (list(cell.displays), cell.lost_displays) == ([6, 7, 8], 6)


def test_uninstall_leaves_no_hook(shell):
    before = {name: list(callbacks) for name, callbacks in shell.events.callbacks.items()}
    log = CellLog(shell)
    log.install()
    log.uninstall()
    assert shell.events.callbacks == before


def test_classes_and_functions_from_cells_give_their_source(shell):
    from nbprovider.context.values import describe

    source = "@dataclass\nclass Point:\n    x: int"
    run(shell, "from dataclasses import dataclass", "class Point:\n    def old(self): ...", "Old = Point")
    run(shell, source, "def f():\n    return 1")
    assert source in describe(shell.user_ns["Point"], "Point").text
    assert "def old" in describe(shell.user_ns["Old"], "Old").text
    assert "return 1" in describe(shell.user_ns["f"], "f").text


def test_in_a_kernel_displays_are_kept_and_still_shown(tmp_path):
    sources = [
        "class Early:\n    size = 1",
        "Early().missing",
        "from nbprovider.notebook.cells import CellLog\nlog = CellLog(get_ipython())\nlog.install()",
        "import matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1))\nplt.plot([1, 2]);",
        "from IPython.display import clear_output\nprint('printed'.upper())\n"
        "display('gone'.upper())\nclear_output()\n"
        "display('stale'.upper(), display_id=True).update('fresh'.upper())",
        "import asyncio\nawait asyncio.sleep(0)\n6 * 7",
        "from nbprovider.context.values import describe\n"
        "from nbprovider.notebook.failure import last_failure\n"
        "from nbprovider.notebook.recent_cells import recent_cells\n"
        "recent = recent_cells(log, 3)\n"
        f"open({str(tmp_path / 'plot')!r}, 'wb').write(recent.attachments[0].data)\n"
        "print(recent.text, last_failure(log).text, describe(Early, 'Early').text)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    NotebookClient(notebook, allow_errors=True).execute()
    report = "".join(output["text"] for output in notebook.cells[-1].outputs)
    for expected in ("[attached image: output 1]", "FRESH", "42", "Cell, line 1", "size = 1"):
        assert expected in report
    assert "PRINTED" in report
    assert "GONE" not in report
    assert "STALE" not in report
    assert Image.open(io.BytesIO((tmp_path / "plot").read_bytes())).format == "PNG"
    assert "image/png" in notebook.cells[3].outputs[-1]["data"]


def test_a_wrapper_that_a_cell_puts_on_stdout_stays(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.StringIO())
    stop = record_prints(printed := [])
    write = stream.write
    stream.write = lambda text: write(text.upper())
    print("during", end=" ")
    stop()
    print("after", end="")
    assert (stream.getvalue(), "".join(printed)) == ("DURING AFTER", "DURING ")
