"""Retry, fall back or stop: the only place that decides."""

import math
import random
from typing import Literal

from nbprovider import errors
from nbprovider.wire.quirks import Quirks

LONGEST_WAIT_SECONDS = 60.0
FIRST_WAIT_SECONDS = 4.0
# For a lost connection, an empty body or a slip of the model, which say nothing of the service's load.
FIRST_SHORT_WAIT_SECONDS = 1.0

Step = Literal["retry", "fall_back", "stop"]


def next_step(error: errors.ProviderError, quirks: Quirks, *, retries_left: bool, shown: bool) -> Step:
    if shown or isinstance(error, errors.AuthenticationFailed):
        return "stop"
    transient = isinstance(error, errors.RateLimited | errors.Unavailable) and error.retry_after != math.inf
    if transient and retries_left:
        return "retry"
    if (
        quirks.leaves_only_on_quota
        and error.status != 402
        and not isinstance(error, errors.UsageLimitReached)
    ):
        return "stop"
    return "fall_back"


def wait_before(retry: int, error: errors.ProviderError) -> float:
    """Seconds to wait before retry number `retry`, counted from 1."""
    seconds = error.retry_after
    if seconds is None:
        short = isinstance(error, errors.BrokenStream | errors.EmptyResponse | errors.GenerationFailed)
        seconds = (FIRST_SHORT_WAIT_SECONDS if short else FIRST_WAIT_SECONDS) * 2 ** min(retry - 1, 16)
    seconds = min(seconds, LONGEST_WAIT_SECONDS)
    return seconds + random.random() * min(seconds, 1.0)
