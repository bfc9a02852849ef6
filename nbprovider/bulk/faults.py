"""Whose fault a failure is: one row's, or the whole job's."""

import re

from nbprovider import errors

# After this many failures with no success between them, a few distant rows decide whether to go on.
SUSPICIOUS_STREAK = 8
# Where the prompt is known to work, this many answers in a row that do not fit the type are as suspicious.
_MISFIT_STREAK = 32
_FLAGGED = re.compile("moderat|flagged", re.IGNORECASE)


class Faults:
    def __init__(self) -> None:
        self.streak = 0
        self.last: errors.NbProviderError | None = None
        self._has_answered = False
        # Rows since the last success that used up their tries without fitting the type.
        self.misfits = 0

    @property
    def is_suspicious(self) -> bool:
        most_misfits = _MISFIT_STREAK if self._has_answered else SUSPICIOUS_STREAK
        return self.streak >= SUSPICIOUS_STREAK or self.misfits >= most_misfits

    def note_success(self) -> None:
        self.streak, self.misfits, self._has_answered = 0, 0, True

    def note_misfit(self, error: errors.MalformedOutput) -> None:
        """Each is paid for several times over, so these count even where other rows have answers."""
        self.misfits += 1
        self.last = error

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
