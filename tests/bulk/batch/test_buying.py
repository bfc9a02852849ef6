"""Rows bought in batches: the same answers, checks and store as live ones."""

import json

import pandas as pd
import polars as pl
import pytest

from nbprovider import (
    ConfigError,
    InputError,
    ProviderError,
    RequestRejected,
    failed_rows,
    map,
    replay,
    usage,
)
from tests.bulk.batch.support import billed, echoed, is_create, leave_running, left_at_provider
from tests.bulk.echo import echo
from tests.fakes import Drop, Fail, Raw, Say

ROWS = ["a", "b", "c"]


def test_batch_and_live_rows_mix_and_nothing_is_left_behind(any_api, home):
    rows = ["a", 'new\nline \u2028 "é" 🙂', "a", "secret words"]
    assert map("@row", ["a"], system="Be brief.") == ["<a>"]
    assert map("@row", rows, system="Be brief.", batch=True) == echoed(rows)
    assert map("@row", rows, system="Be brief.") == echoed(rows)
    assert (billed(any_api), len(any_api.requests)) == (sorted({*rows}), 1)
    assert left_at_provider(any_api) == []


@pytest.mark.parametrize(
    "block",
    [
        {"type": "openai", "transport": "chat_completions"},
        {"type": "groq"},
        {"type": "azure", "model": "gpt-6-luna"},
        {"type": "openai_compatible"},
    ],
    ids=lambda block: block["type"],
)
def test_hosts_of_openais_shape(connect, block):
    server = connect(**block)
    server.default = echo
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert (server.rejections, server.requests, server.batches.files) == ([], [], {})


def test_a_line_is_the_live_request_but_for_streaming(any_api):
    any_api.default = Say('{"value": 1}')
    for batch in (False, True):
        map("@row", ["a"], type=int, system="Count.", max_tokens=900, fresh=True, batch=batch)
    live, line = any_api.requests[0], any_api.batches.billed[0]
    assert live.json | {"stream": False} == line.json | {"stream": False}
    assert live.headers.get("anthropic-version") == line.headers.get("anthropic-version")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(openai, frame):
    assert list(map("@text", frame({"text": ROWS}), batch=True)) == echoed(ROWS)


def test_an_answer_that_does_not_fit_is_corrected_in_the_next_batch(any_api):
    def answer(seen):
        first = seen.turns[0][1]
        fits = first.startswith("a") or (first.startswith("b") and "not valid" in seen.prompt)
        return Say('{"value": 7}' if fits else '{"value": "seven"}')

    any_api.default = answer
    with pytest.warns(UserWarning, match="1 row failed"):
        assert map("@row", ROWS, type=int, batch=True) == [7, 7, None]
    assert "does not fit the type" in failed_rows()[0].reason
    assert [len(batch.lines) for batch in any_api.batches.all] == [3, 2, 1, 1]
    assert map("@row", ROWS[:2], type=int) == [7, 7]
    assert any_api.requests == []


def test_passing_failures_are_asked_again_and_lasting_ones_by_the_next_run(any_api):
    steps = {"b": [Fail(500)], "c": [Fail(400, "No such thing.")], "d": [Say("No.", stop="refusal")]}
    any_api.default = lambda seen: steps[seen.prompt].pop() if steps.get(seen.prompt) else echo(seen)
    with pytest.warns(UserWarning, match="2 rows failed"):
        assert map("@row", list("abcd"), batch=True) == ["<a>", "<b>", None, None]
    assert ["No such thing" in failed_rows()[0].reason, "refused" in failed_rows()[1].reason] == [True, True]
    assert map("@row", list("abcd"), batch=True) == echoed("abcd")


@pytest.mark.parametrize("finished", [0, 2])
def test_expired_rows_are_asked_again(any_api, finished):
    any_api.batches.finish(leave_running(any_api, ROWS), "expired", rows=finished)
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert billed(any_api) == ROWS


def test_a_batch_that_ends_well_with_every_row_refused_raises_the_reason(any_api):
    any_api.default = Fail(400, "This model is not offered in batches.")
    with pytest.raises(RequestRejected, match="not offered in batches"):
        map("@row", ROWS, batch=True)
    assert left_at_provider(any_api) == []


def test_a_live_job_asks_for_the_rows_that_a_batch_refused(openai):
    openai.default = Fail(400, "This model is not offered in batches.")
    openai.batches.finish(leave_running(openai, ROWS))
    openai.default = echo
    assert map("@row", ROWS) == echoed(ROWS)


def test_a_create_that_always_fails_ends_the_job_with_nothing_held(any_api):
    any_api.batches.intercept = lambda seen, act: Fail(500, "Broken.") if is_create(seen) else act()
    with pytest.raises(ProviderError, match="Broken"):
        map("@row", ROWS, batch=True)
    assert (left_at_provider(any_api), len(usage(since="1d"))) == ([], 0)


def test_a_field_that_we_added_gives_way(openai):
    refusal = Fail(400, "Unknown parameter: 'prompt_cache_key'.")
    openai.default = lambda seen: refusal if "prompt_cache_key" in seen.json else echo(seen)
    assert map("@row", ROWS, batch=True) == echoed(ROWS)


def test_large_jobs_are_split_by_rows_and_by_bytes(openai, monkeypatch):
    monkeypatch.setattr("nbprovider.bulk.batch.buyer.MOST_ROWS", 3)
    monkeypatch.setattr("nbprovider.wire.batches.BatchApi.most_bytes", 5000)
    rows = [*"abcd", "x" * 3000, "y" * 3000, "z" * 6000]
    with pytest.warns(UserWarning, match="1 row failed"):
        assert map("@row", rows, batch=True) == [*echoed(rows[:-1]), None]
    assert [len(batch.lines) for batch in openai.batches.all] == [3, 2, 1]


def test_a_job_larger_than_the_accounts_queue_goes_in_turns(any_api):
    any_api.batches.queue_rows, rows = 7, [f"r{number:02}" for number in range(40)]
    assert map("@row", rows, batch=True) == echoed(rows)
    assert billed(any_api) == rows


def test_a_queue_with_no_room_at_all_ends_the_job(any_api):
    any_api.batches.queue_rows = 0
    with pytest.raises(ProviderError, match=r"limit|queue|exhausted"):
        map("@row", ROWS, batch=True)
    assert left_at_provider(any_api) == []


def test_the_wait_outlasts_a_lost_network_and_a_passing_404(any_api):
    faults = [
        Fail(404),
        Fail(404),
        *[Drop()] * 8,
        Fail(503),
        Fail(429),
        Raw(b"<html>Sign in", 200, "text/html"),
    ]
    any_api.batches.intercept = lambda seen, act: faults.pop() if faults and seen.method == "GET" else act()
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert billed(any_api) == ROWS


def spoiling(server, spoil, times):
    """The first so many downloads are changed."""
    left = [spoil] * times

    def intercept(seen, act):
        step = act()
        if seen.path.endswith(("/content", "/results")) and left:
            return Raw(left.pop()(step.body), content_type="application/x-jsonl")
        return step

    server.batches.intercept = intercept


def test_results_that_come_short_are_fetched_again(openai):
    spoiling(openai, lambda body: body[: len(body) // 2], times=1)
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert billed(openai) == ROWS


def test_one_bad_line_costs_no_other_and_is_not_bought_again_unasked(openai):
    spoiling(openai, lambda body: b"{oops" + body, times=9)
    with pytest.warns(UserWarning, match="1 row failed|were not deleted"):
        assert map("@row", ROWS, batch=True) == ["<a>", "<b>", None]
    assert (billed(openai), len(openai.batches.files)) == (ROWS, 2)


def test_repeated_and_unknown_lines_are_not_billed(openai):
    spoiling(openai, lambda body: b"\xef\xbb\xbf" + body * 2 + b'\r\n{"custom_id": "other"}\n[]', times=1)
    assert map("@row", ROWS, batch=True) == echoed(ROWS)


def test_a_row_with_status_zero_is_no_answer(openai):
    def blank_first(body):
        first, rest = body.split(b"\n", 1)
        return (
            json.dumps(json.loads(first) | {"response": {"status_code": 0, "body": {}}}).encode()
            + b"\n"
            + rest
        )

    spoiling(openai, blank_first, times=1)
    assert map("@row", ROWS, batch=True) == echoed(ROWS)


def test_gemini_may_give_its_results_as_a_file_with_a_long_name(connect):
    server = connect("gemini", validate=False)
    server.default, name = echo, "files/batch-" + "x" * 44

    def as_file(seen, act):
        step = act()
        if not (response := (body := json.loads(step.body)).get("response")):
            return step
        entries = response["inlinedResponses"]["inlinedResponses"]
        lines = [json.dumps({"response": entry["response"]} | entry["metadata"]) for entry in entries]
        server.routes[f"/download/v1/{name}:download"] = Raw("\n".join(lines).encode())
        body["response"] = body["metadata"]["output"] = {"responsesFile": name}
        return Raw(json.dumps(body).encode())

    server.batches.intercept = as_file
    assert map("@row", ROWS, batch=True) == echoed(ROWS)


def test_files_that_cannot_be_deleted_are_said_and_cost_no_answer(openai):
    openai.batches.intercept = lambda seen, act: Fail(403, "No scope.") if seen.method == "DELETE" else act()
    with pytest.warns(UserWarning, match="not deleted yet"):
        assert map("@row", ROWS, batch=True) == echoed(ROWS)


def test_a_refused_create_leaves_no_file(openai):
    openai.batches.intercept = lambda seen, act: Fail(400, "Hard limit.") if is_create(seen) else act()
    with pytest.raises(RequestRejected, match="Hard limit"):
        map("@row", ROWS, batch=True)
    assert openai.batches.files == {}


def test_a_replay_folder_serves_a_batch_job_offline(openai, tmp_path):
    replay(tmp_path)
    map("@row", ROWS, batch=True)
    replay(tmp_path, offline=True)
    assert map("@row", ROWS, batch=True) == echoed(ROWS)
    assert len(openai.batches.all) == 1


@pytest.mark.parametrize(
    ("block", "options", "said"),
    [
        ({"type": "openai"}, {"tools": [echoed]}, "with --tool"),
        ({"type": "openai"}, {"tools": ["web"]}, "with --tool"),
        ({"type": "openai"}, {"fallback": True}, "with --fallback"),
        ({"type": "openai"}, {"fast": True}, "with --fast"),
        ({"type": "openai"}, {"tier": "flex"}, "with --tier"),
        ({"type": "openai"}, {"params": {"service_tier": "flex"}}, "with --param service_tier"),
        ({"type": "openai"}, {"effort": "adaptive"}, "has no effort"),
        ({"type": "openrouter"}, {}, "`openrouter` has no batch API"),
        ({"type": "gemini", "transport": "chat_completions"}, {}, "no batch over chat_completions"),
    ],
)
def test_what_cannot_work_is_refused_by_name(connect, block, options, said):
    server = connect(**block, validate=False)
    with pytest.raises(InputError, match=said):
        map("@row", ROWS, batch=True, **options)
    assert server.requests + server.other_requests == []


def test_dask_is_refused_by_name(openai):
    import dask.dataframe as dd

    with pytest.raises(InputError, match="--batch cannot be used on a Dask"):
        map("@text", dd.from_pandas(pd.DataFrame({"text": ROWS})), batch=True)


def test_a_custom_endpoint_with_no_batch_api(connect):
    connect().batches.intercept = lambda seen, act: Fail(404, "Not Found")
    with pytest.raises(ConfigError, match="has no batch API at its address"):
        map("@row", ROWS, batch=True)
