from nbprovider.events import Done, TextDelta
from nbprovider.notebook.render.columns import columns_view
from nbprovider.notebook.render.report import report_html, show_report
from nbprovider.report import Chip, Code, ReportTable, report_text
from tests.notebook.render.scenes import ANSWER, Screen, comparison, reply


def test_each_column_ends_with_its_own_footer_or_error(capsys):
    screen = Screen()
    comparison(screen)
    comparison(object())
    for text in ("".join(screen.texts), capsys.readouterr().out):
        large, small, failed = text.split("== ")[1:]
        assert ANSWER in large
        assert "$0.00042" in large
        assert "cost unknown" in small
        assert "RateLimited: other (429)" in failed
        assert "acme/large enters the chat" in failed


def test_stop_keeps_finished_and_partial_columns():
    screen = Screen()
    view = columns_view(screen, ["a/x", "b/y"])
    view.show([(1, TextDelta("Half"))])
    assert "Half" in screen.html
    view.show([(0, Done(reply("Whole")))])
    view.abort("stopped")
    assert screen.texts[0].startswith("== a/x ==\nWhole\nacme/large")
    assert screen.texts[0].endswith("== b/y ==\nHalf\nStopped.")
    assert "Waiting" not in screen.html


def test_a_report_lines_up_in_a_terminal(capsys):
    table = ReportTable(["Name", "State"], [["数据", Chip("ready", "good")], ["a\x1b\nlong", ""]], "Models")
    show_report(object(), "Run `this`.", table, Code("x = 1\n"))
    expected = "Run `this`.\n\nModels\nName    State\n------  -----\n数据    ready\na long\n\nx = 1\n"
    assert capsys.readouterr().out == expected


def test_a_report_is_escaped_and_hidden_from_mathjax():
    assert "<code>&lt;b&gt;</code> costs <span>$</span>1" in report_html("`<b>` costs $1")


def test_a_table_with_blank_names_has_no_heading():
    table = ReportTable(["", ""], [["key", "value"]])
    assert report_text(table) == "key  value"
    assert "<th" not in report_html(table)
