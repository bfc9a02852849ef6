"""`map` and `amap`: one prompt, once per row."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any, Unpack

from nbprovider.bulk.failures import conclude
from nbprovider.bulk.job import Job
from nbprovider.bulk.partitions import is_partitioned, map_partitions
from nbprovider.bulk.prompts import Task
from nbprovider.bulk.summary import cautions, reuse, sample_outlook
from nbprovider.engine.options import BulkOptions, refuse_unnamed
from nbprovider.errors import InputError
from nbprovider.runtime import bridge

_EXAMPLE = 'map("Classify: @text", frame, model="openai")'


def map(prompt: str, data: Any, *unnamed: object, **options: Unpack[BulkOptions]) -> Any:
    """Ask `prompt` of each row of `data`, where `@column` and `@row` are the row's values. Blocks.

    It takes the options of `ask`, and `sample`, `concurrency` and `max_estimate`. The answers come in the
    input's order and kind of container. A failed row is a missing value. An error that stops the job has
    the finished rows as its `partial`. On a Dask collection the result is lazy, and `reasons` adds a
    column that says why a row failed.
    """
    refuse_unnamed("map", unnamed, _EXAMPLE)
    if is_partitioned(data):
        return map_partitions(Task(prompt, options), data)
    with _job(Task(prompt, options), data) as job:
        bridge.follow(job.run)
    return _finished(job)


async def amap(prompt: str, data: Any, *unnamed: object, **options: Unpack[BulkOptions]) -> Any:
    """`map`, awaited."""
    refuse_unnamed("amap", unnamed, f"a{_EXAMPLE}")
    if is_partitioned(data):
        return map_partitions(Task(prompt, options), data)
    with _job(Task(prompt, options), data) as job:
        await bridge.finish(job.run)
    return _finished(job)


@contextlib.contextmanager
def _job(task: Task, data: Any) -> Iterator[Job]:
    """Whatever stops it keeps the finished rows."""
    if task.options.get("reasons"):
        raise InputError("`reasons` is for Dask.", "Here `nbprovider.failed_rows()` lists them.")
    job = Job(task, data)
    try:
        yield job
    except BaseException as error:
        vars(error)["partial"] = conclude(job)
        raise


def _finished(job: Job) -> Any:
    result = conclude(job)
    if job.is_sample:
        print(sample_outlook(job), *job.prompts.cache_hints)
    if said := reuse(job):
        # A script's own output may be data.
        print(said, file=sys.stderr)
    for caution in cautions(job):
        warnings.warn(caution, stacklevel=3)
    return result
