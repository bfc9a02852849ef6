"""What to tell the user about a job, in sentences."""

from collections import Counter

from nbprovider.bulk.job import Job
from nbprovider.context.described import count
from nbprovider.costs.money import dollars

_REASONS_SHOWN = 5


def commonest_reasons(job: Job) -> list[tuple[str, int]]:
    return Counter(dict(job.tally.reasons).values()).most_common(_REASONS_SHOWN)


def cautions(job: Job) -> list[str]:
    """Where the result holds less than it seems to."""
    tally, said = job.tally, []
    if tally.failed:
        listing = "`import nbprovider; nbprovider.failed_rows()`"
        said.append(f"{count(tally.failed, 'row')} failed. {listing} lists the reasons.")
    if tally.cut_short:
        said.append(f"{count(tally.cut_short, 'answer')} hit the output limit, and stayed as cut.")
    if shortened := sum(position < tally.total for position in tuple(job.questions.shortened)):
        said.append(f"In {count(shortened, 'row')}, a value was too long to send whole, and was shortened.")
    return said


def sample_outlook(job: Job) -> str:
    """For a finished sample."""
    head = f"This is a sample: the first {job.tally.total:,} of {count(job.rows.count, 'row')}."
    rest = job.project(job.survey.later_demand)
    if rest is None:
        return head if job.survey.later_demand.requests else f"{head} The rest needs no request."
    outlook = f"{head} The rest needs {rest}."
    if rest.cost and job.tally.known_cost:
        outlook += f" With the sample, that is about {dollars(rest.cost + job.tally.known_cost)}."
    return outlook
