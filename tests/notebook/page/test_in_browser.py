"""What only the extension does, in real JupyterLab."""

import pytest

from tests.fakes import Say
from tests.support.lab import PANEL
from tests.support.page_edits import LOAD, conversation_above, numbering_lab

PLOT = """
import base64, io, IPython.display, PIL.Image
PIL.Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "png")
display(IPython.display.Image(file.getvalue()))
print("drawn")
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with numbering_lab(tmp_path_factory.mktemp("lab")) as started:
        yield started


def test_prompts_are_highlighted_as_prose(started):
    lab, _ = started
    with lab.open(["%%llm\nWhat's in it?", "for x in y: pass"]) as notebook:
        types = f"{PANEL}.content.widgets.map(cell => cell.model.mimeType).join() === "
        notebook.page.wait_for_function(types + "'text/x-markdown,text/x-ipython'")
        notebook.edit(0, "x = 1"), notebook.edit(1, "# a note\n%%llm\nIs it?")
        notebook.page.wait_for_function(types + "'text/x-ipython,text/x-markdown'")


def test_an_answer_cut_by_a_reload_is_marked_and_can_be_drawn_again(started):
    lab, server = started
    with lab.open([LOAD, "%%llm\nA", "%llm show", "%%llm\nB"]) as notebook:
        notebook.run(0)
        server.queue(Say(pieces=["A third", " and the rest."], stall_after=1))
        notebook.run(1, wait=False)
        notebook.wait_for(1, "A third")
        notebook.save()
        notebook.reload(wait=False)
        server.release()
        notebook.wait_until_idle()
        notebook.run(3)
        assert "Still writing" in notebook.text(1) and "the rest." not in notebook.text(1).split("Still")[0]
        assert "Unfinished on the page" in notebook.text(3) and server.requests[-1].turns == [("user", "B")]
        notebook.run(2), notebook.run(3)
        assert "A third and the rest." in notebook.text(2)
        assert server.requests[-1].turns[:2] == [("user", "A"), ("assistant", "A third and the rest.")]


def test_replay_added_late_then_a_new_cell_buys_each_answer_once(started):
    lab, server = started
    with lab.open([LOAD, "%%llm\nA", "%%llm\nB", "%%llm\nC"]) as notebook:
        notebook.run_all()
        bought = len(server.requests)
        notebook.edit(0, f"{LOAD}\n%llm replay answers")
        notebook.restart(), notebook.run_all()
        assert len(server.requests) == bought
        notebook.insert(2, "%%llm\nN")
        notebook.run_all(), notebook.restart(), notebook.run_all()
        assert len(server.requests) == bought + 3
        assert server.requests[-1].turns == conversation_above(notebook.cells(), 4)


def test_above_is_the_same_in_run_all_as_in_a_single_run(started):
    lab, server = started
    with lab.open(
        [LOAD, "Some *notes*", PLOT, "print('x' * 300_000)\n6 * 7", "%%llm --above\nWhy?"]
    ) as notebook:
        notebook.act(1, "change-cell-to-markdown")
        notebook.run_all(), notebook.run(4)
        in_run_all, alone = server.requests[-2:]
        assert "<markdown>\nSome *notes*" in alone.prompt and "1 image attached" in notebook.text(4)
        assert in_run_all.body == alone.body


def test_a_page_too_large_to_send_is_said_and_the_cell_still_runs(started):
    lab, server = started
    with lab.open([LOAD, "%%llm\nA", "pass", "%%llm\nB"]) as notebook:
        notebook.run(0), notebook.run(1)
        data = "{'text/plain': 'é'.repeat(6e6), 'text/html': 'large'}"
        output = f"{{output_type: 'display_data', metadata: {{nbprovider: 1}}, data: {data}}}"
        notebook.page.evaluate(f"{PANEL}.content.widgets[2].model.outputs.add({output})")
        notebook.run(3)
        assert "too large" in notebook.text(3) and len(server.requests[-1].turns) == 3
