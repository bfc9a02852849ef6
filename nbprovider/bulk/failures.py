"""The failed rows and the details of a job, kept beside results that are plain Series and lists."""

from collections import deque
from typing import Any, NamedTuple

from nbprovider.bulk.details import Provenance
from nbprovider.bulk.jobs import Jobs
from nbprovider.bulk.partitions import is_partitioned, not_on_dask
from nbprovider.errors import InputError

_JOBS_KEPT = 16


class FailedRow(NamedTuple):
    position: int
    # The row's index label, or its position where there is no index.
    label: Any
    reason: str


_latest: list[FailedRow] = []
_by_result: deque[tuple[Any, list[FailedRow], Provenance]] = deque(maxlen=_JOBS_KEPT)


def failed_rows(result: Any = None) -> list[FailedRow]:
    """The failed rows of the job that gave `result`, or of the latest job, in the input's order."""
    return list(_latest if result is None else _kept(result, "failed_rows")[0])


def details(result: Any) -> Any:
    """A frame with a row for each of `result`: model, cost, tokens, agreement, failure, bought_at, reused.

    With several prompts or models, their rows follow one another.
    """
    return _kept(result, "details")[1].frame()


def _kept(result: Any, called: str) -> tuple[list[FailedRow], Provenance]:
    for known, failed, provenance in _by_result:
        if known is result:
            return failed, provenance
    if is_partitioned(result):
        raise not_on_dask(f"`{called}`")
    raise InputError(
        f"This {type(result).__name__} is not the result of one of the last {_JOBS_KEPT} jobs.",
        "Pass the object that `-o`, `map` or `evaluate` gave, not a copy or a column. "
        "`failed_rows()` lists those of the latest job.",
    )


def conclude(jobs: Jobs, result: Any) -> Any:
    """Returns the result, once its failed rows and its details are noted."""
    _latest.clear()
    for candidate in jobs.candidates:
        reasons, whose = candidate.reasons(), f"{candidate.name}: " * bool(candidate.name)
        positions = [jobs.truth.positions[at] for at in reasons] if jobs.truth else list(reasons)
        labels = jobs.rows.labels(positions)
        _latest.extend(map(FailedRow, positions, labels, (whose + reason for reason in reasons.values())))
    _latest.sort(key=lambda row: row.position)
    provenance = Provenance.of(jobs.candidates, jobs.rows.data, jobs.truth.positions if jobs.truth else None)
    _by_result.append((result, list(_latest), provenance))
    return result
