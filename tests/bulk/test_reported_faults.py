"""What users of other libraries met when they labelled tables."""

import asyncio
import json
import math
import threading
import time

import numpy as np
import pandas as pd
import pytest

from nbprovider import InputError, amap, failed_rows, map
from tests.bulk.echo import echo, echoing
from tests.fakes import Fail, Raw, Say
from tests.support.providers import eventually

NOW = {"retry-after-ms": "1"}
OPENAI_TOKENS, CLAUDE_OUTPUT = "x-ratelimit-{}-tokens", "anthropic-ratelimit-output-tokens-{}"


class Limited:
    """An account that has little left of its minute, and refuses a call that does not fit."""

    def __init__(self, spelling, per_second, left, usage):
        self.spelling, self.per_second, self.left, self.usage = spelling, per_second, left, usage
        self.refused, self._refilled, self._lock = 0, None, threading.Lock()

    def __call__(self, seen):
        cost = sum(self.usage.values())
        with self._lock:
            now = time.monotonic()
            self.left += (now - (self._refilled or now)) * self.per_second
            self._refilled, short = now, max(0, cost - self.left)
            self.left -= 0 if short else cost
            self.refused += bool(short)
            figures = {"limit": self.per_second * 60, "remaining": int(self.left)}
        headers = {self.spelling.format(name): str(figure) for name, figure in figures.items()}
        if short:
            wait = {"retry-after-ms": str(math.ceil(1000 * short / self.per_second))}
            return Fail(429, "Rate limit reached.", headers=headers | wait)
        return Say("ok", usage=self.usage, headers=headers)


@pytest.mark.parametrize(
    ("host", "spelling", "usage"),
    [
        ("openai", OPENAI_TOKENS, {"input": 990, "output": 10}),
        ("anthropic", CLAUDE_OUTPUT, {"input": 0, "output": 1000}),
    ],
    ids=["long prompts", "long answers"],
)
def test_a_limit_on_tokens_loses_no_row(connect, host, spelling, usage):
    connect(host).default = account = Limited(spelling, 30_000, 25_000, usage)
    assert map("@row", range(70)) == ["ok"] * 70
    assert account.refused <= 3


async def test_jobs_that_run_at_once_share_the_limit(connect):
    connect().default = account = Limited(OPENAI_TOKENS, 30_000, 25_000, {"input": 990, "output": 10})
    results = await asyncio.gather(*(amap(f"{job} @row", range(20), concurrency=4) for job in range(4)))
    assert results == [["ok"] * 20] * 4
    assert account.refused <= 3


def test_a_row_larger_than_the_whole_limit_fails_alone_and_at_once(connect):
    server = echoing(connect)
    headers = {"x-ratelimit-limit-tokens": "30000", "x-ratelimit-remaining-tokens": "30000"}
    too_large = (
        "Request too large for small in organization org-1 on tokens per min (TPM): Limit 30000, "
        "Requested 50000. The input or output tokens must be reduced in order to run successfully."
    )
    refusal = Fail(429, too_large, "rate_limit_exceeded", headers)
    server.default = lambda seen: refusal if len(seen.prompt) > 9 else Say("ok", headers=headers)
    with pytest.warns(match="1 row failed"):
        assert map("@row", ["a", "word " * 50_000, "b"], concurrency=1) == ["ok", None, "ok"]
    assert "too large" in failed_rows()[0].reason
    assert len(server.requests) == 3


def test_a_rate_limit_that_calls_itself_a_credit_limit_is_waited_out(connect):
    server = echoing(connect)
    message = "Request was rejected due to request rate limiting. Your rate limits are 600 RPM (10 QPS)."
    error = {"error": {"message": message, "type": "credit_limit", "param": None, "code": None}}
    server.queue(Raw(json.dumps(error).encode(), 429, "application/json", NOW))
    assert map("@row", ["a", "b"]) == ["<a>", "<b>"]


def test_an_overloaded_provider_is_tried_again(connect):
    server = connect("anthropic")
    server.queue(*[Fail(529, "Overloaded", headers=NOW)] * 6)
    assert map("@row", range(3)) == ["ok"] * 3


def test_one_slow_row_holds_up_no_other(connect):
    server = echoing(connect)

    def answer(seen):
        if seen.prompt == "0":
            eventually(lambda: len(server.requests) == 200)
        return echo(seen)

    server.default = answer
    assert map("@row", range(200), concurrency=4) == [f"<{n}>" for n in range(200)]


@pytest.mark.parametrize("change", [{"temperature": 0.5}, {"max_tokens": 50}, {"system": "Be brief."}])
def test_a_changed_setting_is_not_answered_from_the_store(connect, change):
    server = echoing(connect)
    map("@row", ["a"])
    map("@row", ["a"], **change)
    assert len(server.requests) == 2


@pytest.mark.parametrize("holder", [list, np.array, pd.Series, lambda names: pd.DataFrame({"path": names})])
def test_rows_that_only_name_files_are_refused_whatever_holds_them(connect, tmp_path, holder):
    server, file = echoing(connect), tmp_path / "invoice.txt"
    file.write_text("Acme owes 3.")
    with pytest.raises(InputError, match="name files"):
        map("Read @row", holder([str(file)]))
    assert not server.requests


def test_the_name_of_a_file_can_be_sent_on_purpose(connect, tmp_path):
    echoing(connect)
    (file := tmp_path / "invoice.txt").write_text("Acme owes 3.")
    assert map("@path: @text", [{"path": str(file), "text": "Hi"}]) == [f"<{file}: Hi>"]
    assert map("@row", [repr(str(file))]) == [f"<{str(file)!r}>"]


def test_a_sum_goes_with_its_label_though_the_index_has_no_name(connect):
    echoing(connect)
    answers = map("@row", pd.DataFrame({"Oslo": [1], "Lima": [1]}).sum())
    assert "Oslo" in answers["Oslo"] and "Lima" in answers["Lima"]


@pytest.mark.parametrize(("provider", "table"), [("ollama", "options"), ("gemini", "generationConfig")])
def test_a_temperature_in_the_wires_own_table_makes_separate_draws(connect, provider, table):
    server = echoing(connect, type=provider)
    map("@row", ["a"] * 3, params={table: {"temperature": 1}})
    assert len(server.requests) == 3
