"""Values that go once and summaries, as the page changes."""

import itertools

import pytest

from tests.engine.test_compaction import bought, is_summary, text_of
from tests.fakes import Fail, Say

DEFINE = "doc = 'The cellar is dry. ' * 200"
DOC = "The cellar is dry. " * 200


@pytest.fixture
def server(connect):
    server, numbers = connect(context_window=4000), itertools.count(1)
    server.default = lambda seen: Say(f"SUMMARY {next(numbers)}" if is_summary(seen) else "Fine.")
    return server


def test_a_value_goes_with_whichever_turn_now_names_it_first(open_page, server, sent):
    page = open_page([DEFINE, *(f"%%llm\n{name} @doc" for name in "ABCD")])
    page.run_all()
    assert [DOC in prompt for prompt in sent()] == [True, False, False, False]
    page.restart()
    del page.cells[2]
    page.cells[2:4] = page.cells[3], page.cells[2]
    page.run(1, 4)
    assert sent()[0] == f"C {DOC}" and text_of(server.requests[-1]).count(DOC) == 1
    listed = page.add("%llm history").text
    assert "C @doc" in listed and "cellar" not in listed


@pytest.mark.parametrize("host", ["extension", "jupyter", "vscode", "colab", "ids", "classic"])
def test_cells_below_compact_see_the_summary(open_page, server, sent, host):
    page = open_page(["A", "B", "%llm compact", "C", "D"], host=host)
    shown = page.run(1, 2, 3).text
    assert "SUMMARY 1" in shown and "in place of 2 turns" in shown
    footer = page.run(4, 5).text
    assert "SUMMARY 1" in sent()[0] and sent()[1:] == ["C", "D"]
    assert "the first 2 turns went as a summary" in footer and len(bought(server)) == 1


def test_the_summary_follows_the_page_and_outlasts_a_restart(open_page, server, sent):
    page = open_page(["A", "B", "%llm compact", "C", "%%llm -c side\nS", "%%llm -c side\nT"])
    page.run_all()
    assert sent() == ["S", "T"]
    page.restart()
    assert "replayed at no cost" in page.run(3).text
    page.run(4)
    assert "SUMMARY 1" in sent()[0] and len(bought(server)) == 1
    page.run(2)
    assert sent() == ["A", "B"]

    page.cells[1]["source"] = "%%llm\nEdited"
    assert "Summarising the first 2 turns" in page.run(4).html
    assert "Edited" in bought(server)[1].prompt and "SUMMARY 2" in sent()[0]
    del page.cells[1]
    page.run(3)
    assert "Edited" not in bought(server)[2].prompt and "SUMMARY 3" in sent()[0]
    page.cells[2]["outputs"] = []
    page.run(3)
    assert sent() == ["B", "C"]


def test_a_compact_that_failed_changes_nothing(open_page, server, sent):
    page = open_page(["%llm compact", "A", "%llm compact", "B"])
    assert "no turns above" in page.run(1).error
    page.run(2)
    server.queue(Fail(400))
    server.default = Fail(400)
    assert page.run(3).status == "error"
    server.default = Say("Fine.")
    page.run(4)
    assert sent() == ["A", "B"]


def test_compact_asks_the_chats_own_model(open_page, server, connect):
    private = connect(name="private")
    open_page(["%%llm private\nA", "%llm compact"]).run_all()
    assert server.requests == [] and len(bought(private)) == 1


def test_a_reader_with_no_settings_replays_a_compacted_notebook(open_page, server, tmp_path):
    author = open_page(["%llm replay answers", "A", "%llm compact", "B"])
    author.run_all()
    author.cells[1]["source"] += " --offline"
    reader = open_page(name="reader", cells=author.cells, env={"NBPROVIDER_HOME": tmp_path / "empty"})
    assert "SUMMARY 1" in reader.run(1, 2, 3).text and "replayed" in reader.run(4).text
    assert len(server.requests) == 3


def test_a_full_window_is_shown_previewed_and_summarised(open_page, server):
    page = open_page([f"%%llm\n{name} {'red sky ' * 350}" for name in "ABCDE"])
    assert "of the window" not in page.run(1, 2).text
    assert "53% of the window" in page.run(3).text
    page.run(4)
    preview = page.add(f"%%llm --dry-run\n{'red sky ' * 350}").text
    assert "would go before it" in preview and bought(server) == []
    shown = page.run(5).html
    assert "Summarising the first 3 turns" in shown and "SUMMARY" not in shown
    assert page.add("%%llm gateway --vs gateway/large\nF").status == "ok"


@pytest.mark.parametrize("host", ["extension", "jupyter", "colab"])
def test_a_colleague_goes_on_from_the_summary_on_the_page(open_page, server, sent, host):
    author = open_page([DEFINE, "%%llm\nRead @doc", "B", "%llm compact", "C"])
    author.run_all()
    author.kernel.run("%llm storage clear turns")
    reader = open_page(name="reader", cells=author.cells, host=host)
    reader.save()
    assert "went as a summary" in reader.run(0, 5).text
    assert server.requests[-1].turns == server.requests[-2].turns and len(bought(server)) == 1

    reader.cells[3]["source"] = "%%llm\nEdited"
    reader.save()
    reader.run(5)
    assert "SUMMARY 2" in sent()[0]


def test_above_does_not_send_a_summary_or_a_redrawn_answer_again(open_page, server):
    page = open_page(["A", "%llm compact", "B", "%llm show", "%%llm --above\nC"])
    page.run(1, 2, 3, 4, 5)
    assert "<output>" not in server.requests[-1].prompt and "%llm compact" in server.requests[-1].prompt
