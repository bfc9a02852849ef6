"""The ledger, caps and settings across real processes, against a server that keeps its own bill."""

import os
import random
import subprocess
import sys
import textwrap
import time

import pytest

from nbprovider import BudgetExceeded, ask, set_budget, usage
from nbprovider.costs.bill import Bill
from nbprovider.costs.history import bills_since, calls_since, start_of
from tests.fakes import Say

# A cent for each answer, and up to three while it is in flight.
PRICES = {"*": {"input": 0.0, "output": 100.0}}
CENT = Say("ok", usage={"input": 5, "output": 100})

SPENDER = """
import nbprovider
try:
    while True:
        nbprovider.ask("Hi", max_tokens=300)
except nbprovider.BudgetExceeded:
    pass
"""

WORK = """
import multiprocessing, os, sys, tempfile, threading, time
from joblib import Parallel, delayed

def work(_):
    import nbprovider
    try:
        return nbprovider.ask("Hi", max_tokens=300).model
    except nbprovider.NbProviderError as error:
        return type(error).__name__

def started(way):
    if way == "joblib":
        Parallel(2)(delayed(abs)(n) for n in range(4))
        return lambda count: Parallel(2)(delayed(work)(n) for n in range(count))
    pool = multiprocessing.get_context(way).Pool(2)
    return lambda count: pool.map(work, range(count), 1)

if __name__ == "__main__":
"""


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(source, *arguments):
        script = tmp_path / f"job{len(processes)}.py"
        script.write_text(source)
        processes.append(
            subprocess.Popen([sys.executable, script, *arguments], stderr=subprocess.PIPE, text=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
        process.stderr.close()


def finish(process):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors


def kernel(body):
    return WORK + textwrap.indent(textwrap.dedent(body), "    ")


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_eight_processes_some_killed_share_one_cap(connect, start):
    server, chance = connect(prices=PRICES), random.Random(1)
    server.default = Say("ok", usage=CENT.usage, wait=0.2)
    set_budget(1.5, per="month")
    processes = [start(SPENDER) for _ in range(8)]
    for requests in sorted(chance.sample(range(20, 110), 4)):
        wait_until(lambda requests=requests: len(server.requests) >= requests)
        processes.pop(chance.randrange(len(processes))).kill()
    for process in processes:
        finish(process)
    billed, calls = len(server.requests) / 100, calls_since(start_of("1d"))
    bill = Bill(calls)
    assert 1.3 < billed <= 1.5
    assert bill.known_cost - 1e-9 <= billed <= bill.most_cost + 1e-9 <= 1.5 + 2e-9
    assert {call.outcome for call in calls} == {"ok", "killed"}


@pytest.mark.parametrize("answered", [0, 1, 150])
def test_with_no_cap_a_process_killed_as_its_request_arrives_loses_no_call(connect, start, answered):
    def kill(_):
        process.kill()
        return CENT

    server = connect(prices=PRICES)
    server.queue(*[CENT] * answered, kill)
    process = start(SPENDER)
    process.wait(90)
    for _ in range(2):
        assert list(usage(since="1d").outcome) == ["ok"] * answered + ["killed"]
        [bill] = bills_since(start_of("1d"), "model").values()
        assert bill.most_cost == pytest.approx(answered / 100 + 0.03)


def test_with_no_cap_a_killed_call_is_entered_at_its_bound_and_then_holds_nobody_up(connect, start):
    server = connect(prices=PRICES)
    server.queue(Say(pieces=["a", "b"], stall_after=1))
    process = start(SPENDER)
    wait_until(lambda: server.requests)
    assert list(usage(since="1d").outcome) == ["running"]
    process.kill()
    process.wait()
    [call] = calls_since(start_of("1d"))
    assert (call.outcome, call.process, call.most_cost) == ("killed", process.pid, pytest.approx(0.03))
    assert call.notebook.endswith("job0.py")
    set_budget(0.05, per="day")
    with pytest.raises(BudgetExceeded, match=r"\$0.02 that is left of today's cap"):
        ask("Hi", max_tokens=300)
    assert usage().empty


@pytest.mark.parametrize("way", ["fork", "spawn", "joblib"])
def test_workers_that_started_first_follow_their_kernel(connect, start, way, tmp_path):
    paid, local = connect(prices=PRICES), connect("ollama")
    paid.default = CENT
    body = """
        run = started(sys.argv[1])
        import nbprovider
        nbprovider.set_budget(0.1)
        assert run(12).count("BudgetExceeded") == 4
        frame = nbprovider.usage()
        assert (len(frame), round(frame.cost.sum(), 6)) == (8, 0.08) and os.getpid() not in set(frame.process)
        assert work(0) == "BudgetExceeded"
        nbprovider.use("ollama/m", save=False)
        assert run(4) == ["ollama/m"] * 4
        nbprovider.replay(sys.argv[2], offline=True)
        assert run(4) == ["ReplayError"] * 4
    """
    finish(start(kernel(body), way, tmp_path))
    assert (len(paid.requests), len(local.requests)) == (8, 4)


def test_children_forked_in_mid_call_neither_hang_nor_book_it_again(connect, start):
    server = connect(prices=PRICES)
    server.default = Say("ok", usage=CENT.usage, wait=0.01)
    body = """
        import nbprovider
        nbprovider.set_budget(100)
        work(0)
        job = lambda: nbprovider.map("@row", range(60), max_tokens=300, concurrency=4)
        busy = threading.Thread(target=job)
        busy.start()
        for _ in range(4):
            assert started("fork")(2) == ["gateway/small"] * 2
        busy.join()
        assert list(nbprovider.usage().outcome) == ["ok"] * 69
    """
    finish(start(kernel(body)))
    assert len(server.requests) == len(usage(since="1d")) == 69


def test_a_worker_finds_its_kernel_after_the_temporary_folder_is_changed(connect, start, tmp_path):
    connect(prices=PRICES)
    body = """
        import nbprovider
        nbprovider.set_budget(0)
        os.environ["TMPDIR"] = sys.argv[1]
        assert started("spawn")(1) == ["BudgetExceeded"]
    """
    finish(start(kernel(body), tmp_path))


def test_another_kernel_has_a_budget_of_its_own_and_the_same_digests(connect, start):
    connect(prices=PRICES)
    ask("Hi", system="Be brief.")
    set_budget(0)
    finish(start("import nbprovider; nbprovider.ask('Hi', system='Be brief.')"))
    ours, theirs = calls_since(start_of("1d"))
    assert ours.process == os.getpid() != theirs.process
    assert ours.prompt == theirs.prompt


@pytest.mark.parametrize("way", ["fork", "spawn"])
def test_what_a_worker_sets_holds_for_its_own_workers(connect, start, way):
    server = connect(prices=PRICES)
    body = f"""
        import nbprovider
        def job():
            nbprovider.use("gateway/large", save=False)
            with multiprocessing.get_context("{way}").Pool(1) as pool:
                assert pool.map(work, [0]) == ["gateway/large"]
            nbprovider.set_budget(0.05)
            with multiprocessing.get_context("{way}").Pool(1) as pool:
                assert pool.map(work, [0]) == ["BudgetExceeded"]
            assert work(0) == "gateway/large"
        worker = multiprocessing.get_context("fork").Process(target=job)
        worker.start()
        worker.join()
        assert worker.exitcode == 0 and work(0) == "gateway/small"
    """
    finish(start(kernel(body)))
    assert len(server.requests) == 3
