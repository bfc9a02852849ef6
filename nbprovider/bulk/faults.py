"""Whose fault a failure is: one row's, or the whole job's."""

import re

from nbprovider import errors

# After this many failures with no success between them, a few distant rows decide whether to go on.
SUSPICIOUS_STREAK = 8
_FLAGGED = re.compile("moderat|flagged", re.IGNORECASE)


class Faults:
    def __init__(self) -> None:
        self.streak = 0
        self.last: errors.NbProviderError | None = None
        self._has_answered = False

    def note_success(self) -> None:
        self.streak, self._has_answered = 0, True

    def note_failure(self, error: errors.NbProviderError, *, some_row_done: bool) -> None:
        """Once any row has an answer, the prompt is known to be sound, and only the service can be broken."""
        if _is_the_services(error) or not some_row_done:
            self.streak += 1
            self.last = error

    def stops_job(self, error: errors.NbProviderError) -> bool:
        """Whether this one failure is proof that no other row can succeed."""
        match error:
            case errors.AuthenticationFailed():
                return not (error.status == 403 and _FLAGGED.search(error.message))
            case (
                errors.QuotaExhausted()
                | errors.BudgetExceeded()
                | errors.ConfigError()
                | errors.ReplayError()
            ):
                return True
            case errors.TimedOut():
                return False
            case errors.Unreachable() | errors.RequestRejected(status=404):
                return not self._has_answered
        return False

    def shared_by_all(self) -> errors.NbProviderError | None:
        """For a job in which no row succeeded: the provider's error, unless the rows may be to blame."""
        error = self.last
        if not isinstance(error, errors.ProviderError) or isinstance(error, errors.ContextOverflow):
            return None
        return error if self.streak > 1 or _is_the_services(error) else None


def _is_the_services(error: errors.NbProviderError) -> bool:
    if isinstance(error, errors.RequestRejected | errors.AuthenticationFailed):
        return error.status == 404
    return isinstance(error, errors.ProviderError)
