"""The ledger on disk and saved caps, as one process meets them."""

import contextlib
import dataclasses
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from nbprovider import BudgetExceeded, Chat, InputError, ReplayError, ask, cache_why, map, set_budget, usage
from nbprovider.commands.terminal import main
from nbprovider.costs.budget import budget
from nbprovider.costs.call_records import call_from_text, call_to_text
from nbprovider.costs.ledger import ledger
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.runtime.workers import settings
from tests.costs.staging import document
from tests.fakes import Fail, Say

PRICES = {"*": {"input": 0.0, "output": 1000.0}}
DAY = 86_400


@pytest.fixture
def server(connect):
    server = connect(prices=PRICES)
    server.default = Say("ok", usage={"input": 5, "output": 100})
    return server


@pytest.fixture
def terminal(capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return run


@pytest.fixture
def ask_at(monkeypatch):
    def ask_at(offset, notebook=None):
        now = time.time
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now() + offset)
            patch.setitem(settings.own, "notebook", notebook)
            ask("Hi", max_tokens=300)
        ledger.clear()

    return ask_at


def test_past_calls_by_notebook_model_and_day(server, terminal, ask_at):
    ask_at(-40 * DAY, "/work/old.ipynb")
    ask_at(-3 * DAY, "/work/a.ipynb")
    for _ in range(2):
        ask_at(0, "/work/b.ipynb")
    lines = terminal("usage --since 30d --by notebook").splitlines()
    assert [line.split()[::5] for line in lines[3:6]] == [
        ["/work/b.ipynb", "$0.20"],
        ["/work/a.ipynb", "$0.10"],
        ["Total", "$0.30"],
    ]
    assert [line.count("█") for line in lines[3:5]] == [24, 12]
    assert "$0.30" in terminal("usage")
    assert "$0.20" in terminal("usage --since 2h")
    assert terminal("usage --since 9w --by day").count("█\n") == 3
    assert list(usage(since="1w").notebook) == ["/work/a.ipynb", "/work/b.ipynb", "/work/b.ipynb"]


def test_a_saved_cap_counts_its_own_period_and_is_shown(server, terminal, ask_at):
    ask_at(-40 * DAY)
    assert "$50.00 a month; $0.00 is spent" in terminal("budget 50/month")
    terminal("budget $0.40/day")
    ask_at(0)
    ask_at(0)
    with pytest.raises(BudgetExceeded, match=r"today's cap.*\n.*`%llm budget off/day`"):
        ask("Hi", max_tokens=300)
    assert "$0.20 spent of $0.40" in terminal("status")
    terminal("budget off/day")
    assert ask("Hi").text == "ok"
    assert "a day" not in terminal("budget")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("budget 5/week", "a day or a month"),
        ("budget 5/", "a day or a month"),
        ("budget /day", "not an amount"),
        ("budget five", "Write `nbprovider budget 50/month`"),
        ("budget -5/day", "not an amount"),
        ("budget nan/month", "not an amount"),
        ("budget 5", "nbprovider budget 5/month"),
        ("usage --since 30", "not an age"),
        ("usage --since 2027-13-01", "not an age"),
        ("usage --since 9999-01-01", "has not come yet"),
        ("usage --by week", "takes `notebook`"),
        ("cache why --since yesterday", "not an age"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(terminal, line, said):
    set_budget(7, per="day")
    assert said in terminal(line, 1)
    assert "$7.00 a day" in terminal("budget")


def test_an_amount_may_come_from_a_frame(terminal):
    set_budget(np.int64(7), per="day")
    with pytest.raises(InputError, match="US dollars"):
        set_budget(10**400, per="day")
    assert "$7.00 a day" in terminal("budget")


def test_a_wrong_period_in_python():
    with pytest.raises(InputError, match="a day or a month"):
        set_budget(5, per="year")


def test_a_clock_that_was_ahead_lifts_no_cap_and_is_named(server, terminal, ask_at):
    ask_at(400 * DAY)
    assert "clock is or was wrong" in terminal("budget 0.40/day")
    assert ask("Hi").text == "ok"
    with pytest.raises(BudgetExceeded, match="clock"):
        ask("Hi")


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/St_Johns"])
def test_caps_renew_at_local_midnight_and_on_the_first(server, monkeypatch, zone):
    def ask_on(*moment):
        now = datetime(*moment, tzinfo=ZoneInfo(zone)).timestamp()
        monkeypatch.setattr(time, "time", lambda: now)
        return ask("Hi", max_tokens=100).text

    set_budget(0.15, per="day")
    set_budget(0.25, per="month")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        try:
            assert ask_on(2027, 1, 29, 0, 1) == "ok"
            with pytest.raises(BudgetExceeded, match="today's cap"):
                ask_on(2027, 1, 29, 23, 59)
            assert ask_on(2027, 1, 30, 0, 1) == "ok"
            with pytest.raises(BudgetExceeded, match="this month's cap"):
                ask_on(2027, 1, 31, 23, 59)
            assert ask_on(2027, 2, 1, 0, 1) == "ok"
        finally:
            patch.undo()
            time.tzset()


def test_many_threads_under_a_cap_lose_no_call_and_leave_no_reservation(server):
    server.queue(*[Fail(403)] * 10)
    set_budget(9.35, per="day")
    with ThreadPoolExecutor(16) as pool:
        failures = [pool.submit(ask, "Hi", max_tokens=300) for _ in range(101)]
    assert sum(bool(done.exception()) for done in failures) == 10
    [cap], _ = budget.standing()
    assert (cap.spent, cap.held) == (pytest.approx(9.1), 0)


def test_a_cap_saved_elsewhere_stops_a_job_that_is_running(server, home):
    def save_cap(_):
        (home / "caps.json").write_text('{"version": 1, "day": 0}')
        return Say("ok", wait=0.5)

    server.queue(save_cap)
    with pytest.raises(BudgetExceeded, match="today's cap"):
        map("@row", range(10), concurrency=1)
    assert len(server.requests) == 1


def test_a_home_that_cannot_be_written_costs_no_answer(server, home):
    (home / "calls.sqlite").mkdir()
    first, second = ask("Hi"), ask("Hi")
    assert ("cannot be used" in first.notes[0], second.notes, len(usage())) == (True, (), 2)


def test_a_damaged_ledger_costs_no_answer_but_a_saved_cap_refuses(server, connect, home, terminal):
    connect("ollama")
    (home / "calls.sqlite").write_bytes(b"not a database" * 100)
    first, second = ask("Hi"), ask("Hi")
    assert ("is damaged" in first.notes[0], second.notes) == (True, ())
    with pytest.raises(ReplayError, match="storage clear calls"):
        usage(since="1d")
    set_budget(0.5)
    assert ask("Hi").text == "ok"
    with pytest.raises(BudgetExceeded, match="left of the budget"):
        ask("Hi")
    set_budget(None)
    assert "cannot be checked" in terminal("budget 5/day")
    with pytest.raises(BudgetExceeded, match=r"cannot be checked.*damaged"):
        ask("Hi")
    assert ask("Hi", model="ollama").text == "ok"
    terminal("storage clear calls")
    assert ask("Hi").text == "ok"
    assert len(usage(since="1d")) == 5
    assert re.search(r"calls +5 ", terminal("storage"))


def test_storage_counts_the_folders_too(home, terminal):
    assert re.search(r"overwritten +0 +0 kB", terminal("storage"))
    for name, size in {
        "overwritten/1/a.py": 2000,
        "overwritten/2/a.py": 1000,
        "models/m.gguf": 2**21,
    }.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_bytes(bytes(size))
    shown = terminal("storage")
    assert re.search(r"overwritten +2 +3 kB", shown) and re.search(r"models +1 +2\.1 MB", shown)


def test_damaged_caps_refuse_until_they_are_set_again(server, home):
    (home / "caps.json").write_text('{"version": 1, "day": "lots"}')
    with pytest.raises(BudgetExceeded, match=r"caps\.json cannot be read"):
        ask("Hi")
    set_budget(5, per="day")
    assert ask("Hi").text == "ok"


def test_a_locked_ledger_holds_up_no_job_and_gets_the_calls_later(server, home, monkeypatch):
    monkeypatch.setattr("nbprovider.store.disk.PATIENCE_SECONDS", 0.3)
    ask("Hi")
    server.default = Say("ok", wait=0.1)
    with contextlib.closing(sqlite3.connect(home / "calls.sqlite", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.warns(UserWarning, match="is locked.*network disk"):
            assert map("@row", range(20), concurrency=2) == ["ok"] * 20
        set_budget(50, per="month")
        with pytest.raises(BudgetExceeded, match="cannot be checked"):
            ask("Hi")
    ledger_file._writer.thread.finish()
    assert list(usage(since="1d").outcome) == ["ok"] * 21


def test_no_text_of_a_prompt_reaches_the_disk_and_past_misses_are_still_explained(connect, home):
    connect("anthropic")
    for stamp in ("zebra1", "zebra2"):
        Chat(name="sales", system=f"{stamp} {document(3000)}").ask("okapi?")
    assert "zebra2" in repr(cache_why())
    ledger.clear()
    said = repr(cache_why(since="1d"))
    assert "text changed in the system prompt" in said
    assert "zebra" not in said
    written = b"".join(path.read_bytes() for path in home.glob("calls.*") if path.suffix != ".alive")
    assert b"claude" in written
    assert not any(word in written for word in (b"zebra", b"okapi", b"March"))


def test_the_first_format_of_a_call_stays_readable():
    text = (
        '[["a/m","In[1]","main","answer","auto",null,"default","ok",0.5,0.6,100.0,2.0,1.0,null,40,"n.ipynb",7],'
        "[10,2,3,4,1,true],[1.0,2.0,0.1,1.25,2.0,0.01],[true,300,3600,false,true,9,1024],"
        '[5,6,true,7,8,["system","df","…","",9,10]]]'
    )
    call = call_from_text(text)
    assert (call.cost, call.most_cost, call.characters, call.notebook, call.process) == (
        0.5,
        0.6,
        40,
        "n.ipynb",
        7,
    )
    assert (call.usage.cache_reported, call.usage.long_cache_creation_input_tokens) == (True, 1)
    assert (call.rates.request, call.cache_rules.minimum, call.prompt.change.repeated) == (0.01, 1024, 10)
    assert dataclasses.asdict(call_from_text(call_to_text(call))) == dataclasses.asdict(call)
