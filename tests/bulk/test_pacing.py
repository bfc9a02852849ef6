"""Finding the speed that a server and an account allow. The servers here run on a simulated clock."""

import asyncio
import gc
import heapq
import random
import subprocess
import sys
import threading
import time

import pytest

from nbprovider import errors
from nbprovider.bulk.allowance import Account, Allowance
from nbprovider.bulk.concurrency import Concurrency
from nbprovider.bulk.mapping import amap, map
from nbprovider.bulk.pacing import Halted, JobPacer
from nbprovider.reply import Usage
from nbprovider.wire.rate_limits import RateLimit, rate_limits
from tests.bulk.echo import PRICES, echoing
from tests.fakes import Say


def openai(unit, limit, remaining, reset="1s"):
    figures = {"limit": limit, "remaining": remaining, "reset": reset}
    return {f"x-ratelimit-{name}-{unit}": str(value) for name, value in figures.items()}


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (openai("requests", 500, 499, "120ms"), {"requests": (500, 499)}),
        (openai("tokens-minute", 6000, 0, "59.5"), {"tokens": (6000, 0)}),
        (
            {
                "anthropic-ratelimit-input-tokens-limit": "30000",
                "anthropic-ratelimit-input-tokens-remaining": "29000",
                "anthropic-ratelimit-input-tokens-reset": "2027-01-04T21:00:00Z",
            },
            {"uncached_input": (30000, 29000)},
        ),
        (openai("requests", 14400, 14370, "2m59.56s"), {}),
        (openai("requests-day", 1000, 5), {}),
        (openai("tokens", -1, -1), {}),
        (openai("tokens", 0, 0), {}),
        (openai("tokens", "nan", "1e999"), {}),
        ({"x-ratelimit-limit-tokens": "5"}, {}),
    ],
)
def test_the_headers(headers, expected):
    assert rate_limits(headers) == expected


def simulate(rows, places, *, usual=16, seconds=lambda row: 1, allowed=0, succeeds=True, patience=1e9):
    """The time taken and the limit after each row, on a server that queues what it has no place for."""
    concurrency, free, flying = Concurrency(usual, 2048, 0), [0.0] * places, []
    now, sent, limits = 0.0, 0, []
    while sent < rows or flying:
        while sent < rows and len(flying) < concurrency.limit:
            end = max(now, free[0]) + seconds(sent)
            if end <= now + patience:
                heapq.heapreplace(free, end)
            heapq.heappush(flying, (min(end, now + patience), now, end > now + patience))
            sent += 1
        now, began, timed_out = heapq.heappop(flying)
        concurrency.note_call(began, now, is_fault=timed_out)
        concurrency.note_row(succeeded=succeeds and not timed_out, calls_per_second=allowed)
        limits.append(concurrency.limit)
    return now, limits


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("places", [1, 4, 64, 500])
def test_it_fills_a_server_and_does_not_swamp_it(places, seed):
    chance, rows = random.Random(seed), 100 * places + 500
    seconds, limits = simulate(rows, places, usual=4, seconds=lambda row: chance.lognormvariate(0, 0.4))
    assert seconds < 1.5 * rows / places
    assert max(limits) <= max(16, 4 * places)


def test_an_accounts_limits_are_reached_after_one_round():
    assert simulate(6000, 2000, allowed=2000)[0] <= 4


def test_it_gives_way_to_a_server_that_is_slower_than_its_limits_say():
    assert simulate(20_000, 50, allowed=2000)[1][-1] <= 150


def test_it_goes_below_the_usual_number_when_calls_time_out():
    assert simulate(500, 1, patience=4)[1][-1] <= 6


def test_rows_that_fail_earn_no_more_places():
    assert max(simulate(500, 2000, allowed=2000, succeeds=False)[1]) == 16


def test_longer_rows_are_not_taken_for_a_slow_server():
    limits = simulate(40_000, 5000, seconds=lambda row: 1 if row < 1000 else 5)[1]
    assert limits[-1] > 200


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("unit", "per_minute"), [("requests", 500), ("tokens", 60_000), ("output", 9000)])
def test_a_job_keeps_to_a_limit_and_wastes_none_of_it(unit, per_minute, seed):
    chance, allowance, flying = random.Random(seed), Allowance(Account()), []
    now = refilled = used = refused = 0
    left = per_minute
    for _ in range(2000):
        size = chance.randint(50, 150)
        while (wait := allowance.wait(now, size, None)) > 1e-9 or len(flying) >= 32:
            until = now + wait if len(flying) < 32 else 1e9
            now = min(until, flying[0][0]) if flying else until
            if flying and flying[0][0] <= now:
                allowance.note(*heapq.heappop(flying)[1:])
        usage = Usage(2 * size, chance.randint(10, 30))
        cost = {
            "requests": 1,
            "tokens": usage.input_tokens + usage.output_tokens,
            "output": usage.output_tokens,
        }
        left, refilled = min(per_minute, left + (now - refilled) * per_minute / 60), now
        refused += left < cost[unit]
        left, used = left - cost[unit], used + cost[unit]
        limits = {unit: RateLimit(per_minute, max(0, int(left)))}
        heapq.heappush(flying, (now + chance.uniform(0.5, 2), allowance.take(now, size, None), limits, usage))
    assert refused <= 10
    assert now < 1.05 * (used - per_minute) * 60 / per_minute


def test_cached_input_is_not_counted_where_the_provider_does_not():
    allowance = Allowance(Account())
    limits = {"uncached_input": RateLimit(30_000, 30_000)}
    allowance.note(allowance.take(0, 50_000, None), limits, Usage(50_000, 5, cached_input_tokens=49_900))
    for _ in range(100):
        assert allowance.wait(0, 50_000, None) <= 0
        allowance.take(0, 50_000, None)


def test_a_job_waits_for_the_room_that_the_headers_promise(connect):
    server, arrivals = echoing(connect), []
    spent = Say("ok", headers=openai("requests", 600, 0))
    server.default = lambda seen: arrivals.append(time.monotonic()) or spent
    assert map("@row", range(4), concurrency=1) == ["ok"] * 4
    assert arrivals[-1] - arrivals[0] >= 0.3


def crowded(server, **step):
    """Counts the most requests at once, at a server that has room for all."""
    lock, count = threading.Lock(), {"now": 0, "most": 0}

    def answer(seen):
        with lock:
            count["now"] += 1
            count["most"] = max(count.values())
        time.sleep(0.4)
        with lock:
            count["now"] -= 1
        return Say("ok", headers=openai("requests", 10**6, 10**6), **step)

    server.default = answer
    return count


@pytest.mark.parametrize("options", [{}, {"concurrency": 20}])
def test_a_job_grows_unless_it_is_given_a_number(connect, options):
    count = crowded(echoing(connect))
    map("@row", range(100), **options)
    assert (count["most"] > 20) == (not options)


def test_growth_does_not_outrun_the_guard(connect):
    server = echoing(connect, prices=PRICES)
    crowded(server, usage={"input": 10, "output": 2500})
    with pytest.raises(errors.BudgetExceeded, match="has spent"):
        map("@row", range(500), max_estimate=0.5)
    assert len(server.requests) <= 51


@pytest.mark.skipif(sys.platform == "win32", reason="It has no such limit.")
def test_the_limit_on_open_files_is_kept(connect):
    count = crowded(echoing(connect))
    job = (
        "import resource, nbprovider; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64));"
        "assert nbprovider.map('@row', range(100), concurrency=100) == ['ok'] * 100"
    )
    subprocess.run([sys.executable, "-c", job], check=True)
    assert count["most"] <= 32


async def test_a_burst_of_429s_is_one_pause_and_one_halving():
    pacer, limited = JobPacer(8, 8), errors.RateLimited("p", 429, "Slow down.")
    for _ in range(8):
        await pacer.admit()
    retries = [asyncio.create_task(pacer.pause(limited, 0.01)) for _ in range(8)]
    newcomer = asyncio.create_task(pacer.admit())
    await asyncio.sleep(0)
    assert (pacer.paused, pacer.limit) == (True, 4)
    await asyncio.gather(*retries[:4])
    assert not any(task.done() for task in (*retries[4:], newcomer))
    for task in (*retries[4:], newcomer):
        pacer.leave(succeeded=True)
        await task
    waiting = asyncio.create_task(pacer.pause(limited, 1000))
    await asyncio.sleep(0)
    pacer.halt()
    with pytest.raises(Halted):
        await waiting


def test_successes_regain_what_a_refusal_took():
    concurrency = Concurrency(8, 8, 0)
    concurrency.refused(0, 8)
    for second in range(20):
        for _ in range(concurrency.limit):
            concurrency.note_call(second, second + 1, is_fault=False)
            concurrency.note_row(succeeded=True, calls_per_second=0)
    assert concurrency.limit == 8


async def test_jobs_leave_the_garbage_collector_as_they_found_it(connect):
    echoing(connect)
    before = gc.get_threshold()
    await asyncio.gather(amap("@row", range(3)), amap("Again @row", range(30)))
    assert gc.get_threshold() == before
