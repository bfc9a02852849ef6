"""`--tool python`, and what any tool prints and plots."""

import asyncio
import re
import sys
import threading
import warnings

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest

import nbprovider
from nbprovider import Chat, InputError, ToolResult, ask
from tests.fakes import Call, Fail, Say
from tests.support.kernel import Kernel
from tests.support.providers import KEY, eventually

matplotlib.use("agg")
PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])"


def step(code):
    return Say(calls=[Call("python", {"code": code})])


def results(chat):
    return [part for message in chat.history for part in message.parts if isinstance(part, ToolResult)]


@pytest.fixture
def server(connect):
    return connect()


@pytest.fixture
def run(server):
    def run(*steps, **variables):
        server.queue(*map(step, steps))
        chat = Chat(tools=["python"], approve=lambda call: True, let=variables)
        chat.ask("Go")
        return results(chat)

    return run


def test_every_wire_gets_prints_the_last_value_and_figures(any_wire):
    any_wire.queue(step(f"print('hello')\n{PLOT}\nplt.show()\nx + 1"), Say('{"value": 42}'))
    reply = ask("Go", tools=["python"], approve=lambda call: True, let={"x": 41}, type=int)
    sent = any_wire.requests[-1]
    assert (reply.value, "hello\\n42" in sent.body.decode(), "iVBOR" in sent.body.decode()) == (
        42,
        True,
        True,
    )


def test_the_model_is_told_names_types_and_shapes_and_no_contents(server, run):
    run(df=pd.DataFrame({"private column": ["private value"] * 3}), note="private text", pd=pd, _own=1)
    prompt = server.requests[0].prompt
    assert "df: pandas.DataFrame, shape (3, 1)\nnote: str\npd: module pandas\n" in prompt
    assert "private" not in prompt and "_own" not in prompt


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_the_users_variables_are_left_alone(run):
    def fresh():
        frame = pd.DataFrame({"a": [1, None]})
        nested = {"frames": [frame.copy()]}
        return {
            "df": frame,
            "same": frame,
            "nested": nested,
            "xs": np.arange(3),
            "p": pl.DataFrame({"a": [1]}),
        }

    variables = fresh()
    outcomes = run(
        "df.dropna(inplace=True); df.loc[0, 'a'] = 9; df['b'] = 1; same.shape",
        "nested['frames'][0].dropna(inplace=True); nested['more'] = 1; globals()['xs'][0] = 7",
        "p.insert_column(1, p['a'].alias('b')); del df; xs = 0",
        **variables,
    )
    assert [(result.text, result.is_error) for result in outcomes[:1]] == [("(1, 2)", False)]
    assert not any(result.is_error for result in outcomes)
    assert repr(variables) == repr(fresh())


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("a = 1\nimport json\njson.loads('x')", "line 3: json.loads('x')\njson.decoder.JSONDecodeError"),
        ("def f():\n    return f()\nf()", "RecursionError"),
        ("%timeit 1", "SyntaxError"),
        ("exit()", "SystemExit"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("input('Name?')", "not available"),
        ("while True:\n    try: print('x' * 100_000)\n    except Exception: pass", "stopped after printing"),
        ("x" * 30_000, "at most 20000"),
    ],
)
def test_a_failure_comes_back_short(run, code, told, capsys):
    (result,) = run(code)
    assert result.is_error and told in result.text
    assert len(result.text) < 20_000 and sys.prefix not in result.text and "/lib/" not in result.text
    assert capsys.readouterr().out == ""


def test_output_is_bounded_and_keys_are_masked(run):
    import matplotlib.pyplot as plt

    printed, drawn = run(
        f"print('a' * 11_990 + {KEY!r} + 'b' * 1_000_000); print({KEY!r}); list(range(10**5))",
        "import matplotlib.pyplot as plt\nfor n in range(30): plt.figure(); plt.plot([0, n])",
    )
    assert len(printed.text) < 17_000 and "sk-test" not in printed.text and printed.text.endswith("99999]")
    assert (len(drawn.attachments), plt.get_fignums()) == (8, [])
    assert "22 more figures not shown" in drawn.text


def test_later_turns_inherit_the_names_and_see_the_users_edits(server):
    variables = {"df": pd.DataFrame({"a": [1, 2]}), "edited": pd.DataFrame({"a": [1]})}
    chat = Chat(approve=lambda call: True, let=variables)
    server.queue(step("total = df.a.sum(); edited['b'] = 2\ndef rows(): return len(df)"))
    chat.ask("One", tools=["python"])
    variables["df"].loc[2] = [3]
    server.queue(step("int(total), rows(), list(edited)"))
    chat.ask("Two")
    variables["edited"] = pd.DataFrame({"new": [1]})
    server.queue(step("list(edited)"))
    chat.ask("Three")
    assert [result.text for result in results(chat)[1:]] == ["(3, 3, ['a', 'b'])", "['new']"]


def test_approval_is_explicit_never_inherited_and_needed_for_replayed_code(server, tmp_path):
    with pytest.raises(InputError, match="needs `approve`"):
        ask("Go", tools=["python"])
    with pytest.raises(InputError, match="once per row"):
        nbprovider.map("@row", ["a"], tools=["python"], approve=bool)
    assert not server.requests

    nbprovider.replay(tmp_path / "answers")
    mark = tmp_path / "ran"
    server.queue(step(f"open({str(mark)!r}, 'w').close()"))
    chat = Chat()
    chat.ask("Go", tools=["python"], approve=lambda call: True)
    assert "python" in chat.ask("More").notes[-1] and "tools" not in server.requests[-1].json
    mark.unlink()
    ask("Go", tools=["python"], approve=lambda call: False)
    assert not mark.exists() and "declined" in server.requests[-1].body.decode()


def test_any_tools_prints_and_plots_reach_the_model(server, capsys):
    import matplotlib.pyplot as plt

    def plot() -> None:
        print("drawing")
        bystander = threading.Thread(target=print, args=["another thread"])
        bystander.start(), bystander.join()
        plt.figure(), plt.plot([1, 2])

    def returning():
        return plt.figure().add_subplot().plot([2, 1])[0].figure

    async def speak(word: str) -> str:
        for _ in range(2):
            print(word)
            await asyncio.sleep(0)
        return "said"

    stdout = sys.stdout
    calls = [Call("plot"), Call("returning"), Call("speak", {"word": "a"}), Call("speak", {"word": "b"})]
    server.queue(Say(calls=calls))
    chat = Chat(tools=[plot, returning, speak])
    chat.ask("Go")
    plt.close("all")
    plotted, returned, first, second = results(chat)
    assert (plotted.text, len(plotted.attachments)) == ("<printed>\ndrawing\n</printed>", 1)
    assert len(returned.attachments) == 1
    assert [first.text, second.text] == [f"<printed>\n{word}\n{word}\n</printed>\nsaid" for word in "ab"]
    assert sys.stdout is stdout and "drawing\nanother thread" in capsys.readouterr().out


def test_lists_in_cells_and_seeded_generators_are_left_alone(run):
    def fresh():
        frame = pd.DataFrame([[["x"], {"k": 1}, np.zeros(2), "t"]] * 2, columns=list("abbc"), index=[0, 0])
        return {"df": frame, "tags": pd.Series([["x"], ["y"]]), "rng": np.random.default_rng(0)}

    variables = fresh()
    changed, drawn = run(
        "df.iat[0, 0].append('y'); df.iat[0, 1].clear(); df.iat[0, 2][0] = 1; tags[0].pop()\n"
        "df.iat[0, 0], tags.tolist()",
        "rng.random()",
        **variables,
    )
    assert changed.text == "(['x', 'y'], [[], ['y']])"
    assert float(drawn.text) == variables["rng"].random()
    assert all(repr(variables[name]) == repr(fresh()[name]) for name in ("df", "tags"))


def test_text_from_approve_is_no_consent(server):
    ran = []
    server.queue(step("note(1)"))
    with pytest.raises(InputError, match="True or False"):
        ask("Go", tools=["python"], approve=lambda call: "no", let={"note": ran.append})
    assert not ran


@pytest.mark.filterwarnings("always")
def test_output_holds_no_path_or_address_that_would_spoil_replay(server, run):
    def noisy() -> None:
        warnings.warn("careful", stacklevel=1)
        print(object(), "fault at 0x1f")

    told = "UserWarning: careful\n<object object> fault at 0x1f"
    assert run("noisy()", noisy=noisy)[0].text == told
    server.queue(Say(calls=[Call("noisy")]))
    chat = Chat(tools=[noisy])
    with pytest.warns(UserWarning, match="careful"):
        chat.ask("Go")
    assert results(chat)[0].text == f"<printed>\n{told}\n</printed>"


@pytest.fixture
def kernel(server):
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider\nxs = [1, 2, 3]")
        yield kernel


def test_consent_in_a_cell(server, kernel):
    refused = kernel.run("%%llm --tool python\nGo")
    assert "--yes" in refused.error and not server.requests

    server.queue(*map(step, ["never = 1", "a = 1\nb = 1 / 0", "c = a + 1 # \u202e", "sum(xs) + c"]))
    run = kernel.run("%%llm --tool python\nGo", cell_id="one", stdin=["n", "y", "a"])
    assert len(run.prompts) == 3 and "get_ipython" not in server.requests[0].prompt
    assert all(state in run.html for state in ("declined", "<b>failed</b>", "done", "\\u202e"))
    assert run.payload[0]["text"] == "a = 1\n\nc = a + 1 # \u202e\n\nsum(xs) + c"
    assert kernel.run("print('a' in globals())").text == "False\n"

    server.queue(step("c * 10"), Say('{"value": 20}'))
    assert "--yes" in kernel.run("%%llm\nMore", cell_id="two").error
    assert kernel.run("%%llm --yes -t int -o n\nMore", cell_id="two").status == "ok"
    assert server.requests[-1].tool_results[-1] == "20"
    assert "--yes needs" in kernel.run("%%llm --once --yes\nHi").error


def test_the_users_functions_work_on_the_copies(server, kernel):
    kernel.run(
        "rate = 2\ndef grow(): xs.append(4)\ndef double(x): return 2 * x\n"
        "def total():\n    grow()\n    return sum(x * rate for x in xs)"
    )
    server.queue(step("import pickle; pickle.dumps(double); rate = 10; total()"))
    run = kernel.run("%%llm --tool python --yes\nGo", cell_id="one")
    server.queue(step("total()"))
    kernel.run("%%llm --yes\nAgain", cell_id="two")
    assert server.requests[-1].tool_results == ["100", "140"]
    assert kernel.run("xs, rate").text == "([1, 2, 3], 2)"
    assert kernel.run(run.payload[0]["text"]).text == "100"


def test_process_pools_take_the_users_functions_and_the_models(server, kernel):
    kernel.run("rate = 2\ndef scaled(x): return x * rate")
    pool = "import multiprocessing\nwith multiprocessing.get_context('fork').Pool(1) as pool:\n"
    server.queue(
        step(f"rate = 10\n{pool}    print(pool.map(scaled, xs))"),
        step(f"def less(x): return scaled(x) - 1\n{pool}    print(pool.map(less, xs))"),
        step("from joblib import Parallel, delayed\nParallel(2)(delayed(scaled)(x) for x in xs)"),
    )
    kernel.run("%%llm --tool python --yes\nGo", cell_id="one")
    assert server.requests[-1].tool_results == ["[10, 20, 30]", "[9, 19, 29]", "[10, 20, 30]"]
    assert kernel.run("import __main__; vars(__main__) is globals(), rate").text == "(True, 2)"


def test_a_failure_still_offers_the_steps_that_worked(server, kernel):
    server.queue(step("total = sum(ys)"), Fail(400))
    run = kernel.run("%%llm --tool python --yes --let ys=xs[:2]\nGo", cell_id="one")
    offered = run.text.partition("The steps that worked")[2]
    assert run.error and "ys = xs[:2]" in offered and "total = sum(ys)" in offered


def test_the_variables_are_listed_again_only_when_the_list_changes(server):
    variables = {"xs": [1]}
    chat = Chat(tools=["python"], approve=lambda call: True, let=variables)
    for length in (1, 1, 2, 1):
        variables["xs"][:] = [1] * length
        chat.ask("Go")
    sent = str(server.requests[-1].turns)
    assert re.findall(r"length \d|as last listed", sent) == [
        "length 1",
        "as last listed",
        "length 2",
        "length 1",
    ]


def test_the_offered_cell_shows_what_each_step_showed(server, kernel):
    steps = ["é = 'é'; sum(xs)  # all", "min(xs), max(xs)", "(xs\n .count(2))", "print('p')", "len(ys)"]
    server.queue(*map(step, steps))
    run = kernel.run("%%llm --tool python --yes --let ys=xs[:2]\nGo", cell_id="one")
    assert "was not sent" not in run.html
    assert kernel.run(run.payload[0]["text"]).texts == ["6", "(1, 3)", "1", "p\n", "2"]


def test_the_offered_cell_repeats_what_a_failed_loop_had_done(server, kernel):
    server.queue(step("for text in ['4', 'x']:\n    xs.append(int(text))"), step("sum(xs)"))
    run = kernel.run("%%llm --tool python --yes\nGo", cell_id="one")
    assert kernel.run(run.payload[0]["text"]).text == server.requests[-1].tool_results[-1] == "10"


def test_stop_interrupts_the_code_and_keeps_what_was_shown(server, kernel, tmp_path):
    mark = tmp_path / "running"
    server.queue(
        step("'first'"), step(f"print('so far'); open({str(mark)!r}, 'w').close()\nwhile True: pass")
    )
    kernel.start("%%llm --tool python --yes\nGo", cell_id="one")
    assert eventually(mark.exists)
    kernel.interrupt()
    run = kernel.finish()
    assert run.error.startswith("KeyboardInterrupt") and "so far" in run.text
    assert "first" in run.html and "did not finish" in run.html and not run.payload
    offered = run.text.partition("The steps that worked")[2]
    assert "'first'" in offered and "while True" not in offered
    assert kernel.run("%%llm\nHello", cell_id="two").status == "ok"
    assert len(server.requests[-1].turns) == 1
    assert kernel.run("print('visible')").text == "visible\n"
