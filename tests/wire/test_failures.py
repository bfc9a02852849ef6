"""Errors as hosts word them: what kind each is, how long it says to wait, and what the user reads."""

import json

import pytest

from nbprovider import errors
from nbprovider.wire.failures import classify
from tests.wire.test_decoding import PROVIDER


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def routed(raw):
    return error("Provider returned error", metadata={"raw": raw, "provider_name": "Acme"})


def classified(status, body, headers=None):
    return classify(PROVIDER, status, headers or {}, json.dumps(body))


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (400, routed("the prompt is too long"), errors.ContextOverflow, "Acme: the prompt is too long"),
        (
            400,
            routed(json.dumps(error("No.", code="context_length_exceeded"))),
            errors.ContextOverflow,
            "No.",
        ),
        (502, routed({"detail": "out of slots"}), errors.Unavailable, "out of slots"),
        (402, error("Busy", metadata={"reason": "in_flight_budget_exhausted"}), errors.RateLimited, "Wait"),
        (
            402,
            error("You requested up to 65536 tokens, but can only afford 30104"),
            errors.QuotaExhausted,
            "--max-tokens",
        ),
        (400, error("You have reached your specified API usage limits."), errors.UsageLimitReached, "limit"),
        (400, error("Budget has been exceeded! Max budget: 10"), errors.UsageLimitReached, "Max budget"),
        (403, error("Key limit exceeded (total limit)."), errors.UsageLimitReached, "raise its limit"),
        (
            429,
            error("Request too large for m: Limit 30000, Requested 61337."),
            errors.ContextOverflow,
            "Send less",
        ),
        (
            None,
            error("TPM: Limit 30000, Requested 61337", code="rate_limit_exceeded"),
            errors.ContextOverflow,
            "Send less",
        ),
        (429, error("Limit 30000, Used 29000, Requested 2000."), errors.RateLimited, "Wait"),
        (408, error("Timeout"), errors.Unavailable, "again"),
        (409, error("Conflict"), errors.Unavailable, "again"),
        (400, error("Failed to call a function.", code="tool_use_failed"), errors.GenerationFailed, "again"),
        (None, error("Bad JSON", failed_generation="{", status_code=400), errors.GenerationFailed, "again"),
        (500, {"error": "error parsing tool call: raw='{'"}, errors.GenerationFailed, "again"),
        (500, error("Conversation roles must alternate"), errors.RequestRejected, "alternate"),
        (
            400,
            error("anthropic-workspace-id is required when authenticating"),
            errors.RequestRejected,
            "wrkspc_",
        ),
        (400, error("exceeded max context length by 9 tokens"), errors.ContextOverflow, "Send less"),
        (
            400,
            {"error": "Bad Request", "message": "no such tenant"},
            errors.RequestRejected,
            "no such tenant",
        ),
        (
            400,
            error("Param Incorrect", param="Not supported model x"),
            errors.RequestRejected,
            "supported model x",
        ),
        (
            422,
            {"detail": [{"input": "x" * 400, "loc": ["body", "n"], "msg": "too big"}]},
            errors.RequestRejected,
            "body.n: too big",
        ),
    ],
)
def test_the_kind_and_the_reason(status, body, kind, words):
    found = classified(status, body)
    assert type(found) is kind and words in str(found)


def test_headers_can_make_a_refusal_passing():
    assert type(classified(402, error("Busy"), {"retry-after": "2"})) is errors.RateLimited
    assert type(classified(400, error("Odd"), {"x-should-retry": "true"})) is errors.Unavailable


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ([error("Quota", details=[{"@type": "google.rpc.RetryInfo", "retryDelay": "53s"}])], 53),
        (error("Please retry in 53.5s."), 53.5),
        (error("Please try again in 1m23.5s. Need more?"), 83.5),
        (error("Try again in 250ms"), 0.25),
        (error("Please retry after 20 seconds."), 20),
        (routed(json.dumps(error("Quota", details=[{"retryDelay": "7s"}]))), 7),
        (error("Please wait 33 seconds before retrying."), 33),
        (error("Slow down", retry_after=37), 37),
        (error("Slow down", retry_after="2027-01-05T10:00:00Z"), None),
        (error("Try again in a moment."), None),
    ],
)
def test_a_wait_that_the_body_states(body, seconds):
    assert classified(429, body).retry_after == seconds


@pytest.mark.parametrize("status", [400, 429])
def test_an_empty_balance_is_spent_credit_under_any_status(status):
    body = error("Your account is suspended due to insufficient balance, please recharge")
    assert type(classified(status, body)) is errors.QuotaExhausted
