"""What to tell the user about a job, in sentences."""

from collections import Counter

from nbprovider.bulk.job import Job
from nbprovider.context.described import count
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.money import dollars

_REASONS_SHOWN = 5


def commonest_reasons(job: Job) -> list[tuple[str, int]]:
    return Counter(dict(job.outcomes.reasons).values()).most_common(_REASONS_SHOWN)


def cautions(job: Job) -> list[str]:
    """Where the result holds less than it seems to."""
    outcomes, said = job.outcomes, []
    if outcomes.failed:
        listing = "`import nbprovider; nbprovider.failed_rows()`"
        said.append(f"{count(outcomes.failed, 'row')} failed. {listing} lists the reasons.")
    if outcomes.cut_short:
        said.append(f"{count(outcomes.cut_short, 'answer')} hit the output limit, and stayed as cut.")
    if shortened := sum(position < outcomes.total for position in tuple(job.prompts.shortened)):
        said.append(
            f"In {count(shortened, 'row')}, a value was too long, and was shortened. --whole sends it all."
        )
    remarks = Counter(
        remark
        for remark, rows in tuple(job.prompts.remarks.items())
        for at in tuple(rows)
        if at < outcomes.total
    )
    remarks.update(dict(outcomes.pdf_notes))
    said += [f"In {count(rows, 'row')}: {remark}." for remark, rows in remarks.most_common(_REASONS_SHOWN)]
    names = sorted(filter(None, outcomes.served_models))
    if len(names) > len(outcomes.models):
        said.append(f"The server answered with {len(names)} models, such as {', '.join(names[:5])}.")
    if job.renewed:
        said.append(f"The server has a new model, so this job asked again for {count(job.renewed, 'row')}.")
    return [*said, *job.recall.notes, *job.store.problems.values(), *ledger_file.news()]


def reuse(job: Job) -> str:
    """Blank if every row was bought."""
    reused, rows = job.outcomes.reused, count(job.outcomes.total, "row")
    return f"{reused:,} of {rows} reused from stored answers. `fresh=True` asks again." if reused else ""


def sample_outlook(job: Job) -> str:
    """For a finished sample."""
    head = f"This is a sample: the first {job.outcomes.total:,} of {count(job.rows.count, 'row')}."
    rest = job.project(job.later_demand)
    if rest is None:
        return head if job.later_demand.requests else f"{head} The rest needs no request."
    outlook = f"{head} The rest needs {rest}."
    if rest.cost and job.outcomes.bill.known_cost:
        outlook += f" With the sample, that is about {dollars(rest.cost + job.outcomes.bill.known_cost)}."
    return outlook
