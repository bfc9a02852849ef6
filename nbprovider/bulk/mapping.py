"""`map` and `amap`: one prompt, once per row."""

import asyncio
import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TextIO, Unpack

from nbprovider.bulk.failures import conclude
from nbprovider.bulk.job import Job
from nbprovider.bulk.partitions import is_partitioned, map_partitions
from nbprovider.bulk.progress import TextProgress
from nbprovider.bulk.prompts import Task
from nbprovider.bulk.sending import GRACE_SECONDS
from nbprovider.bulk.summary import cautions, reuse, sample_outlook
from nbprovider.context.described import is_a
from nbprovider.engine.options import BulkOptions, refuse_unnamed
from nbprovider.engine.run import unheard
from nbprovider.errors import InputError
from nbprovider.runtime import bridge

Show = Callable[[object], None]

_EXAMPLE = 'map("Classify: @text", frame, model="openai")'


def map(prompt: str, data: Any, *unnamed: object, **options: Unpack[BulkOptions]) -> Any:
    """Ask `prompt` of each row of `data`, where `@column` and `@row` are the row's values. Blocks.

    It takes the options of `ask`, and `sample`, `concurrency`, `max_estimate` and `progress`.
    The answers come in the input's order and kind of container. A failed row is a missing value. An error
    that stops the job has the finished rows as its `partial`. On a Dask collection the result is lazy, and
    `reasons` adds a column that says why a row failed.
    """
    refuse_unnamed("map", unnamed, _EXAMPLE)
    if is_partitioned(data):
        return map_partitions(Task(prompt, options), data)
    with _job(Task(prompt, options), data) as (job, show):
        bridge.follow(job.run, show, grace=GRACE_SECONDS)
    return _finished(job)


async def amap(prompt: str, data: Any, *unnamed: object, **options: Unpack[BulkOptions]) -> Any:
    """`map`, awaited."""
    refuse_unnamed("amap", unnamed, f"a{_EXAMPLE}")
    if is_partitioned(data):
        return map_partitions(Task(prompt, options), data)
    with _job(Task(prompt, options), data) as (job, show):
        ticking = asyncio.create_task(_tick(show))
        try:
            await bridge.finish(job.run)
        finally:
            ticking.cancel()
            # After a cancellation the rows in flight may still finish, and the result should hold them.
            while job.sender.is_busy:
                await asyncio.sleep(bridge.TICK_SECONDS)
                show(())
    return _finished(job)


async def _tick(show: Show) -> None:
    while True:
        await asyncio.sleep(bridge.TICK_SECONDS)
        show(())


@contextlib.contextmanager
def _job(task: Task, data: Any) -> Iterator[tuple[Job, Show]]:
    """With a function that shows its progress. Whatever stops it keeps the finished rows."""
    if task.options.get("reasons"):
        raise InputError("`reasons` is for Dask.", "Here `nbprovider.failed_rows()` lists them.")
    job = Job(task, data)
    view = None if task.options.get("progress") is False else _view(job)
    try:
        yield job, view.show if view else unheard
    except BaseException as error:
        vars(error)["partial"] = conclude(job)
        if view and job.began:
            view.finish(stopped=True)
        raise
    if view:
        view.finish()


def _view(job: Job) -> TextProgress:
    """A cell redraws a line as a terminal does."""
    return TextProgress(job, _stream(), redraws=_is_in_kernel() or sys.stderr.isatty())


def _stream() -> TextIO:
    """A script's own output may be data, and a cell paints stderr red."""
    return sys.stdout if _is_in_kernel() else sys.stderr


def _is_in_kernel() -> bool:
    return is_a(sys.stdout, "ipykernel.iostream", "OutStream")


def _finished(job: Job) -> Any:
    result = conclude(job)
    if job.is_sample:
        print(sample_outlook(job))
    if said := reuse(job):
        print(said, file=_stream())
    for caution in cautions(job):
        warnings.warn(caution, stacklevel=3)
    return result
