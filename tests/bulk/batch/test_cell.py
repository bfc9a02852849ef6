"""`--batch` in a real kernel."""

from tests.support.kernel import Kernel

SETUP = '%load_ext nbprovider\nrows = ["a", "b", "c"]'
CELL = "%%llm --each rows -o answers --batch\n@row"


def test_stop_and_a_restart_leave_the_batch_for_the_same_cell(openai):
    openai.batches.polls_needed = None
    with Kernel() as kernel:
        kernel.run(SETUP)
        kernel.start(CELL)
        kernel.wait_for("Waiting for batch_")
        kernel.interrupt()
        assert "3 requests left running" in kernel.finish().text
        assert "0 of 3" in kernel.run("%llm batches").text
    openai.batches.finish(openai.batches.all[0])
    with Kernel() as kernel:
        kernel.run(SETUP)
        assert "3 of 3 done" in kernel.run(CELL).text
        assert "['<a>', '<b>', '<c>']" in kernel.run("answers").text
    assert (len(openai.batches.all), openai.requests) == (1, [])
