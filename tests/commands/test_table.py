"""What one declaration gives. tests/notebook/test_line_magic.py holds the real commands to it."""

import pytest

from nbprovider.commands import table
from nbprovider.commands.table import Cursor, command
from nbprovider.commands.terminal import main
from nbprovider.errors import InputError


@pytest.fixture
def tally(monkeypatch):
    monkeypatch.setitem(table.COMMANDS, "tally up", None)

    @command(
        "tally up WHAT [turns|calls] [--since AGE] [--by model|day] [--all]", complete=lambda _: ["mine"]
    )
    def tally(what, kind="turns", since="30d", by=None, all=False):
        """Count things."""
        return [f"{what} {kind} {since} {by} {all}"]

    return table.COMMANDS["tally up"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("x", "x turns 30d None False"),
        ("--since 7d x --all calls --by=day", "x calls 7d day True"),
        ("-5", "-5 turns 30d None False"),
        ("--help", "Count things."),
    ],
)
def test_a_declared_command_runs_in_the_terminal(tally, capsys, line, said):
    assert main(["tally", "up", *line.split()]) == 0
    assert said in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("", "needs WHAT"),
        ("x calls hunter2", "cannot take that"),
        ("x hunter2", "takes `turns` or `calls`"),
        ("x --key=hunter2", "has no option `--key`"),
        ("x —all", "has no option `—all`"),
        ("x --all=hunter2", "takes no value for `--all`"),
        ("x --since", "needs a value for `--since`"),
        ("x --since --all", "needs a value for `--since`"),
        ("x --since 1d --since 2d", "takes `--since` once"),
        ("x --by hunter2", "takes `model` or `day` for `--by`"),
    ],
)
def test_a_refusal_names_the_option_and_repeats_no_value(tally, line, fault):
    with pytest.raises(InputError, match=fault) as refusal:
        tally.parse(line.split())
    assert tally.usage in refusal.value.remedy
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("before", "offers"),
    [
        ("", ["mine"]),
        ("--since 7d x", ["turns", "calls"]),
        ("x --by", ["model", "day"]),
        ("x calls --all", ["--since", "--by"]),
    ],
)
def test_tab_follows_the_usage_line(tally, before, offers):
    assert tally.offers(before.split(), Cursor("", None)) == offers
