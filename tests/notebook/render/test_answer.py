import signal
import sys
import time
from dataclasses import replace

import pytest

from nbprovider.events import Progress, ReasoningDelta, TextDelta, ToolCallStarted, Waiting
from nbprovider.messages import Message, Reasoning
from nbprovider.notebook.render import answer
from nbprovider.notebook.render.answer import answer_view
from nbprovider.notebook.render.footer import footer_text
from nbprovider.redaction import remember
from tests.notebook.render.scenes import ANSWER, Page, Screen, everything, reply, stream, use_tool
from tests.support.kernel import Kernel
from tests.support.needs import ROOT


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when the test says so."""
    now = [time.monotonic()]

    def advance(seconds):
        now[0] += seconds

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return advance


def paced(clock, text, kind=TextDelta, format="markdown"):
    """Five characters every 2 ms."""
    screen = Screen()
    view = answer_view(screen, format)
    for start in range(0, len(text), 50):
        view.show([kind(text[start : start + 50])])
        clock(0.02)
    view.finish(reply())
    return screen


def test_the_first_word_is_sent_at_once_and_replaces_the_indicator(clock):
    screen = Screen()
    view = answer_view(screen)
    assert not screen.sent
    view.show([])
    assert "Waiting" in screen.html
    view.show([TextDelta("Hello")])
    assert screen.html.startswith("<p>Hello</p>\n") and "Waiting" not in screen.html
    assert "Still writing" in screen.html


def test_a_burst_is_batched_and_flushed_by_silence(clock):
    screen = Screen()
    view = answer_view(screen)
    for _ in range(200):
        view.show([TextDelta("ab ")])
    assert len(screen.sent) == 1
    clock(0.06)
    view.show([])
    assert screen.texts == ["ab " * 200]


def test_100_000_tokens_fit_the_outputs_that_jupyterlab_draws(clock):
    text = ("Sales fell in March and rose again. " * 8 + "\n\n") * 1730
    screen = paced(clock, text)
    assert "".join(screen.texts[:-1]) == text
    assert len(screen.outputs) < 40
    assert screen.bytes_sent < 150 * 100_000


@pytest.mark.parametrize(
    ("opening", "unit", "tag"),
    [
        ("", "Sales fell in March and rose again. ", None),
        ("", "- sales fell in March and rose again\n", "li"),
        ("| a | b |\n| - | - |\n", "| sales fell in March | and rose again |\n", "td"),
        ("```\n", "# sales fell in March and rose again\n", None),
        ("", "> sales fell in March and rose again\n", None),
    ],
)
def test_one_huge_block_streams_in_linear_bytes(clock, opening, unit, tag):
    text = opening + unit * 800
    screen = paced(clock, text)
    assert "".join(screen.texts[:-1]) == text
    assert 2 < len(screen.outputs) < 10
    assert screen.bytes_sent < 30 * len(text)
    page = Page(screen.html)
    assert page.text.count("rose again") == 800
    tags = [name for name, _ in page.elements]
    assert "h1" not in tags
    assert not tag or tags.count(tag) == (1600 if tag == "td" else 800)


def test_long_reasoning_is_sent_whole_only_once(clock):
    screen = paced(clock, "Compare each month.\n\n" * 2000, ReasoningDelta)
    assert screen.html.count("Compare each month.") == 2000
    assert screen.bytes_sent < 6 * 42_000
    assert screen.texts[:-1] == [""]


def test_waiting_counts_down_and_progress_goes_when_done(clock):
    screen = Screen()
    view = answer_view(screen)
    view.show([Progress("Downloading", 90_000_000, 270_000_000)])
    assert "90.0 of 270.0 MB" in screen.html
    clock(1)
    view.show([Waiting("a/b", "busy", 5)])
    clock(2.5)
    view.show([])
    assert Page(screen.html).text == "a/b · busy · trying again in 3 s"


def test_a_failure_before_any_text_leaves_nothing_to_read():
    screen = Screen()
    view = answer_view(screen)
    view.show([])
    view.abort("failed")
    assert Page(screen.html).text == ""


def test_a_call_that_was_cut_off_is_marked():
    screen = Screen()
    view = answer_view(screen)
    view.show([ToolCallStarted("1", "write")])
    view.abort("failed")
    assert "write · not run" in Page(screen.html).text


def test_a_known_key_in_a_tool_result_is_masked():
    remember("sk-rendering-canary")
    screen = Screen()
    use_tool(answer_view(screen), "1", text="key=sk-rendering-canary")
    assert "key=[masked]" in screen.html
    assert "canary" not in str(screen.sent)


def test_surrogates_are_joined_or_replaced():
    screen = Screen()
    stream(screen, "abcd\ud83d\ude00 \ud83d")
    assert screen.texts[0] == "abcd😀 \ufffd"


def test_stop_at_any_line_of_show_keeps_each_word_once(clock):
    first, second = "Early words.\n\n" * 5, "Later words " * 120 + "\n\nLast\n"
    package = answer.__file__.removesuffix("answer.py")

    def stopped_at(target):
        lines = 0

        def trace(frame, event, _):
            nonlocal lines
            if not frame.f_code.co_filename.startswith(package):
                return None
            lines += event == "line"
            if event == "line" and lines == target:
                signal.raise_signal(signal.SIGINT)
            return trace

        screen = Screen()
        view = answer_view(screen)
        view.show([TextDelta(first)])
        clock(1)
        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            view.show([TextDelta(second)])
        except KeyboardInterrupt:
            view.abort("stopped")
            return screen
        finally:
            sys.settrace(previous)
        return None

    target = 1
    while screen := stopped_at(target):
        assert "".join(screen.texts) in (first + "Stopped.", first + second + "Stopped.")
        target += 1
    assert target > 100


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "acme/large · 1,200 tokens in (75% cached), 340 out · $0.00042"),
        (
            {},
            "first token 420 ms · 85 tokens/s",
        ),
        ({"cost": None, "usage": None}, "tokens not reported · cost unknown"),
        ({"cost": 0.0}, "free"),
        ({"cost": 1234.5}, "$1,234.50"),
        ({"cost": 0.000000031}, "$0.000000031"),
        ({"replayed": True}, "340 out · replayed at no cost"),
        ({"stop": "length"}, "cut short"),
        ({"stop": "refusal"}, "refused"),
        ({"tier": "default", "notes": ("repaired",)}, "default tier · repaired · 2 earlier turns"),
    ],
)
def test_footer(fields, expected):
    assert expected in footer_text(reply(**fields), ["2 earlier turns"])


def test_a_terminal_gets_plain_text_with_no_control_characters(capsys):
    stream(object(), "a\x1b[2J\x9bb\rc\ud83d")
    assert capsys.readouterr().out.startswith("a[2Jbc\ufffd\n[acme/large · ")
    everything(object())
    shown = capsys.readouterr().out
    assert ANSWER in shown
    assert "[plot failed: No such column]" in shown


def test_25_tool_rounds_in_a_kernel():
    rounds = """from tests.notebook.render.scenes import *
view = answer_view(get_ipython())
for n in range(25):
    view.show([ReasoningDelta("Hm."), TextDelta(f"Step {{n}}. ")])
    use_tool(view, str(n), lambda: {work})
view.show([TextDelta("Done.")])
view.finish(reply())"""
    with Kernel(env={"PYTHONPATH": ROOT}) as kernel:
        silent = kernel.run(rounds.format(work="None"))
        printing = kernel.run(rounds.format(work="print('row', n)"))
    assert "".join(silent.texts[:-1]) == "".join(f"Step {n}. " for n in range(25)) + "Done."
    assert len(silent.outputs) < 15
    assert printing.texts[1:5] == ["Step 0. ", "row 0\n", "Step 1. ", "row 1\n"]
    assert printing.texts[-2] == "Done."
    assert printing.html.count("</code> · done") == 25
    assert len(printing.outputs) < 40


def test_an_incomplete_answer_says_so_and_why():
    footer = footer_text(reply(stop="incomplete", notes=("why",)))
    assert footer.startswith("incomplete · ") and footer.endswith(" · why")


def test_reasoning_before_a_lone_tag_ends_up_folded():
    screen = Screen()
    view = answer_view(screen)
    view.show([TextDelta("Let me ponder.\n</think>\n\nYes.")])
    view.finish(replace(reply(), message=Message.assistant(Reasoning("Let me ponder."), "Yes.")))
    folded, _, shown = screen.html.partition("</details>")
    assert "ponder" in folded and "Yes." in shown and "ponder" not in shown and "think&gt;" not in screen.html
