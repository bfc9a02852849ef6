import asyncio
import subprocess
import sys
import threading

import pytest

from nbprovider import redaction
from nbprovider.errors import InputError
from nbprovider.events import ToolFinished, ToolRunning
from nbprovider.messages import ToolCall
from nbprovider.runtime import bridge
from nbprovider.tools.results import MAX_RESULT_CHARACTERS
from nbprovider.tools.tool import Tool
from nbprovider.tools.toolbox import Toolbox
from tests.tools.calling import call, notices, run


def double(n: int):
    return 2 * n


def tool(function):
    return Tool(function, name="f")


async def test_specs_are_sorted_and_an_object_given_twice_counts_once():
    specs = await Toolbox(["files", [double, ("files", double)]]).specs()
    assert [spec.name for spec in specs] == [
        "double",
        "edit_file",
        "list_files",
        "read_file",
        "search_files",
        "write_file",
    ]


def test_bad_items_are_refused():
    for items in ("file", [None], {"a": double}, [double, Tool(lambda: 1, name="double")]):
        with pytest.raises(InputError):
            Toolbox(items)


def test_an_empty_box_imports_nothing_heavy():
    code = (
        "import sys; from nbprovider.tools.toolbox import Toolbox; assert not Toolbox([]);"
        "assert not {'pydantic', 'jsonschema_rs', 'docstring_parser', 'mcp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_sync_tool_runs_on_the_callers_thread_between_its_events():
    events = []
    (result,) = run(tool(lambda: f"{threading.get_ident()} {len(events)}"), call("f"), events=events)
    assert result.text == f"{threading.get_ident()} 1"
    assert events == [ToolRunning(call("f")), ToolFinished(call("f"), result)]


@pytest.mark.parametrize("blocking", [True, False])
def test_async_tools_run_together_and_results_keep_the_order_of_calls(blocking):
    barrier = asyncio.Barrier(2)

    async def meet(name: str):
        await asyncio.wait_for(barrier.wait(), 20)
        return f"{name} {threading.current_thread() is threading.main_thread()}"

    def job(emit):
        return Toolbox([meet, double]).run(
            [call("meet", name="a"), call("double", n=2), call("meet", name="b")], emit
        )

    results = bridge.follow(job) if blocking else asyncio.run(bridge.finish(job))
    assert [result.text for result in results] == ["a True", "4", "b True"]


def test_a_lambda_that_returns_a_coroutine_is_awaited():
    assert run(tool(lambda: asyncio.sleep(0, "done")), call("f"))[0].text == "done"


@pytest.mark.parametrize("mend_first", [True, False])
def test_a_repair_is_announced_once(mend_first):
    box, events = Toolbox(double), []
    calls = [ToolCall("1", "double", None, "{'n': 4,}")]
    if mend_first:
        calls = box.mend(calls)
        assert calls == [ToolCall("1", "double", {"n": 4})]
    assert run(box, *calls, events=events)[0].text == "8"
    assert notices(events) == ["The arguments for double were malformed JSON, and were repaired."]


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        (ToolCall("2", "double", None, '{"n": hush}'), "cannot be read"),
        (ToolCall("2", "double", None, '["hush"]'), "not a JSON object"),
        (call("double", n="hush"), "$.n"),
        (call("triple", n="hush"), "The tools are: double, f."),
    ],
)
def test_one_bad_call_holds_back_the_batch(bad, expected):
    ran = []
    good, refused = run([tool(lambda: ran.append(1)), double], call("f"), bad)
    assert not ran
    assert good.is_error
    assert "another call" in good.text
    assert refused.is_error
    assert expected in refused.text
    assert "hush" not in refused.text


@pytest.mark.parametrize("error", [KeyError("x"), SystemExit(2), asyncio.CancelledError()])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_exception_goes_to_the_model_and_other_calls_still_run(error, is_async):
    def fail():
        raise error

    async def fail_later():
        fail()

    failed, other = run([tool(fail_later if is_async else fail), double], call("f"), call("double", n=1))
    assert failed.is_error
    assert type(error).__name__ in failed.text
    assert other.text == "2"


def test_stop_in_a_tool_reaches_the_caller_and_nothing_more_runs():
    def stop():
        raise KeyboardInterrupt

    ran = []
    with pytest.raises(KeyboardInterrupt):
        run([stop, tool(lambda: ran.append(1))], call("stop"), call("f"))
    assert not ran


def test_a_declined_call_does_not_run_and_a_failing_approval_aborts():
    ran = []
    note = tool(lambda n: ran.append(n))
    declined, done = run(note, call("f", n=1), call("f", n=2), approve=lambda call: call.arguments["n"] == 2)
    assert (declined.is_error, done.is_error, done.text) == (True, False, "(no output)")
    assert "declined" in declined.text
    with pytest.raises(ZeroDivisionError):
        run(note, call("f", n=3), approve=lambda call: 1 / 0)
    assert ran == [2]


def test_keys_are_masked_before_a_long_result_is_cut():
    redaction.remember(key := "sk-known-to-the-toolbox")
    events = []
    (result,) = run(
        tool(lambda: "x" * (MAX_RESULT_CHARACTERS - 12) + key + "y" * 99), call("f"), events=events
    )
    assert "sk-known" not in result.text
    assert "was cut" in result.text
    assert "was cut" in notices(events)[-1]
    assert key not in run(tool(lambda: {}[key]), call("f"))[0].text


def test_a_shortened_value_is_announced():
    events = []
    run(tool(lambda: list(range(100_000))), call("f"), events=events)
    assert notices(events)[0].startswith("The result of f")


def test_an_image_is_attached():
    from PIL import Image

    (result,) = run(tool(lambda: Image.new("RGB", (2, 2))), call("f"))
    assert [found.media_type for found in result.attachments] == ["image/png"]


def test_a_result_that_cannot_be_described_says_that_the_tool_ran():
    class Broken:
        def __repr__(self):
            raise RuntimeError("no repr")

    (result,) = run(tool(lambda: Broken()), call("f"))
    assert result.is_error
    assert result.text.startswith("The tool ran")


@pytest.mark.parametrize("wrap", [str, lambda key: {"config": [key]}])
def test_a_mask_in_a_result_is_said(wrap):
    redaction.remember(key := "sk-canary-0123456789abcdefghij")
    run(tool(lambda: wrap(key)), call("f"), events=(events := []))
    (notice,) = notices(events)
    assert notice.startswith("The result of f") and "a key in it was sent as [masked]" in notice
