"""`map` and `amap`: one prompt, once per row."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from nbprovider.bulk.failures import conclude
from nbprovider.bulk.job import Job, Limits
from nbprovider.bulk.partitions import is_partitioned, map_partitions
from nbprovider.bulk.projection import MAX_ESTIMATE
from nbprovider.bulk.questions import Task
from nbprovider.bulk.summary import cautions, sample_outlook
from nbprovider.engine.options import Options
from nbprovider.errors import InputError
from nbprovider.runtime import bridge
from nbprovider.spelling import suggest


def map(
    prompt: str,
    data: Any,
    *,
    sample: int | None = None,
    concurrency: int | None = None,
    max_estimate: float = MAX_ESTIMATE,
    reasons: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Ask `prompt` of each row of `data`, where `@column` and `@row` are the row's values. Blocks.

    The answers come in the input's order and kind of container. A failed row is a missing value.
    An error that stops the job has the finished rows as its `partial`. On a Dask collection the
    result is lazy, and `reasons` adds a column that says why a row failed.
    """
    _check_keywords(options)
    task, limits = Task(prompt, options), Limits(sample, concurrency, max_estimate)
    if is_partitioned(data):
        return map_partitions(task, data, limits, reasons=reasons)
    if reasons:
        raise InputError("`reasons` is for Dask.", "Here `nbprovider.failed_rows()` lists them.")
    job = Job(task, data, limits)
    with _keeping_finished_rows(job):
        bridge.follow(job.run)
    return _finished(job)


async def amap(
    prompt: str,
    data: Any,
    *,
    sample: int | None = None,
    concurrency: int | None = None,
    max_estimate: float = MAX_ESTIMATE,
    **options: Unpack[Options],
) -> Any:
    """`map`, awaited."""
    _check_keywords(options)
    task, limits = Task(prompt, options), Limits(sample, concurrency, max_estimate)
    if is_partitioned(data):
        return map_partitions(task, data, limits)
    job = Job(task, data, limits)
    with _keeping_finished_rows(job):
        await bridge.finish(job.run)
    return _finished(job)


def _check_keywords(given: Iterable[str]) -> None:
    known = ["sample", "concurrency", "max_estimate", "reasons", *Options.__annotations__]
    for name in given:
        if name not in known:
            raise InputError(f"Unknown option `{name}`.", suggest(name, known))


@contextlib.contextmanager
def _keeping_finished_rows(job: Job) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        vars(error)["partial"] = conclude(job)
        raise


def _finished(job: Job) -> Any:
    result = conclude(job)
    if job.is_sample:
        print(sample_outlook(job), *job.questions.cache_hints)
    for caution in cautions(job):
        warnings.warn(caution, stacklevel=3)
    return result
