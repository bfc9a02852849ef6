"""Times metering and the cost commands. Run `python benchmarks/ledger.py`; it fails if a target is missed."""

import asyncio
import os
import random
import statistics
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

from nbprovider import Message, Text, Usage
from nbprovider.costs.ledger import ledger
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.metering import start_call
from nbprovider.costs.reports import history_report, set_budget, usage, usage_report
from nbprovider.diagnostics.cache.reports import cache_summary, cache_whatif, cache_why
from nbprovider.notebook.charts import show_cache_chart
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for
from nbprovider.report import report_text
from nbprovider.request import Request

CALLS = 10_000
ROWS = 100_000
MONTH_CALLS = 1_000_000
PROVIDER = Provider("anthropic", "anthropic")
ROUTE = route_for(PROVIDER)
CONTEXT = "\n".join(f"{line}: sales fell in March while costs rose" for line in range(2000))
HIT = Usage(20_000, 200, 19_800, 200, cache_reported=True)
MISS = Usage(20_000, 200, 0, 20_000, cache_reported=True)
missed = []


def check(label, value, unit, target):
    print(f"{label:<46}{value:>10,.1f} {unit:<6} target {target:,}")
    if value > target:
        missed.append(label)


async def enter(request, counts=HIT):
    (await start_call(request, ROUTE)).end("ok", counts, first_token_seconds=0.0)


async def microseconds_each(requests):
    times = []
    for request in requests:
        start = time.perf_counter()
        await enter(request)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def turns(count):
    messages = ()
    for turn in range(count):
        messages += (Message.user(f"Question {turn} {random.random()}"),)
        yield messages
        messages += (Message.assistant(f"Answer {turn}. " * 60),)


async def fill_with_chats():
    """Chats of twenty turns over 80 kB. In every other one, a timestamp spoils each turn."""
    for chat in range(CALLS // 20):
        for turn, messages in enumerate(turns(20)):
            system = Text(f"{chat} {turn * (chat % 2)}\n{CONTEXT}")
            request = Request(messages, system, cache="auto", chat=f"chat {chat}")
            await enter(request, MISS if chat % 2 or not turn else HIT)


async def fill_with_rows():
    system = Text(CONTEXT)
    for row in range(ROWS):
        request = Request((Message.user(f"Classify {row}"),), system, cache="system", purpose="row")
        await enter(request, Usage(20_000 + row % 50, 300, 19_800, cache_reported=True))


async def written():
    await ledger_file.written()
    while ledger_file._unwritten:
        await ledger_file.written()


async def fill_a_month():
    """Twenty notebooks and five models, all in use on every day."""
    call, now = ledger.calls[-1], time.time()
    for number in range(MONTH_CALLS):
        started = now - 30 * 86_400 * (1 - number / MONTH_CALLS)
        notebook, model = f"/work/{number // 500 % 20}.ipynb", f"anthropic/model-{number // 100 % 5}"
        ledger_file.add(
            ledger_file.new_ticket(), replace(call, started=started, notebook=notebook, model=model)
        )
        if number % 5000 == 0:
            await written()
    await written()


async def bytes_kept(fill):
    ledger.clear()
    tracemalloc.start()
    await fill()
    await written()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return kept / len(ledger.calls)


def chart_bytes():
    shown = []
    publisher = SimpleNamespace(publish=lambda data, *_, **__: shown.extend(data.values()))
    show_cache_chart(SimpleNamespace(kernel=True, display_pub=publisher), cache_summary())
    return sum(len(text.encode()) for text in shown)


async def main():
    short = [Request((Message.user(f"Question {number}"),)) for number in range(2000)]
    check("Metering a short prompt", await microseconds_each(short), "µs", 100)
    long = [Request(messages, Text(CONTEXT), chat="main") for messages in turns(210)]
    check("Metering turn 200 of a chat", await microseconds_each(long[190:]), "µs", 2000)
    check(f"Memory per row, {ROWS:,} rows", await bytes_kept(fill_with_rows), "bytes", 500)
    check(f"Memory per call, {CALLS:,} 80 kB prompts", await bytes_kept(fill_with_chats), "bytes", 2000)

    commands = {
        "usage, with the import of pandas": lambda: (report_text(*usage_report()), usage()),
        "budget": lambda: set_budget(""),
        "cache": lambda: (repr(cache_summary()), chart_bytes()),
        "cache why": lambda: (repr(why := cache_why()), why.frame()),
        "cache whatif": lambda: repr(cache_whatif()),
    }
    for name, command in commands.items():
        # Nothing here waits, so CPU time is the time on a machine with no other load.
        start = time.process_time()
        command()
        check(f"%llm {name}", (time.process_time() - start) * 1000, "ms", 1000)
    check("Size of the chart", chart_bytes() / 1000, "kB", 50)

    ledger_file.clear()
    await fill_a_month()
    for by in ("notebook", "model", "day"):
        start = time.perf_counter()
        report = report_text(*history_report("31d", by))
        check(
            f"%llm usage --by {by}, {MONTH_CALLS:,} calls", (time.perf_counter() - start) * 1000, "ms", 1000
        )
        assert f" {MONTH_CALLS:,} " in report
    check("Disk per call", ledger_file.path.stat().st_size / MONTH_CALLS, "bytes", 600)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["NBPROVIDER_HOME"] = home
        asyncio.run(main())
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
