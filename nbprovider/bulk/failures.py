"""The rows that failed, kept beside results that are plain Series and lists."""

from collections import deque
from typing import Any, NamedTuple

from nbprovider.bulk.job import Job
from nbprovider.errors import InputError

_JOBS_KEPT = 16


class FailedRow(NamedTuple):
    position: int
    # The row's index label, or its position where there is no index.
    label: Any
    reason: str


_latest: list[FailedRow] = []
_by_result: deque[tuple[Any, list[FailedRow]]] = deque(maxlen=_JOBS_KEPT)


def failed_rows(result: Any = None) -> list[FailedRow]:
    """The failed rows of the job that gave `result`, or of the latest job, in the input's order."""
    if result is None:
        return list(_latest)
    for known, failed in _by_result:
        if known is result:
            return list(failed)
    raise InputError(
        f"This {type(result).__name__} is not the result of one of the last {_JOBS_KEPT} jobs.",
        "Pass the object that `-o` or `map` gave, not a copy or a column. "
        "`failed_rows()` lists those of the latest job.",
    )


def conclude(job: Job) -> Any:
    """The job's result, with its failed rows noted."""
    result, reasons = job.result(), dict(job.outcomes.reasons)
    positions = sorted(reasons)
    labels = job.rows.labels(positions)
    _latest[:] = [FailedRow(at, label, reasons[at]) for at, label in zip(positions, labels, strict=True)]
    _by_result.append((result, list(_latest)))
    return result
