"""`map`, `amap` and `evaluate`: a prompt, once per row."""

import asyncio
import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO, Unpack

from nbprovider.bulk.failures import conclude
from nbprovider.bulk.jobs import Jobs
from nbprovider.bulk.partitions import is_partitioned, map_partitions, not_on_dask
from nbprovider.bulk.progress import TextProgress
from nbprovider.bulk.prompts import Task
from nbprovider.bulk.scoring.scores import Scores
from nbprovider.bulk.sending import GRACE_SECONDS
from nbprovider.bulk.summary import cautions, doubts, reuse, sample_outlook
from nbprovider.context.described import is_a
from nbprovider.engine.options import BulkOptions, refuse_unnamed
from nbprovider.engine.run import unheard
from nbprovider.errors import InputError
from nbprovider.runtime import bridge

Show = Callable[[object], None]

_EXAMPLE = 'map("Classify: @text", frame, model="openai")'
_EVALUATION = 'evaluate(["Classify: @text"], frame, truth="label", type=Topic)'


def map(prompt: str, data: Any, *unnamed: object, **options: Unpack[BulkOptions]) -> Any:
    """Ask `prompt` of each row of `data`, where `@column` and `@row` are the row's values. Blocks.

    It takes the options of `ask`, and those of a bulk run, such as `sample`, `models`, `repeat` and `truth`.
    The answers come in the input's order and kind of container. A failed row is a missing value. An error
    that stops the job has the finished rows as its `partial`. On a Dask collection the result is lazy, and
    `reasons` adds a column that says why a row failed.
    """
    refuse_unnamed("map", unnamed, _EXAMPLE)
    if is_partitioned(data):
        return map_partitions(Task(prompt, options), data)
    jobs = Jobs([Task(prompt, options)], data)
    with _shown(jobs, jobs.result) as show:
        bridge.follow(jobs.run, show, grace=GRACE_SECONDS)
    return _finished(jobs)


async def amap(prompt: str, data: Any, *unnamed: object, **options: Unpack[BulkOptions]) -> Any:
    """`map`, awaited."""
    refuse_unnamed("amap", unnamed, f"a{_EXAMPLE}")
    if is_partitioned(data):
        return map_partitions(Task(prompt, options), data)
    jobs = Jobs([Task(prompt, options)], data)
    with _shown(jobs, jobs.result) as show:
        ticking = asyncio.create_task(_tick(show))
        try:
            await bridge.finish(jobs.run)
        finally:
            ticking.cancel()
            # After a cancellation the rows in flight may still finish, and the result should hold them.
            while jobs.is_busy:
                await asyncio.sleep(bridge.TICK_SECONDS)
                show(())
    return _finished(jobs)


def evaluate(
    prompts: str | Sequence[str], data: Any, *unnamed: object, **options: Unpack[BulkOptions]
) -> Scores:
    """Score each prompt, on each of `models`, against the column `truth`, which is never sent. Blocks.

    It takes the options of `map`. A row with no truth is not asked, and one that fails counts as wrong.
    """
    refuse_unnamed("evaluate", unnamed, _EVALUATION)
    if is_partitioned(data):
        raise not_on_dask("`evaluate`")
    bodies: Sequence[Any] = prompts if isinstance(prompts, list | tuple) else [prompts]
    if not bodies or options.get("truth") is None:
        raise InputError("`evaluate` needs a prompt and a `truth`.", f"Write {_EVALUATION}.")
    jobs = Jobs([Task(body, options) for body in bodies], data, only_to_score=True)
    with _shown(jobs, lambda: None) as show:
        bridge.follow(jobs.run, show, grace=GRACE_SECONDS)
    _remark(jobs, stacklevel=3)
    scores: Scores = conclude(jobs, jobs.scores())
    return scores


async def _tick(show: Show) -> None:
    while True:
        await asyncio.sleep(bridge.TICK_SECONDS)
        show(())


@contextlib.contextmanager
def _shown(jobs: Jobs, partial: Callable[[], Any]) -> Iterator[Show]:
    """With a function that shows the progress. Whatever stops them keeps the finished rows."""
    if jobs.options.get("reasons"):
        raise InputError("`reasons` is for Dask.", "Here `nbprovider.failed_rows()` lists them.")
    view = None if jobs.options.get("progress") is False else _view(jobs)
    try:
        yield view.show if view else unheard
    except BaseException as error:
        vars(error)["partial"] = conclude(jobs, partial())
        if view and jobs.began:
            view.finish(stopped=True)
        raise
    if view:
        view.finish([doubts(jobs)])


def _view(jobs: Jobs) -> TextProgress:
    """A cell redraws a line as a terminal does."""
    stream = _stream()
    return TextProgress(jobs, stream, redraws=stream is sys.stdout or stream.isatty())


def _stream() -> TextIO:
    """A script's own output may be data, and a cell paints stderr red."""
    return sys.stdout if is_a(sys.stdout, "ipykernel.iostream", "OutStream") else sys.stderr


def _finished(jobs: Jobs) -> Any:
    result = conclude(jobs, jobs.result())
    if scores := jobs.scores():
        print(scores, file=_stream())
    _remark(jobs, stacklevel=4)
    return result


def _remark(jobs: Jobs, stacklevel: int) -> None:
    if jobs.is_sample:
        print(sample_outlook(jobs))
    if said := reuse(jobs):
        print(said, file=_stream())
    for caution in cautions(jobs):
        warnings.warn(caution, stacklevel=stacklevel)
