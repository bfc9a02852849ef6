import sys

import pytest

from nbprovider import redaction
from nbprovider.errors import InputError
from nbprovider.notebook.cells import CellLog
from nbprovider.notebook.failure import last_failure
from tests.notebook.test_cells import log, run, shell  # noqa: F401

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def no_earlier_error(monkeypatch):
    monkeypatch.setattr(sys, "last_value", None, raising=False)


def refuse(line, cell=None):
    raise InputError("No model.")


def test_the_cell_its_traceback_and_shapes_but_no_contents(shell, log):
    run(
        shell,
        "import pandas as pd, polars as pl\nsecret = 'hunter2'\nunrelated = 1\nlookup = {secret: [secret]}",
        "df = pd.DataFrame({'city': [secret], 'sales': [1.5]})",
        "levels = pl.Series('level', [secret], pl.Enum([secret]))",
        "def total(frame):\n    return frame['Sales'].sum()",
        "options = {'a': secret, 'b': lookup, 'c': levels}\ntotal(df)",
        "later = 1",
    )
    text = last_failure(log).text
    for expected in (
        "<failed_cell>\noptions = {'a': secret, 'b': lookup, 'c': levels}\ntotal(df)\n</failed_cell>",
        "Cell, line 2, in total\n    return frame['Sales'].sum()",
        "KeyError: 'Sales'\n</traceback>",
        "frame (in total): pandas DataFrame, 1 row × 2 columns (city: ",
        "sales: float64",
        "secret: str of length 7",
        "lookup: dict of 1 item (str to list)",
        "(level: Enum)",
    ):
        assert expected in text
    for unwanted in ("hunter2", "unrelated", "site-packages", "interactiveshell"):
        assert unwanted not in text


@pytest.mark.parametrize("loaded_first", [True, False])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("items[3]", "Cell, line 1\n    items[3]\nIndexError"),
        ("print(items))", "SyntaxError"),
        ("if items:\nprint(1)", "IndentationError"),
    ],
)
def test_errors_before_and_after_loading(shell, source, expected, loaded_first):
    log = CellLog(shell)
    if loaded_first:
        log.install()
    run(shell, "items = [1]", source, "x = 1")
    if not loaded_first:
        log.install()
    text = last_failure(log).text
    assert f"<failed_cell>\n{source}\n" in text
    assert expected in text
    assert "items: list of 1 item (int)" in text
    assert "<ipython-input" not in text


def test_our_own_failures_and_stop_are_passed_over(shell, log):
    shell.register_magic_function(refuse, "line_cell", "llm")
    run(shell, "1 / 0", "%%llm\nWhy?", "%llm fix", "x = 1\n%llm use nothing", "raise KeyboardInterrupt")
    assert "ZeroDivisionError" in last_failure(log).text


def test_nothing_to_fix(shell, log):
    with pytest.raises(InputError, match="no failed cell"):
        last_failure(log)
    run(shell, "1 / 0", "1 / 1", cell_id="a")
    with pytest.raises(InputError, match="no failed cell"):
        last_failure(log)


def test_a_long_traceback_is_trimmed(shell, log):
    run(
        shell,
        "def a(n): return b(n)\ndef b(n): return a(n - 1) if n else 1 / 0",
    )
    run(shell, "a(12)")
    text = last_failure(log).text
    assert "[more calls]" in text
    assert len(text) < 2_000


def test_causes_and_groups_are_followed(shell, log):
    run(
        shell,
        "try:\n    1 / 0\nexcept Exception as e:\n    raise ExceptionGroup('all', [KeyError(6 * 7)]) from e",
    )
    text = last_failure(log).text
    assert "ZeroDivisionError" in text
    assert "KeyError: 42" in text


def test_keys_are_masked(shell, log, monkeypatch):
    run(shell, "raise ValueError('.' * 1_315 + 'sk-canary-0123456789' + '.' * 5_000)")
    monkeypatch.setattr(redaction, "_secrets", ("sk-canary-0123456789",))
    assert "sk-" not in last_failure(log).text
