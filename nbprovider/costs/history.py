"""Reading the ledger: this kernel's calls with its workers', and every process's since some time."""

import contextlib
import functools
import re
import sqlite3
import time
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from typing import Literal, TypeVar

from nbprovider.costs import ledger_tables as tables
from nbprovider.costs.bill import Bill
from nbprovider.costs.ledger import Call, ledger
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.errors import InputError, ReplayError
from nbprovider.runtime.workers import kernel_id
from nbprovider.store.disk import Unusable

Result = TypeVar("Result")
Grouping = Literal["notebook", "model", "day"]

_AGE = re.compile(r"(\d{1,4}) ?([hdw])", re.ASCII)


def start_of(since: str) -> datetime:
    """In local time. Days and weeks are whole, so they begin at midnight."""
    text, start = str(since).strip().lower(), None
    if age := _AGE.fullmatch(text):
        number, unit = int(age[1]), age[2]
        if unit == "h":
            return datetime.fromtimestamp(time.time() - number * 3600)
        start = date.today() - timedelta(days=number * (7 if unit == "w" else 1))
    elif "-" in text:
        with contextlib.suppress(ValueError):
            start = date.fromisoformat(text)
    if start is None:
        raise InputError(
            f"`{text[:40]}` is not an age or a date.", "Write one such as `12h`, `30d`, `2w` or `2027-01-31`."
        )
    if start > date.today():
        raise InputError(f"{start} has not come yet: by this machine's clock, today is {date.today()}.")
    return datetime.combine(max(start, date(1971, 1, 1)), datetime.min.time())


def kernel_calls() -> list[Call]:
    """In the order in which they ended. With no usable file, only this process's."""
    own, theirs = ledger.calls[:], []
    ledger_file.catch_up()
    kernel, process = kernel_id(), ledger_file.process
    with contextlib.suppress(Unusable):
        theirs = ledger_file.read(lambda file: tables.workers_calls(file, kernel, process))
    return _as_they_ended([*own, *theirs]) if theirs else own


def calls_since(start: datetime) -> list[Call]:
    """In the order in which they ended."""
    ledger_file.catch_up()
    calls: list[Call] = []
    page, key = _read(functools.partial(tables.calls_after, key=(start.timestamp(), -1, -1)))
    while page:
        calls += page
        page, key = _read(functools.partial(tables.calls_after, key=key))
    return _as_they_ended([*calls, *_running_since(start)])


def bills_since(start: datetime, by: Grouping) -> dict[str, Bill]:
    if start.time() != datetime.min.time():
        return bills_of(calls_since(start), by)
    ledger_file.catch_up()
    ended = _read(lambda file: tables.totals(file, str(start.date()), by))
    bills = bills_of(_running_since(start), by)
    for name, _, bill in ended:
        bills.setdefault(name, Bill()).merge(bill)
    return bills


def bills_of(calls: Iterable[Call], by: Grouping) -> dict[str, Bill]:
    groups: dict[str, list[Call]] = {}
    for call in calls:
        groups.setdefault(tables.day_of(call) if by == "day" else getattr(call, by) or "", []).append(call)
    return {name: Bill(group) for name, group in groups.items()}


def measure_calls() -> tuple[int, float]:
    """How many the file holds, and its size in bytes."""
    ledger_file.catch_up()
    return _read(tables.size)


def _running_since(start: datetime) -> list[Call]:
    return [call for call in _read(tables.running_calls) if call.started >= start.timestamp()]


def _as_they_ended(calls: list[Call]) -> list[Call]:
    return sorted(calls, key=lambda call: call.started + call.seconds)


def _read(work: Callable[[sqlite3.Connection], Result]) -> Result:
    try:
        return ledger_file.read(work)
    except Unusable as problem:
        raise ReplayError(str(problem)) from None
