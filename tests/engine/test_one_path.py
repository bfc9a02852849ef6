"""The same hard cases, through every way in."""

import asyncio
import warnings
from typing import NamedTuple

import pytest
from IPython.core.interactiveshell import InteractiveShell

import nbprovider
from nbprovider import Chat, Client, NbProviderError, ask
from nbprovider.costs.ledger import ledger
from nbprovider.diagnostics.smoke.subject import Subject
from nbprovider.notebook.panels import actions
from nbprovider.providers.choice import choose
from nbprovider.runtime import bridge
from tests.fakes import Call, Fail, Say
from tests.released.session import PICTURE

PRICES = {"*": {"input": 1.0, "output": 4.0}}


@pytest.fixture
def shell():
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "nbprovider")
    yield shell
    shell.run_line_magic("unload_ext", "nbprovider")
    InteractiveShell.clear_instance()


def streamed(source):
    async def last():
        return [event async for event in source][-1].reply

    return asyncio.run(last())


def cell(shell, line):
    shell.run_cell_magic("llm", f"{line} -o out", "hi")
    return shell.user_ns.pop("out")


def row(**options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return only_row(nbprovider.map("@row", ["hi"], **options))


def only_row(result):
    if failed := nbprovider.failed_rows():
        raise nbprovider.MalformedOutput(failed[0].reason)
    return result[0]


def each(shell, line):
    shell.run_cell_magic("llm", f"--each ['hi'] {line} -o out", "@row")
    return only_row(shell.user_ns.pop("out"))


def smoke_check():
    choice = choose("a")
    return bridge.run(lambda: Subject(choice.config, choice.route, lambda _: None, []).ask("hi"))


# Each gives a typed answer. A single turn checks its reply only when it has a type.
TYPED_WAYS = {
    "cell": lambda shell: cell(shell, "-t int"),
    "ask": lambda shell: ask("hi", type=int).value,
    "Chat.ask": lambda shell: Chat().ask("hi", type=int).value,
    "Chat.stream": lambda shell: streamed(Chat().stream("hi", type=int)).value,
    "Client.complete": lambda shell: asyncio.run(Client().complete("hi", type=int)).value,
    "Client.stream": lambda shell: streamed(Client().stream("hi", type=int)).value,
    "map": lambda shell: row(type=int, fallback=True),
    "--each": lambda shell: each(shell, "-t int --fallback"),
}
TEXT_WAYS = {
    "cell": lambda shell: cell(shell, ""),
    "ask": lambda shell: ask("hi").text,
    "Chat": lambda shell: Chat().ask("hi").text,
    "map": lambda shell: row(),
    "--each": lambda shell: each(shell, ""),
    "panel": lambda shell: bridge.follow(lambda emit: actions._ask("a", emit)).text,
}
EVERY_WAY = TEXT_WAYS | {
    "Client": lambda shell: asyncio.run(Client().complete("hi")).text,
    "--vs": lambda shell: cell(shell, "a --vs b")["a/small"],
    "smoke": lambda shell: smoke_check().text,
    "probe": lambda shell: nbprovider.cache_probe("a", [10]),
}


class Case(NamedTuple):
    script: list
    outcome: object
    requests: int


TWELVE = '{"value": 12}'
CUT_CALL = Say(calls=[Call("f", '{"a": "unfini')], stop="length")
TYPED_CASES = {
    "cut": Case([Say(TWELVE, stop="length")], "MalformedOutput", 1),
    "cut in a call": Case([CUT_CALL, Say(TWELVE)], 12, 2),
    "refused": Case([Say(TWELVE, stop="refusal")], "MalformedOutput", 1),
    "empty": Case([Say(" "), Say(TWELVE)], 12, 2),
    "thinking": Case([Say(f'<think>{{"value": 5}}</think>{TWELVE}')], 12, 1),
    "prose": Case([Say("A dozen."), Say(TWELVE)], 12, 2),
    "fallback": Case([Fail(402)], 7, 2),
}
TEXT_CASES = {
    "cut": Case([Say("Half", stop="length")], "Half", 1),
    "cut in a call": Case([CUT_CALL, Say("Whole")], "Whole", 2),
    "empty": Case([Say(" "), Say("Whole")], "Whole", 2),
    "thinking": Case([Say("<think>Hm.</think>Whole")], "Whole", 1),
}


@pytest.fixture
def servers(connect):
    first, spare = (connect(name=name, prices=PRICES, validate=False) for name in "ab")
    connect.configure(fallback={"chain": ["b/small"]})
    spare.default = Say('{"value": 7}')
    return first, spare


def outcome(way, shell):
    try:
        return way(shell)
    except NbProviderError as error:
        return type(error).__name__


def check(way, case, shell, servers, folder):
    """Live, and then replayed: an answer costs nothing the second time, and a failure is asked again."""
    first, spare = servers
    nbprovider.replay(folder)
    for times in (1, 2):
        shell.run_line_magic("llm", "reset")
        first.queue(*case.script)
        assert outcome(way, shell) == case.outcome
        bought = times if case.outcome == "MalformedOutput" or folder is None else 1
        assert len(first.requests) + len(spare.requests) == len(ledger.calls) == case.requests * bought


@pytest.mark.parametrize("case", TYPED_CASES)
@pytest.mark.parametrize("way", TYPED_WAYS)
def test_typed_answers_agree(shell, servers, tmp_path, way, case):
    check(TYPED_WAYS[way], TYPED_CASES[case], shell, servers, tmp_path)


@pytest.mark.parametrize("case", TEXT_CASES)
@pytest.mark.parametrize("way", TEXT_WAYS)
def test_text_answers_agree(shell, servers, tmp_path, way, case):
    check(TEXT_WAYS[way], TEXT_CASES[case], shell, servers, None if way == "panel" else tmp_path)


@pytest.mark.parametrize("case", TEXT_CASES)
def test_a_compared_column_agrees(shell, servers, case):
    servers[0].queue(*TEXT_CASES[case].script)
    assert EVERY_WAY["--vs"](shell) == TEXT_CASES[case].outcome


@pytest.mark.parametrize(
    "said", [Say("No.", stop="refusal"), Say("12", stop="incomplete"), Say(reasoning="Hm.", stop="length")]
)
@pytest.mark.parametrize("way", ["cell", "map", "--each"])
def test_what_is_no_answer_is_never_bound(shell, servers, way, said):
    servers[0].queue(said)
    shell.user_ns["out"] = "earlier work"
    assert outcome(TEXT_WAYS[way], shell) == "MalformedOutput"
    assert shell.user_ns.get("out", "earlier work") == "earlier work"


@pytest.mark.parametrize("way", EVERY_WAY)
def test_over_budget_nothing_is_sent(shell, servers, way):
    nbprovider.set_budget(0)
    assert outcome(EVERY_WAY[way], shell) == "BudgetExceeded"
    assert [server.requests for server in servers] == [[], []]


@pytest.mark.parametrize("way", EVERY_WAY)
def test_a_passing_fault_is_retried_and_every_call_is_booked(shell, servers, no_waiting, way):
    servers[0].queue(Fail(503))
    assert outcome(EVERY_WAY[way], shell) != "Unavailable"
    assert len(ledger.calls) == sum(len(server.requests) for server in servers) > 1


def test_a_repair_keeps_the_options_of_its_answer(connect):
    server = connect("openrouter", model="anthropic/claude-sonnet-5.6")
    server.queue(Say("A dozen."), Say(TWELVE))
    ask("hi", type=int, system="Long " * 2000, params={"provider": {"zdr": True}}, cache="off", max_tokens=99)
    first, repair = (seen.json for seen in server.requests)
    assert "candidate" in server.requests[1].prompt and "cache_control" not in str(repair)
    assert (repair["provider"], repair["max_tokens"]) == (first["provider"], 99)


def test_a_server_that_is_down_falls_back_with_an_image_too(connect):
    with_image = {"attach": [nbprovider.Attachment(PICTURE, "image/png", "red.png")]}
    down, spare = connect("ollama"), connect(name="b")
    connect.configure(fallback={"chain": ["b/small"]})
    down.__exit__()
    assert ask("hi", **with_image).model == "b/small"
    assert len(spare.requests) == 1


def test_tools_in_params_are_sent_beside_ours(connect):
    def stock() -> int:
        return 1

    server = connect()
    theirs = {
        "type": "function",
        "function": {"name": "theirs", "parameters": {"type": "object", "properties": {}}},
    }
    ask("hi", tools=[stock], params={"tools": [theirs]})
    assert [tool["function"]["name"] for tool in server.requests[0].json["tools"]] == ["stock", "theirs"]


def test_the_model_that_the_server_names_is_kept(any_wire, tmp_path):
    nbprovider.replay(tmp_path)
    served = [ask("hi").served_model for _ in range(2)]
    (seen,) = any_wire.requests
    assert served == [None if seen.wire == "bedrock_converse" else seen.model] * 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda shell: Chat("main"), 'name="notes"'),
        (lambda shell: Client("openai"), "by name"),
        (lambda shell: ask("hi", "openai"), "by name"),
        (lambda shell: nbprovider.map("@row", ["a"], "openai"), "by name"),
        (lambda shell: ask("hi", sample=3), "option of `map`"),
        (lambda shell: Client().stream("hi", max_rounds=2), "max_rounds"),
        (lambda shell: ask("hi", max_rounds=0), "max_rounds"),
        (lambda shell: shell.run_line_magic("llm", "fix --each x --sample 3"), "takes no --each"),
        (lambda shell: shell.run_line_magic("llm", "fix -t int"), "takes no --type"),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name(shell, servers, mistake, message):
    with pytest.raises(nbprovider.InputError, match=message):
        mistake(shell)
    assert not ledger.calls


def test_a_call_is_booked_to_the_cell_that_made_it(shell, servers):
    for source in ("%%llm\nhi", "import nbprovider", "nbprovider.ask('hi')", "nbprovider.map('@row', ['a'])"):
        assert shell.run_cell(source, store_history=True).success
    assert [call.cell for call in ledger.calls] == ["In[1]", "In[3]", "In[4]"]
