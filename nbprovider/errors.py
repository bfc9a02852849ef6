"""Every error names its cause and, where there is one, the remedy. None holds a key.

NbProviderError
├── InputError
├── ConfigError
│   └── ProviderNotConfigured
├── LoginFailed
├── ProviderError
│   ├── AuthenticationFailed     stop
│   ├── QuotaExhausted           fall back
│   │   └── UsageLimitReached
│   ├── RateLimited              retry, then fall back
│   ├── Unavailable              retry, then fall back
│   │   ├── BrokenStream
│   │   ├── GenerationFailed
│   │   └── EmptyResponse
│   ├── Unreachable              fall back
│   │   └── TimedOut
│   ├── UnreadableResponse       fall back
│   └── RequestRejected          fall back
│       └── ContextOverflow
├── OutputTruncated
├── MalformedOutput
├── TooManyToolRounds
├── BudgetExceeded
└── ReplayError
"""

from collections.abc import Sequence
from typing import Any

from nbprovider.redaction import mask

# A terminal would obey these, and part of an error's text comes from a remote service.
_CONTROL_CHARACTERS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - {0x09, 0x0A})


class NbProviderError(Exception):
    def __init__(self, cause: str, remedy: str = "") -> None:
        self.cause = mask(cause).translate(_CONTROL_CHARACTERS)
        self.remedy = mask(remedy).translate(_CONTROL_CHARACTERS)
        super().__init__(self.cause)

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses have their own signatures, and errors cross processes under Dask.
        return type(self).__new__, (type(self), *self.args), self.__dict__

    def _render_traceback_(self) -> list[str]:
        """IPython shows this instead of a traceback; the cell still fails."""
        return f"{type(self).__name__}: {self}".split("\n")


class InputError(NbProviderError):
    """An option, a reference or an attachment cannot be used as given."""


class ConfigError(NbProviderError):
    """The settings, a stored secret or a model id cannot be used."""


class ProviderNotConfigured(ConfigError):
    """A provider lacks its key, sign-in or address. Nothing was sent."""

    def __init__(self, provider: str, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.provider = provider


class LoginFailed(NbProviderError):
    """A sign-in did not finish. Stored credentials are as they were."""


class ProviderError(NbProviderError):
    """`status` is None when there was no HTTP error: no answer, or a failure inside a stream."""

    def __init__(
        self,
        provider: str,
        status: int | None,
        message: str,
        remedy: str = "",
        *,
        retry_after: float | None = None,
    ) -> None:
        self.provider = provider
        self.status = status
        self.message = mask(message)
        self.retry_after = retry_after
        label = f"{provider} ({status})" if status else provider
        shown = " ".join(self.message.split())
        super().__init__(f"{label}: {shown[:600]}{'…' if len(shown) > 600 else ''}", remedy)


class AuthenticationFailed(ProviderError):
    """The provider refused the credentials, or refused them this request."""


class QuotaExhausted(ProviderError):
    """Credit or an allowance is spent, so waiting a little will not help."""


class UsageLimitReached(QuotaExhausted):
    """A subscription's allowance is spent until its window resets."""


class RateLimited(ProviderError):
    """Too many requests for now."""


class Unavailable(ProviderError):
    """The service failed in a way that usually passes."""


class BrokenStream(Unavailable):
    """The response ended before its terminal signal."""


class GenerationFailed(Unavailable):
    """The provider threw away what the model wrote, such as a tool call that it could not read."""


class EmptyResponse(Unavailable):
    """A successful status with no answer in the body."""


class Unreachable(ProviderError):
    """No connection could be made, or the service stayed silent past the timeout."""


class TimedOut(Unreachable):
    """The request was sent, so it may have been billed."""


class UnreadableResponse(ProviderError):
    """The response does not follow the protocol, or is past the size limit."""


class RequestRejected(ProviderError):
    """The provider will not take this request as it is."""


class ContextOverflow(RequestRejected):
    """The prompt is longer than the model's window."""

    # In tokens, if the provider said.
    window: int | None = None


class OutputTruncated(NbProviderError):
    """The response ended in the middle of a tool call. `calls` holds (id, name) pairs only."""

    def __init__(self, calls: Sequence[tuple[str, str]]) -> None:
        self.calls = tuple(calls)
        names = ", ".join(sorted({name for _, name in calls}))
        super().__init__(
            f"The response was cut off while calling {names or 'a tool'}. No call from it was run.",
            "Raise --max-tokens, or ask for the work in smaller steps.",
        )


class MalformedOutput(NbProviderError):
    """The model's output could not be made into what was asked for."""


class TooManyToolRounds(NbProviderError):
    """The model kept calling tools past the limit."""


class BudgetExceeded(NbProviderError):
    """A request was refused, unsent, because it could break the spending limit."""


class ReplayError(NbProviderError):
    """A stored answer is missing while offline, or cannot be read."""
