"""What to tell the user about batches that are not over."""

from collections.abc import Sequence
from typing import NamedTuple

from nbprovider.context.described import count
from nbprovider.store.batches import Batch

QUEUE = "the account's queue"


class Outstanding(NamedTuple):
    """What one job still has to get."""

    batches: list[Batch]
    unsent_rows: int
    # What has no room for the unsent rows, and the latest passing failure. Either may be blank.
    held_back_by: str
    trouble: str


def named(batches: Sequence[Batch]) -> str:
    return batches[0].name if len(batches) == 1 else f"{len(batches):,} batches"


def finished(jobs: Sequence[Outstanding]) -> int:
    """The requests that the provider is done with, and gives us only once their batch is over."""
    return sum(batch.finished for batch in _running(jobs))


def status(jobs: Sequence[Outstanding]) -> str:
    said = ["Submitting…"]
    if batches := _running(jobs):
        total, ready = sum(batch.rows for batch in batches), finished(jobs)
        states = ", ".join(dict.fromkeys(batch.shown_state for batch in batches))
        done = f"{ready:,} of {total:,} requests finished" if ready else count(total, "request")
        said = [f"Waiting for {named(batches)}: {done}, {states}."]
        said.append("It can take a day. Stop leaves it running, and the same job collects it.")
    if held := [job for job in jobs if job.unsent_rows and job.held_back_by]:
        rows, limit = count(sum(job.unsent_rows for job in held), "row"), held[0].held_back_by
        said.append(
            f"Not submitted yet: {rows}, for want of room in {limit}. Only a running job submits them."
        )
        said += ["A low --max-tokens lets more go at once."] * (limit != QUEUE)
    return " ".join([*said, *dict.fromkeys(job.trouble for job in jobs if job.trouble)])


def left_running(jobs: Sequence[Outstanding]) -> list[str]:
    """For jobs that have stopped."""
    if not (batches := _running(jobs)):
        return []
    unsent = sum(job.unsent_rows for job in jobs)
    rest = f", and {unsent:,} not submitted" if unsent else ""
    return [
        f"{count(sum(batch.rows for batch in batches), 'request')} left running in {named(batches)}{rest}. "
        "Run the same job with --batch to go on, or see `%llm batches`."
    ]


def _running(jobs: Sequence[Outstanding]) -> list[Batch]:
    return [batch for job in jobs for batch in job.batches if batch.may_be_running]
