"""However a batch is interrupted, no row is paid for twice, and none is lost."""

import concurrent.futures
import json
import os
import subprocess
import sys
import time

import pytest

from nbprovider import InputError, RequestRejected, map, usage
from nbprovider.commands.batches import cancel_batch
from nbprovider.report import report_text
from nbprovider.store.answers import clear_answers
from tests.bulk.batch.support import (
    billed,
    echoed,
    is_create,
    leave_running,
    left_at_provider,
    listing,
    recorded,
)
from tests.bulk.echo import echo
from tests.fakes import Drop, Fail, Say
from tests.fakes.seen import Seen
from tests.support.needs import ROOT

ROWS = ["a", "b", "c"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks a process for each step")
def test_killed_at_every_step(any_api):
    command = [sys.executable, "-m", "tests.bulk.batch.killed"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=200)
    assert ran.returncode == 0, ran.stderr
    jobs = [json.loads(line) for line in ran.stdout.splitlines()]
    assert len(jobs) > 20
    assert all(answers == echoed(rows) for rows, answers in jobs)
    assert billed(any_api) == sorted(row for rows, _ in jobs for row in rows)
    assert len(any_api.batches.all) == len(jobs)
    assert left_at_provider(any_api) == []
    calls = usage(since="1d")
    assert (len(calls), calls["cost"].isna().sum()) == (2 * len(jobs), 0)


def test_a_stopped_job_says_what_runs_and_the_same_job_collects_it(any_api, capsys):
    leave_running(any_api, ROWS)
    assert "3 requests left running in" in capsys.readouterr().err
    assert map("@row", ["d", *ROWS[::-1]], batch=True) == echoed("dcba")
    assert billed(any_api) == [*ROWS, "d"]


def test_rows_that_the_next_job_lacks_are_kept_for_a_later_one(any_api):
    leave_running(any_api, ROWS)
    assert map("@row", ["a"], batch=True) == ["<a>"]
    assert "2 saved for its job" in listing()
    assert map("@row", ROWS) == echoed(ROWS)
    assert billed(any_api) == ROWS


def test_a_live_job_does_not_buy_what_a_batch_is_buying(any_api):
    batch = leave_running(any_api, ROWS)
    any_api.batches.polls_needed = None
    with pytest.raises(InputError, match="2 rows of this job would be paid for twice"):
        map("@row", ["a", "b", "z"])
    assert map("@row", ["y"]) == ["<y>"]
    any_api.batches.finish(batch, "expired", rows=1)
    assert map("@row", ROWS) == echoed(ROWS)
    assert billed(any_api) == [*ROWS, "y"]


@pytest.mark.parametrize("was_created", [True, False])
@pytest.mark.parametrize("fault", [Drop(), Fail(500)])
def test_a_create_with_no_clear_answer_is_looked_for(any_api, was_created, fault):
    faults = [fault]

    def intercept(seen, act):
        if not (is_create(seen) and faults):
            return act()
        if was_created:
            act()
        return faults.pop()

    # So that the next request has a connection which was used before.
    map("@row", ["first"], batch=True)
    any_api.batches.intercept, any_api.page_size = intercept, 1
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert (billed(any_api), len(any_api.batches.all)) == ([*ROWS, "first"], 2)


@pytest.mark.parametrize("was_created", [True, False])
def test_someone_elses_batch_of_the_same_size_is_neither_taken_nor_deleted(connect, was_created):
    server = connect("anthropic", validate=False)
    service, server.default, others = server.batches, echo, []

    def intercept(seen, act):
        if not is_create(seen) or others:
            return act()
        if was_created:
            act()
        body = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "x"}]}
        others.append(
            service.add(Seen("", "", {}, seen.headers, b""), "/v1/messages", dict.fromkeys("123", body))
        )
        return Fail(504)

    service.intercept, service.polls_needed = intercept, 12
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert (billed(server), service.listed()) == ([*ROWS, "x", "x", "x"], others)


def test_two_jobs_at_once_share_one_batch(any_api):
    any_api.batches.polls_needed = 10
    with concurrent.futures.ThreadPoolExecutor() as pool:
        jobs = [pool.submit(map, "@row", ROWS, batch=True) for _ in range(2)]
    assert [job.result() for job in jobs] == [echoed(ROWS)] * 2
    assert (billed(any_api), len(usage())) == (ROWS, 3)


def test_a_refresh_that_was_stopped_is_finished_without_fresh(openai):
    map("@row", ROWS)
    openai.default = Say("new")
    leave_running(openai, ROWS, fresh=True)
    assert map("@row", ROWS, batch=True) == ["new"] * 3
    assert len(openai.batches.all) == 1


def test_emptying_the_store_does_not_forget_a_running_batch(openai):
    leave_running(openai, ROWS)
    clear_answers()
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert len(openai.batches.all) == 1


def test_cancelling_keeps_the_finished_rows_and_the_next_run_asks_for_the_rest(any_api):
    any_api.batches.work(leave_running(any_api, ROWS), rows=1)
    any_api.batches.polls_needed = None
    assert "being cancelled" in report_text(*cancel_batch(recorded()[0].id))
    any_api.batches.polls_needed = 1
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert billed(any_api) == ROWS


def test_a_job_that_is_waiting_does_not_undo_a_cancel(any_api):
    service = any_api.batches

    def intercept(seen, act):
        if service.all and not service.all[0].is_over:
            service.finish(service.all[0], "cancelled", rows=1)
        return act()

    service.intercept = intercept
    with pytest.warns(UserWarning, match="2 rows failed"):
        assert map("@row", ROWS, batch=True) == ["<a>", None, None]
    assert len(service.all) == 1


def test_a_batch_that_the_provider_denies_is_bought_again_only_on_request(any_api):
    leave_running(any_api, ROWS).is_deleted = True
    with pytest.raises(RequestRejected, match="batches cancel"):
        map("@row", ROWS, batch=True)
    assert len(any_api.batches.all) == 1
    assert "given up" in report_text(*cancel_batch(recorded()[0].id))
    assert map("@row", ROWS, batch=True) == echoed(ROWS)


def test_the_list_shows_progress_and_forgets_only_what_is_old_and_taken(openai, monkeypatch):
    assert "No batch" in listing()
    map("@row", ["z"], batch=True)
    openai.batches.work(leave_running(openai, ROWS), rows=2)
    openai.batches.polls_needed = None
    assert "2 of 3" in listing()
    openai.batches.polls_needed, later = 1, time.time() + 40 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert "completed; 3 saved for its job" in listing()
    listing()
    assert [batch.rows for batch in recorded()] == [3]
