"""What the user is told when a reference is unlikely to be what they meant."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

from nbprovider.context.files import attach
from nbprovider.context.template import Template
from nbprovider.context.values import describe
from nbprovider.errors import InputError
from nbprovider.notebook.cell_options import parse_cell_options
from nbprovider.notebook.namespace import unused_lets


def test_an_unknown_name_goes_as_typed_with_a_note():
    prompt = Template("@dff for @someone").fill({"df": 1})
    assert prompt.text.text == "@dff for @someone"
    assert prompt.notes == (
        "@dff is no variable, so it went as typed. Did you mean @df?",
        "Sent as typed, since no variable has the name: @someone.",
    )


def test_a_let_that_nothing_uses_gets_a_note():
    (unused,) = unused_lets(parse_cell_options("--let a=1 --let b=2 --let c=3 -s @c"), "@a")
    assert (unused.text, "--let b" in unused.note) == ("", True)


def test_a_groupby_says_that_it_gave_no_data():
    assert "no data" in describe(pd.DataFrame({"a": [1]}).groupby("a"), "groups").note


def test_lines_and_bars_go_as_their_figure():
    axes = Figure().subplots()
    for drawn in (axes.plot([[1, 2], [3, 4]]), axes.bar([1], [2])):
        assert len(describe(drawn, "drawn").attachments) == 1


@pytest.mark.parametrize(
    ("name", "data", "cause"), [("a.png", b"", "0 bytes"), ("i.tiff", b"II*\0", "cannot be read as an image")]
)
def test_an_image_that_cannot_be_sent(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        attach(tmp_path / name)
