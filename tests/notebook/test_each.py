import subprocess
import sys

import pytest

from tests.bulk.echo import PRICES, echo, echoing, prompts
from tests.fakes import Fail, Say
from tests.support.kernel import Kernel
from tests.support.providers import eventually

EACH = "%%llm --each items -o out --concurrency 1"


@pytest.fixture
def server(connect):
    return echoing(connect, prices=PRICES)


@pytest.fixture
def kernel(server, tmp_path):
    with Kernel(cwd=tmp_path) as kernel:
        kernel.run("%load_ext nbprovider\nitems = ['a', 'b', 'c']")
        yield kernel


def value(kernel, expression):
    run = kernel.run(f"print({expression})")
    return run.text.strip() or run.error


def test_stop_binds_the_finished_rows_and_the_next_run_buys_the_rest(kernel, server):
    kernel.run("out = 'earlier work'")
    server.queue(echo, Say("never ends", stall_after=1))
    kernel.start(f"{EACH}\n@row")
    live = kernel.wait_for("1 of 3 done · 0 failed · 0 reused")
    assert all(part in live.text for part in (" rows/", " left", "$0.0000"))
    kernel.interrupt()
    kernel.wait_for("they may finish")
    kernel.interrupt()
    stopped = kernel.finish()
    assert stopped.error.startswith("KeyboardInterrupt")
    assert all(part in stopped.text for part in ("2 not finished", "at most $", "`out_before`"))
    assert value(kernel, "out, out_before") == "['<a>', None, None] earlier work"

    assert "3 of 3 done · 0 failed · 1 reused" in kernel.run(f"{EACH}\n@row").text
    assert "3 reused · nothing sent" in kernel.run(f"{EACH}\n@row").text
    assert prompts(server) == ["a", "b", "b", "c"]

    server.default = Fail(401)
    assert "`out` is unchanged" in kernel.run(f"{EACH}\nOther: @row").text
    assert value(kernel, "out") == "['<a>', '<b>', '<c>']"

    server.default = echo
    kernel.run("%%llm\nA question.")
    assert server.requests[-1].turns == [("user", "A question.")]


def test_the_first_stop_lets_the_rows_in_flight_finish(kernel, server):
    server.default = Say("paid", stall_after=1)
    kernel.start("%%llm --each range(20) -o out --concurrency 16\n@row")
    eventually(lambda: len(server.requests) == 16)
    kernel.interrupt()
    kernel.wait_for("they may finish")
    server.release()
    assert "Stopped · 16 of 20 done" in kernel.finish().text
    assert (value(kernel, "out.count('paid')"), len(server.requests)) == ("16", 16)


def test_map_shows_its_progress_in_a_cell(kernel, server):
    server.queue(echo, Say("slow", stall_after=1))
    kernel.start("import nbprovider; out = nbprovider.map('@row', items, concurrency=1)")
    kernel.wait_for("1 of 3 done")
    server.release()
    assert "3 of 3 done · 0 failed · 0 reused · $" in kernel.finish().text


def test_a_dry_run_and_a_sample(kernel, server):
    planned = kernel.run(f"{EACH} --dry-run\nSay @row").text
    assert all(part in planned for part in ('"Say a"', "3 requests, about $0.0024"))
    assert not server.requests
    assert "NameError" in value(kernel, "out")

    for size, bound in ((1, "['<a>']"), (2, "['<a>', '<b>']")):
        sampled = kernel.run(f"{EACH} --sample {size}\n@row")
        assert all(
            part in sampled.text for part in ("<a>", f"The rest needs {3 - size} request", "measured on")
        )
        assert value(kernel, "out") == bound
    assert "<a>" not in sampled.html
    kernel.run(f"{EACH}\n@row")
    assert "`out` is unchanged" in kernel.run(f"{EACH} --sample 1\nOther: @row").text
    assert value(kernel, "len(out)") == "3"

    server.requests.clear()
    server.default = Say("ok", usage={"input": 1, "output": 1_000_000})
    kernel.run("items += list('defg')")
    kernel.run(f"{EACH} --sample 1\nDear: @row")
    assert "run `%llm budget 35`" in kernel.run(f"{EACH}\nDear: @row").error
    assert (value(kernel, "len(out)"), len(server.requests)) == ("3", 1)


def test_the_other_options_and_a_failed_row(kernel, server, tmp_path):
    (tmp_path / "guide.txt").write_text("the guide")
    kernel.run("tone = 'dry'  # an earlier cell")
    fenced = Say("Here:\n```python\nx = 1\n```")
    server.default = lambda seen: Fail(400, "Bad <b>row</b>.") if "Do b" in seen.prompt else fenced
    options = '-f code --cells 1 --attach guide.txt --let n=1+1 -s "Be @tone about @row"'
    run = kernel.run(f"{EACH} {options}\nDo @row @n times.")
    assert (run.status, run.payload) == ("ok", [])
    assert "Bad <b>row</b>." in run.text
    assert "<b>row" not in run.html
    assert value(kernel, "out") == "['x = 1', None, 'x = 1']"
    first = server.requests[0]
    assert first.system == "Be dry about a"
    assert all(
        part in first.prompt for part in ("an earlier cell", "the guide", "Do a 2 times.", "fenced block")
    )


def test_a_terminal_gets_text_and_an_unknown_price_is_not_zero(connect):
    echoing(connect)
    code = "%load_ext nbprovider\nget_ipython().run_cell('%%llm --each [1,2]\\nSay @row')"
    printed = subprocess.run(
        [sys.executable, "-m", "IPython", "-c", code], capture_output=True, text=True
    ).stdout
    assert "2 of 2 done · 0 failed · 0 reused · cost unknown" in printed
    assert "<Say 2>" in printed


def test_the_input_is_never_replaced(kernel, server):
    for rows in ("items", "items[:2]"):
        assert "would replace the input" in kernel.run(f"%%llm --each {rows} -o items\n@row").error
    assert (value(kernel, "items"), server.requests) == ("['a', 'b', 'c']", [])
    assert "`%%llm --cache off`" in kernel.run("%llm cache off").error
    assert "DataFrame" not in kernel.run("%llm usage").text

    kernel.run('%%llm --each "[x for x in items]" -o x\n@row')
    assert value(kernel, "x") == "['<a>', '<b>', '<c>']"


def test_models_are_scored_side_by_side_and_their_labels_stay_text(kernel, server):
    hostile = "<img src=x> $a$"
    server.default = lambda seen: Say(hostile if seen.model == "other" or "3" in seen.prompt else "even")
    kernel.run("import nbprovider; gold = [{'n': n, 'label': 'even'} for n in range(4)]")
    line = "%%llm --each gold --truth label --vs gateway/other --repeat 2 -o out"
    planned = kernel.run(f"{line} --dry-run\n@row").text
    assert all(part in planned for part in ("4 rows × 2 models × 2 passes", "16 requests", "gateway/other"))
    assert "even" not in planned
    assert "The rest needs 12 requests" in kernel.run(f"{line} --sample 1\n@row").text

    run = kernel.run(f"{line}\n@row")
    assert all(
        part in run.text for part in ("16 of 16 done", "75.0%", "McNemar", "Confusion matrix", hostile)
    )
    assert value(kernel, "list(out), len(nbprovider.details(out))") == "['gateway/small', 'gateway/other'] 8"
    shown = kernel.run("nbprovider.evaluate('@row', gold, truth='label')")
    for html in (run.html, shown.html):
        assert "&lt;img src=x&gt; <span>$</span>a" in html
        assert "<img" not in html
    assert len(server.requests) == 16
    assert "--truth needs --each" in kernel.run("%%llm --truth label\nHello").error


def test_a_stopped_evaluation_shows_no_score_and_goes_on_later(kernel, server):
    kernel.run("gold = [{'text': 'a', 'label': '<a>'}]")
    cell = "%%llm --each gold --truth label --repeat 3 -o out\n@text"
    server.queue(echo, Say("never ends", stall_after=1))
    kernel.start(cell)
    kernel.wait_for("pass 2 of 3")
    eventually(lambda: len(server.requests) == 2)
    kernel.interrupt()
    kernel.wait_for("they may finish")
    kernel.interrupt()
    stopped = kernel.finish().text
    assert "Stopped at pass 2 of 3 · 1 of 3 done" in stopped
    assert "Accuracy" not in stopped
    assert all(part in kernel.run(cell).text for part in ("1 reused", "100.0%", "agreed on every row"))


def test_a_cell_above_that_shows_the_truth_is_refused(kernel, server):
    kernel.run(
        "import pandas; gold = pandas.DataFrame({'text': ['Far too long. ' * 9], 'label': ['bug']}); gold"
    )
    assert "must not see" in kernel.run("%%llm --each gold --truth label --cells 1\n@text").error
    assert server.requests == []


def test_turning_replay_on_late_says_how_to_add_the_rows(kernel, server, tmp_path):
    kernel.run(f"{EACH}\n@row")
    assert "Run your bulk jobs again" in kernel.run(f"%llm replay {tmp_path / 'late'}").text
    kernel.run(f"{EACH}\n@row")
    kernel.run(f"%llm replay {tmp_path / 'late'} --offline")
    assert "3 reused" in kernel.run(f"{EACH}\n@row").text
    assert len(server.requests) == 3
