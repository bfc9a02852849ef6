"""How each host tells the page."""

import time

import pytest


@pytest.mark.parametrize("host", ["jupyter", "vscode", "colab"])
def test_a_copy_of_the_page_gives_the_order_and_survives_a_restart(host, open_page, server, sent):
    page = open_page(["%%llm -s Terse\nA", "B", "C"], host=host)
    page.run(1, 2, 3)
    page.insert(2, "%%llm\nN")
    page.save()
    page.run(2)
    assert sent() == ["A", "N"]
    page.restart()
    footer = page.run(4).text
    assert (sent(), server.requests[-1].system) == (["A", "N", "B", "C"], "Terse")
    assert ("as last saved" in footer) == (host != "colab")


@pytest.mark.parametrize("host", ["jupyter", "vscode", "colab", "ids", "classic"])
def test_run_all_ends_right_with_nothing_saved(host, open_page, sent):
    page = open_page("ABC", host=host)
    page.run(3, 1)
    page.insert(2, "%%llm\nN")
    for _ in range(2):
        page.run_all()
        assert ["".join(sent(n)) for n in range(-4, 0)] == ["A", "AN", "ANB", "ANBC"]
    page.add("%%llm\nD")
    assert "".join(sent()) == "ANBCD"


def test_cells_that_ran_since_the_save_count_and_a_new_one_is_the_last(open_page, sent):
    page = open_page("AB", host="jupyter")
    page.run(1, 2)
    page.save()
    page.cells[1]["source"] = "%%llm\nA again"
    page.run(1)
    assert "not saved yet" in page.add("%%llm\nC").html
    assert sent() == ["A again", "B", "C"]
    assert "deleted or cut" in page.run(2, deleted=[page.cells.pop(1)["id"]]).html
    assert sent() == ["B", "C"]


def test_vs_code_tells_cells_with_the_same_source_apart(open_page, sent):
    page = open_page("AGGG", host="vscode")
    page.run_all()
    page.restart()
    page.run(3)
    assert "".join(sent()) == "AGG"


def test_a_renamed_notebook_is_followed_and_its_successor_is_not(open_page, sent, tmp_path):
    page = open_page("AB", host="jupyter")
    page.run(1, 2)
    old, page.path = page.path, page.path.rename(tmp_path / "renamed.ipynb")
    old.write_text('{"cells": []}')
    page.cells.insert(1, page.cells.pop())
    page.save()
    page.run(2)
    assert sent() == ["B", "A"]


@pytest.mark.parametrize("content", ["{", "[" * 100_000, "\xff"], ids=["cut", "deep", "bytes"])
def test_an_unreadable_file_is_said_and_costs_no_answer(open_page, sent, content):
    page = open_page("AB", host="jupyter")
    page.run(1)
    page.path.write_text(content, "latin-1")
    assert "could not be read" in page.run(2).html
    assert sent() == ["A", "B"]


def test_a_batch_run_ignores_the_notebook_that_started_it(open_page, sent):
    page = open_page("AB", host="jupyter")
    page.run(1, 2)
    page.restart()
    page.kernel.run("%%llm\nB")
    assert sent() == ["B"]


def test_a_silent_colab_is_said_and_not_asked_in_every_cell(open_page, sent):
    page = open_page("AB", host="colab")
    page.kernel.run("asked = []; channel.blocking_request = lambda *_, **__: asked.append(1)")
    assert "Colab did not tell" in page.run(1, 2).html
    assert (sent(), page.kernel.run("len(asked)").text) == (["A", "B"], "1")


def test_an_extension_of_another_version_is_said_and_the_file_serves(open_page, sent):
    page = open_page("AB")
    page.version = 2
    assert "another release" in page.run(1, 2).html
    assert sent() == ["A", "B"]


def test_a_cells_own_metadata_cannot_pose_as_the_page(open_page, sent):
    page = open_page("A")
    page.run(1)
    forged = {"version": 1, "client": "a guess", "above": [page.cells[1] | {"source": "%%llm\nunseen"}]}
    page.kernel.run("%%llm\nB", "other", metadata={"nbprovider": forged, "colab": 1})
    assert sent() == ["A", "B"]


def test_a_pause_after_the_first_cell_is_not_run_all(open_page, sent):
    page = open_page("AB", host="ids")
    page.run(1, 2, 0)
    time.sleep(1.2)
    assert "in the order of running" in page.run(2).text
    assert sent() == ["A", "B"]


def test_a_name_from_the_servers_root_is_found(open_page, sent):
    page = open_page("AB", host="jupyter", env={"JPY_SESSION_NAME": "project/notebook.ipynb"})
    page.run(1)
    page.restart()
    page.run(2)
    assert sent() == ["A", "B"]


def test_deleting_the_cell_that_ran_last_removes_its_turn(open_page, sent):
    page = open_page("ABC", host="ids")
    page.run(1, 2)
    page.run(2, deleted=[page.cells.pop(2)["id"]])
    assert sent() == ["A", "C"]
