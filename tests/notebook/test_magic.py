"""`%%llm` and `%llm` in a real kernel."""

import subprocess
import sys

import pytest

from tests.fakes import Call, Fail, Say
from tests.support.kernel import Kernel
from tests.support.needs import ROOT
from tests.support.providers import KEY, eventually


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    with Kernel(cwd=tmp_path_factory.mktemp("work")) as kernel:
        yield kernel


@pytest.fixture
def server(connect):
    server = connect()
    server.default = lambda seen: Say(f"re {seen.prompt}")
    return server


@pytest.fixture
def kernel(shared_kernel, server, home):
    """The module's kernel, pointed at this test's settings, with no conversation."""
    setup = f"""
import os
os.environ.update(NBPROVIDER_HOME={str(home)!r}, FAKE_KEY={KEY!r})
%reload_ext nbprovider
%llm reset
%llm replay off
"""
    assert shared_kernel.run(setup).status == "ok"
    return shared_kernel


def sent(server):
    return [text for role, text in server.requests[-1].turns if role == "user"]


@pytest.mark.parametrize(
    "body",
    [
        "explain print({'a': 1}) and f\"{name}\" and \\frac{1}{2} for $name",
        ">>> x = 1\n>>> x\n1\n... more\n",
        "In [1]: x\n\n  indented\n!ls\n%time\nwhy?",
        "\n  leading space\r\n\x0c\u2028 é 数 \n\n",
    ],
)
def test_the_body_arrives_byte_for_byte(kernel, server, body):
    kernel.run("name = 'LEAK'")
    assert kernel.run(f"# a note\n%%llm --once -s '$name {{name}}'\n{body}").status == "ok"
    assert (server.requests[0].prompt, server.requests[0].system) == (body, "$name {name}")


def test_references_are_expanded_once_and_listed(kernel, server):
    kernel.run("s = '{k: v} @other'; other = 'LEAK'; tone = 'kind'")
    run = kernel.run("%%llm -s 'Be @tone' --let n=len(s)\n@s has @n. `@s` @nope")
    assert (server.requests[0].prompt, server.requests[0].system) == (
        "{k: v} @other has 13. `@s` @nope",
        "Be kind",
    )
    assert "@s" in run.html
    kernel.run("%%llm --raw\n@s")
    assert server.requests[1].prompt == "@s"


def test_editing_re_running_and_deleting_cells(kernel, server):
    for cell in "abc":
        run = kernel.run(f"%%llm{' -s Terse' * (cell == 'a')}\n{cell}", cell)
    assert (sent(server), server.requests[-1].system) == (["a", "b", "c"], "Terse")
    assert "2 earlier turns" in run.text

    kernel.run("%%llm\nb edited", "b")
    assert sent(server) == ["a", "b edited"]
    kernel.run("%%llm\nc", "c")
    assert sent(server) == ["a", "b edited", "c"]

    server.queue(Fail(400, "Flagged."))
    assert kernel.run("%%llm\nb fails", "b").status == "error"
    kernel.run("%%llm\nd", "d")
    assert sent(server) == ["a", "c", "d"]

    kernel.run("x = 1", "c", deleted=["b"])
    kernel.run("%%llm\ne", "e")
    assert sent(server) == ["a", "d", "e"]


def test_without_cell_ids_turns_are_appended(kernel, server):
    for _ in range(6):
        kernel.run("%%llm\nsame")
    assert sent(server) == ["same"] * 6


def test_a_loop_in_one_cell_takes_several_turns_and_replaces_them(kernel, server):
    for prompts in ("abc", "xy"):
        kernel.run(f"for p in {prompts!r}: get_ipython().run_cell_magic('llm', '', p)", "loop")
    kernel.run("%%llm\nlast", "last")
    assert sent(server) == ["x", "y", "last"]


def test_chats_are_apart(kernel, server):
    for line, body in (
        ("", "main one"),
        ("-c side", "side one"),
        ("--once", "alone"),
        ("-c side", "side two"),
    ):
        kernel.run(f"%%llm {line}\n{body}")
    assert [len(seen.turns) for seen in server.requests] == [1, 1, 1, 3]
    history = kernel.run("%llm history").text
    assert "main one" in history and "side one" not in history and "`side`" in history
    kernel.run("%llm reset side")
    assert "is empty" in kernel.run("%llm history side").text


def test_stop_on_a_stalled_stream(kernel, server):
    server.queue(Say("partial answer never ends", stall_after=2))
    kernel.start("%%llm -o stopped\nhi", "a")
    kernel.wait_for("partial answer")
    kernel.interrupt()
    run = kernel.finish()
    assert (run.status, "partial answer" in run.text) == ("error", True)
    assert "KeyboardInterrupt" in run.error and "bridge" not in run.error
    assert eventually(lambda: server.open_connections == 0)
    assert kernel.run("print('stopped' in globals())").text == "False\n"
    kernel.run("%%llm\nnext", "b")
    assert sent(server) == ["next"]


def test_stop_reaches_a_top_level_await(kernel, server):
    server.queue(Say("one two three", stall_after=1))
    kernel.start(
        "import nbprovider\nasync for event in nbprovider.Client().stream('hi'): print('got', flush=True)"
    )
    kernel.wait_for("got")
    kernel.interrupt()
    assert kernel.finish().status == "error"
    assert eventually(lambda: server.open_connections == 0)


def test_cells_share_one_connection(kernel, server):
    (
        kernel.run("%%llm\none"),
        kernel.run("import nbprovider; nbprovider.ask('two')"),
        kernel.run("%%llm\nthree"),
    )
    assert (len(server.requests), server.connections) == (3, 1)


@pytest.mark.parametrize(
    ("cell", "step", "message"),
    [
        ("%%llm\nhi", Fail(401, f"Incorrect API key provided: {KEY}"), "%llm login gateway"),
        ("%%llm nope\nhi", Fail(404, "No such model"), "%llm models gateway"),
        ("%%llm openai\nhi", None, "OPENAI_API_KEY"),
        ("%%llm olama/x\nhi", None, "Did you mean `ollama/x`"),
        ("%%llm ollama:llama3.1\nhi", None, "Did you mean `ollama/llama3.1`"),
        ("%%llm --nope\nhi", None, "Unknown option"),
        ("%%llm", None, "prompt is empty"),
        ("%%llm --tool nope\nhi", None, "Unknown tool"),
        ("%%llm -t Nope\nhi", None, "NameError"),
        ("%%llm --tool files --approve\nhi", None, "nobody can"),
        ("%llm what is x?", None, "Unknown command `what`"),
        ("%llm histroy", None, "%llm history"),
        ("%llm use", None, "%llm use MODEL"),
    ],
)
def test_a_failure_is_a_few_lines(kernel, server, cell, step, message):
    server.queue(*filter(None, [step]))
    run = kernel.run(cell)
    assert (run.status, message in run.error, KEY in repr(run.outputs)) == ("error", True, False)
    assert len(run.outputs[-1]["traceback"]) <= 3
    assert len(server.requests) == (step is not None)


def test_binding_text_and_typed_values(kernel, server):
    server.queue(Say("plain"), Say('{"value": "bug"}'))
    kernel.run("%%llm -o text\nhi"), kernel.run("%%llm -t Literal['bug', 'praise'] -o topic\nhi")
    assert "MalformedOutput" in kernel.run("%%llm -t int -o topic\nhi").error
    assert kernel.run("print(repr(text), repr(topic))").text == "'plain' 'bug'\n"


def test_only_the_code_is_inserted_and_it_is_not_run(kernel, server):
    server.queue(Say("Here:\n\n```python\nran = True\n```\n\nIt prints:\n\n```text\nnothing\n```\nBye."))
    run = kernel.run("%%llm -f code -o code\nwrite it")
    assert [(item["text"], item["replace"]) for item in run.payload] == [("ran = True", False)]
    assert kernel.run("print('ran' in globals(), code)").text == "False ran = True\n"


def test_fix_offers_a_new_cell(kernel, server):
    kernel.run("private = 'contents'; other = 'LEAK'")
    kernel.run("{'a': private}['@other']")
    server.queue(Say("You wrote\n```python\nbad\n```\nUse:\n```python\ngood = 1\n```"))
    run = kernel.run("%llm fix")
    prompt = server.requests[0].prompt
    assert "{'a': private}['@other']" in prompt and "KeyError" in prompt
    assert "contents" not in prompt and "LEAK" not in prompt
    assert [item["text"] for item in run.payload] == ["good = 1"]


def test_cells_are_sent_with_their_outputs(kernel, server):
    kernel.run("print(6 * 7)")
    kernel.run("%%llm --cells 1\nWhy?")
    assert "print(6 * 7)" in server.requests[0].prompt and "42" in server.requests[0].prompt


@pytest.mark.parametrize("wait", ["", "await __import__('asyncio').sleep(0)"])
def test_a_cells_prints_are_sent_once_whether_or_not_it_awaits(kernel, server, wait):
    kernel.run(f"print('ab' * 2)\n{wait}\nprint('cd' * 2)")
    kernel.run("%%llm --cells 1\nWhy?")
    assert server.requests[0].prompt.count("abab\ncdcd") == 1


def test_a_tool_prints_into_the_cell_once_approved(kernel, server):
    kernel.run("def shout(word: str) -> str:\n    print('PRINTED', word)\n    return word.upper()")
    server.queue(
        Say("Calling.", calls=[Call("shout", {"word": "a"}), Call("shout", {"word": "b"})]), Say("After")
    )
    run = kernel.run("%%llm --tool shout --approve\nGo", stdin=["n", "y"])
    assert run.prompts == ["Run shout(word='a')? [y/N] ", "Run shout(word='b')? [y/N] "]
    assert run.text.index("Calling.") < run.text.index("PRINTED b") < run.text.index("After")
    assert "PRINTED a" not in run.text and server.requests[1].tool_results[1].endswith(
        "PRINTED b\n</printed>\nB"
    )


def test_an_mcp_server_is_a_tool(kernel, server):
    assert (
        kernel.run(f'%llm mcp add helper -- "{sys.executable}" "{ROOT}/tests/fakes/mcp_server.py"').status
        == "ok"
    )
    server.queue(Say(calls=[Call("total", {"prices": {"tea": 2, "bun": 1.5}})]), Say("Done it"))
    assert kernel.run("%%llm --tool helper\nGo").status == "ok"
    assert server.requests[1].tool_results == ["2 items cost 3.5"]
    assert "no MCP servers" in kernel.run("%llm mcp remove helper").text


def test_a_dry_run_sends_and_changes_nothing(kernel, server):
    kernel.run("%%llm\none", "a")
    run = kernel.run("%%llm --dry-run -o never\ntwo", "b")
    assert f"POST {server.url}/chat/completions" in run.text and '"content": "re one"' in run.text
    assert (len(server.requests), KEY in repr(run.outputs)) == (1, False)
    kernel.run("%%llm\nthree", "c")
    assert sent(server) == ["one", "three"]


def test_models_side_by_side(kernel, server, connect):
    second, broken = connect(name="second"), connect(name="broken")
    second.default, broken.default = Say("another view"), Fail(400, "Not today")
    assert "API key missing" in kernel.run("%%llm --vs second --vs groq\nhi").error
    assert server.requests == second.requests == []

    run = kernel.run("%%llm --vs second --vs broken -o both\nhi")
    assert run.status == "ok" and all(text in run.html for text in ("re hi", "another view", "Not today"))
    assert kernel.run("print(both)").text == "{'gateway/small': 're hi', 'second/small': 'another view'}\n"
    kernel.run("%%llm\nnext")
    assert [text for _, text in server.requests[-1].turns] == ["hi", "re hi", "next"]


def test_restart_and_run_all_makes_no_request(server, connect, tmp_path, monkeypatch):
    server.default = lambda seen: Say(f"re {seen.prompt}", reasoning="Hm.")
    cells = ["%load_ext nbprovider\n%llm replay answers", *(f"%%llm -o r{n}\nq{n}" for n in range(3))]
    cells += ["%%llm --vs gateway/large -o r3\nq3", "print(r0, r1, r2, r3)"]

    def run_all():
        with Kernel(cwd=tmp_path) as kernel:
            return [kernel.run(cell, f"id{n}") for n, cell in enumerate(cells)]

    live = run_all()
    connect.path.unlink()
    replayed = run_all()
    assert [run.status for run in replayed] == ["ok"] * 6
    assert (len(server.requests), replayed[-1].text) == (5, live[-1].text)
    assert "replayed" in replayed[1].text and "replayed" not in live[1].text


def test_reloading_keeps_the_chat_and_unloading_leaves_nothing(kernel, server):
    hooks = """
import threading
shell = get_ipython()
print(len(shell.input_transformers_cleanup), len(shell.Completer.custom_matchers),
      [len(hooks) for hooks in shell.events.callbacks.values()])"""
    loaded = kernel.run(hooks).text
    kernel.run("%%llm\none"), kernel.run("%reload_ext nbprovider"), kernel.run("%%llm\ntwo")
    assert (sent(server), kernel.run(hooks).text) == (["one", "two"], loaded)
    kernel.run("%unload_ext nbprovider")
    with Kernel() as untouched:
        assert kernel.run(hooks).text == untouched.run(hooks).text
    assert "nbprovider" not in kernel.run("print(threading.enumerate())").text
    assert kernel.run("%%llm\nthree").status == "error"
    assert eventually(lambda: server.open_connections == 0)


def test_terminal_ipython_streams_text(server):
    server.queue(Say("Plain **text** \x1b[31mred"))
    typed = "%load_ext nbprovider\n%%llm\nfirst line\nsecond line\n\n\n"
    command = [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", "--colors=nocolor"]
    printed = subprocess.run(command, input=typed, capture_output=True, text=True).stdout
    assert "Plain **text** [31mred" in printed and "gateway/small" in printed
    assert server.requests[0].prompt.strip() == "first line\nsecond line"


@pytest.mark.parametrize("line", ["", "--vs gateway/large"])
def test_stop_as_the_turn_is_recorded_still_shows_the_answer_and_its_cost(kernel, server, line):
    run = kernel.run(f"""
import signal, unittest.mock
from nbprovider.notebook.cell_turn import CellTurn
def record_then_stop(*arguments, record=CellTurn.record):
    record(*arguments)
    signal.raise_signal(signal.SIGINT)
with unittest.mock.patch.object(CellTurn, "record", record_then_stop):
    get_ipython().run_cell_magic("llm", {line!r}, "hi")""")
    assert "KeyboardInterrupt" in run.error and "re hi" in run.text and "1 token in" in run.text
    assert "turns    1" in kernel.run("%llm storage").text


def test_a_failed_or_stopped_cell_says_what_it_cost(kernel, connect):
    priced = connect(name="priced", prices={"*": {"input": 1, "output": 0}})
    priced.default = Say("no JSON", usage={"input": 100_000, "output": 5})
    assert (
        "priced/small · 5 calls · 500,000 tokens in, 25 out · $0.50"
        in kernel.run("%%llm priced -t int\nhi").text
    )
    priced.queue(Say("never ends here", stall_after=1))
    kernel.start("%%llm priced\nhi")
    kernel.wait_for("never")
    kernel.interrupt()
    assert "Stopped. priced/small · at most $" in kernel.finish().text


@pytest.mark.parametrize("line", ["-s Be brief", "--tool files other", "--vs gateway/a gateway/b"])
def test_the_rest_of_a_value_is_not_taken_for_a_model(kernel, server, line):
    assert "takes one" in kernel.run(f"%%llm {line}\nhi").error
    assert server.requests == []
    assert kernel.run("%%llm -s Terse gateway/large\nhi").status == "ok"


@pytest.mark.parametrize(
    ("step", "offered"),
    [
        (Say("```python\nresult = 1 / 1\n```\nOr check:\n```python\nx\n```"), ["result = 1 / 1"]),
        (Say("```python\nresult = 1 / 0 + 0\n```\nbecomes\n```python\nresult = 2\n```"), ["result = 2"]),
        (Say("```python\nresult = (1,", stop="length"), []),
        (Say("Sorry"), []),
    ],
)
def test_fix_offers_only_a_whole_mended_cell(kernel, server, step, offered):
    kernel.run("result = 1 / 0 + 0")
    server.queue(step)
    assert [item["text"] for item in kernel.run("%llm fix").payload] == offered


def test_a_let_that_nothing_uses_is_noted(kernel, server):
    assert "spare" in kernel.run("%%llm --let spare=1\nhi").html
    assert server.requests[0].prompt == "hi"


TIP = "for column in frame.columns:\n    print(column, frame[column].dtype, frame[column].isna().sum())"


@pytest.mark.parametrize(
    ("failed", "blocks", "offered"),
    [
        ("prices = {'a': 1}['b']", ["prices = {'a': 1}['a']", TIP], "prices = {'a': 1}['a']"),
        (
            "n = 2\nif n:\n    print(totl + n)",
            ["print(total + n)", TIP],
            "n = 2\nif n:\n    print(total + n)",
        ),
        ("n = 0\nm = 1 / n", ["m = 1 / n", "n = 1\nm = 1 / n  # mended", TIP], "n = 1\nm = 1 / n  # mended"),
    ],
)
def test_fix_offers_the_mended_cell_and_not_a_tip(kernel, server, failed, blocks, offered):
    kernel.run(failed)
    server.queue(Say("\n".join(f"See:\n```python\n{block}\n```" for block in blocks)))
    assert [item["text"] for item in kernel.run("%llm fix").payload] == [offered]


def test_a_deleted_cell_is_not_fixed(kernel, server):
    kernel.run("1 / 0", cell_id="gone")
    assert "deleted" in kernel.run("%llm fix", cell_id="next", deleted=["gone"]).error
    assert server.requests == []


def test_a_link_is_joined_to_its_address_however_far_apart_they_are(kernel, server):
    pieces = ["[top]: https://example.org/top\n\nSee [the paper][ref], not [this][bad].\n\n"]
    pieces += ["A sentence of filler. " * 30 + "\n\n"] * 12
    pieces += ["Back to [the top][top].\n\n[ref]: https://example.org/paper\n[bad]: javascript:run()\n"]
    server.queue(Say(pieces=pieces, gap=0.05))
    run = kernel.run("%%llm\nCite")
    assert len(run.outputs) > 3 and run.text.startswith("".join(pieces))
    assert 'href="https://example.org/paper">the paper<' in run.html and 'href="javascript' not in run.html
    assert 'href="https://example.org/top">the top<' in run.html
