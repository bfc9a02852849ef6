import asyncio
import contextlib
import itertools
import json
import os
import random
import sqlite3
import subprocess
import sys
import threading
from collections import Counter

import pytest

from nbprovider import replay
from nbprovider.bulk.job import Job
from nbprovider.bulk.mapping import amap, map
from nbprovider.bulk.prompts import Task
from nbprovider.errors import AuthenticationFailed, ReplayError
from nbprovider.runtime import bridge
from nbprovider.store.answers import clear_answers
from nbprovider.store.database import reader, store_path, writer
from tests.bulk.echo import PRICES, echo, echoing, prompts
from tests.fakes import Drop, Fail, Say
from tests.support.providers import KEY, eventually

JOB = """
import json, sys
from nbprovider.bulk.mapping import map
from nbprovider.engine import policy
policy.FIRST_SHORT_WAIT_SECONDS = 0.01
print(json.dumps(map("@row", range(*json.loads(sys.argv[1])), concurrency=4)))
"""


def start_job(*span):
    return subprocess.Popen([sys.executable, "-c", JOB, json.dumps(span)], stdout=subprocess.PIPE)


def in_store(statement):
    with contextlib.closing(sqlite3.connect(store_path(), isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def stored_bytes():
    # The file is closed behind the job's back, which removes its log.
    reader.thread.finish(), writer.thread.finish()
    return b"".join(file.read_bytes() for file in store_path().parent.glob("answers.sqlite*"))


@pytest.fixture
def server(connect):
    return echoing(connect)


def test_only_missing_or_changed_rows_are_bought(server):
    map("@row", ["a", "b"])
    assert map("@row", ["c", "b", "a"]) == ["<c>", "<b>", "<a>"]
    assert prompts(server) == ["a", "b", "c"]
    server.default = Say("new")
    assert map("@row", ["a"], model="gateway/large") == map("@row", ["b"], fresh=True) == ["new"]
    assert map("@row", ["a", "b"]) == ["<a>", "new"]


def test_the_store_is_private_holds_no_prompt_or_key_and_can_be_cleared(server):
    server.default = Say(f"the-answer {KEY}")
    map("the-question @row", ["the-value"], system="the-system")
    assert b"the-answer" in stored_bytes()
    assert not any(
        text.encode() in stored_bytes() for text in ("the-question", "the-value", "the-system", KEY)
    )
    assert os.name == "nt" or store_path().stat().st_mode & 0o077 == 0
    clear_answers()
    assert b"the-answer" not in stored_bytes()


def test_a_damaged_store_is_explained_and_left_alone(server):
    store_path().write_bytes(b"not a database" * 100)
    with pytest.raises(ReplayError, match=r"(?s)answers.sqlite, is damaged.*clear_answers"):
        map("@row", ["a"])
    assert (stored_bytes(), server.requests) == (b"not a database" * 100, [])
    clear_answers()
    assert map("@row", ["a"]) == ["<a>"]


def test_a_damaged_answer_and_a_newer_format_are_explained(server):
    map("@row", ["a"])
    in_store("UPDATE answers SET record = '[1'")
    with pytest.raises(ReplayError, match="--fresh"):
        map("@row", ["a"])
    assert map("@row", ["a"], fresh=True) == map("@row", ["a"]) == ["<a>"]
    in_store("PRAGMA user_version = 99")
    with pytest.raises(ReplayError, match="newer format"):
        map("@row", ["a"])


def test_rows_replay_for_a_reader_with_no_key_or_settings(server, tmp_path, monkeypatch):
    server.default = lambda seen: Say("No.", stop="refusal") if seen.prompt == "b" else echo(seen)
    map("@row", ["a"])
    replay(tmp_path / "replay")
    for _ in range(2):
        with pytest.warns(match="1 row failed"):
            expected = map("@row", ["a", "b", "c"])
    assert prompts(server) == ["a", "b", "b", "c"]
    monkeypatch.setenv("NBPROVIDER_HOME", str(tmp_path / "reader"))
    monkeypatch.delenv("FAKE_KEY")
    replay(tmp_path / "replay", offline=True)
    assert map("@row", ["a", "c"]) == [expected[0], expected[2]] == ["<a>", "<c>"]
    with pytest.raises(ReplayError, match="position 0: No answer is stored"):
        map("@row", ["d"])
    assert len(server.requests) == 4


@pytest.mark.own_transport
def test_two_processes_share_a_new_store(server):
    for job, first in [(start_job(0, 150), 0), (start_job(50, 200), 50)]:
        assert json.loads(job.communicate()[0]) == [f"<{n}>" for n in range(first, first + 150)]
    server.requests.clear()
    assert map("@row", range(200)) == [f"<{n}>" for n in range(200)]
    assert not server.requests


def test_twenty_kills_cost_only_the_requests_in_flight(server):
    chance, lock, now = random.Random(7), threading.Lock(), {"retry-after-ms": "1"}
    faults = [Fail(429, headers=now), Fail(500, headers=now), Drop(), Say("a wrong half", drop_after=1)]
    paid, reached, until_kill = Counter(), threading.Event(), 0

    def unreliable(seen):
        nonlocal until_kill
        with lock:
            if chance.random() < 0.15:
                return chance.choice(faults)
            paid[seen.prompt] += 1
            if (until_kill := until_kill - 1) == 0:
                reached.set()
        return echo(seen)

    server.default = unreliable
    for kills in range(1, 21):
        reached.clear()
        until_kill = chance.randint(1, 20)
        with start_job(600) as job:
            assert reached.wait(60)
            threading.Event().wait(chance.random() * 0.005)
            job.kill()
        ((stored,),) = in_store("SELECT count(*) FROM answers")
        assert paid.total() - stored <= 4 * kills
    with start_job(600) as job:
        assert json.loads(job.stdout.read()) == [f"<{n}>" for n in range(600)]
    assert 600 < paid.total() <= 600 + 20 * 4


def test_another_server_under_the_same_name_is_asked_anew(connect):
    connect().default = Say("old server")
    assert map("@row", ["a"]) == ["old server"]
    connect.document["provider"].clear()
    connect().default = Say("new server")
    assert map("@row", ["a"]) == ["new server"]


@pytest.mark.parametrize("with_folder", [False, True])
def test_a_stopped_refresh_is_finished_by_the_next_run(connect, tmp_path, with_folder):
    server = echoing(connect)
    replay(tmp_path / "answers" if with_folder else None)

    def run(**options):
        return map("@row", ["a", "b", "c"], concurrency=1, **options)

    def refresh(*steps):
        server.queue(*steps, Fail(401))
        with pytest.raises(AuthenticationFailed):
            run(fresh=True)

    old = run()
    server.default = Say("new")
    refresh()
    assert run() == old
    refresh(Say("first"))
    server.requests.clear()
    assert run() == run() == ["first", "new", "new"]
    assert prompts(server) == ["b", "c"]


def test_damage_raises_a_public_error(connect):
    echoing(connect)
    store_path().write_bytes(b"not a database" * 100)
    with pytest.raises(ReplayError, match="damaged") as raised:
        map("@row", ["a"])
    assert raised.type is ReplayError


def test_jobs_that_run_at_once_pay_for_each_row_once(server):
    server.default = lambda seen: Say(f"<{seen.prompt}>", wait=0.03)
    for job in [start_job(600) for _ in range(3)]:
        assert json.loads(job.communicate()[0]) == [f"<{n}>" for n in range(600)]
    assert len(server.requests) == 600


async def test_so_do_jobs_in_one_kernel(server):
    results = await asyncio.gather(amap("@row", range(40)), amap("@row", range(39, -1, -1)))
    assert results[0] == results[1][::-1] == [f"<{n}>" for n in range(40)]
    assert len(server.requests) == 40


@pytest.mark.parametrize("is_killed", [True, False])
def test_rows_of_a_job_that_dies_or_hangs_are_taken_over(server, monkeypatch, is_killed):
    server.queue(*[Say("never ends", stall_after=1)] * 2)
    with start_job(2) as job:
        eventually(lambda: len(server.requests) == 2)
        if is_killed:
            threading.Timer(0.3, job.kill).start()
        else:
            monkeypatch.setattr("nbprovider.bulk.backlog.LONGEST_WAIT_SECONDS", 0.2)
        assert map("@row", range(3)) == ["<0>", "<1>", "<2>"]
        job.kill()


def test_white_space_at_the_end_of_the_prompt_buys_nothing(server):
    assert (
        map("Say @row\n", ["a "]) == map("Say @row\n\n ", ["a "]) == map("Say @row", ["a "]) == ["<Say a >"]
    )
    assert len(server.requests) == 1


@pytest.mark.parametrize("sampling", [{"temperature": 1}, {"params": {"temperature": 0.5}}])
def test_above_temperature_0_equal_rows_are_separate_draws_each_stored(server, sampling):
    numbers = itertools.count()
    server.default = lambda seen: Say(f"draw {next(numbers)}")
    draws = map("@row", ["a"] * 5, **sampling)
    assert len(set(draws)) == 5
    assert map("@row", ["b", *["a"] * 6], **sampling)[1:6] == draws
    assert len(set(map("@row", ["a"] * 5, temperature=0))) == 1
    assert len(server.requests) == 8


def test_a_row_keeps_what_it_cost_and_when_it_was_bought(connect):
    server = echoing(connect, prices=PRICES)
    server.queue(*[Say(text, usage={"input": 100, "output": 10}) for text in ("prose", '{"value": 1}')])

    def facts():
        job = Job(Task("@row", {"type": int}), ["a", "a"])
        bridge.follow(job.run)
        return [job.outcomes.facts(position) for position in range(2)]

    (bought, twin), (reused, _) = facts(), facts()
    assert bought.cost == twin.cost == reused.cost == pytest.approx(2 * 140e-6)
    assert reused.bought_at == pytest.approx(bought.bought_at, abs=5)
    assert [(row.source.reused, row.source.repeated) for row in (bought, twin, reused)] == [
        (False, False),
        (False, True),
        (True, False),
    ]
