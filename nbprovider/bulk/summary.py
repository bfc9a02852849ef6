"""What to tell the user about a job, in sentences."""

from collections import Counter

from nbprovider.bulk.job import Job
from nbprovider.bulk.jobs import Jobs
from nbprovider.bulk.outcomes import Outcomes
from nbprovider.context.described import count
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.money import dollars

_REASONS_SHOWN = 5


def commonest_reasons(outcomes: Outcomes) -> list[tuple[str, int]]:
    return Counter(dict(outcomes.reasons).values()).most_common(_REASONS_SHOWN)


def cautions(jobs: Jobs) -> list[str]:
    """Where the result holds less than it seems to."""
    said = []
    if failed := sum(len(candidate.reasons()) for candidate in jobs.candidates):
        listing = "`import nbprovider; nbprovider.failed_rows()`"
        said.append(f"{count(failed, 'row')} failed. {listing} lists the reasons.")
    params = {"temperature": jobs.options.get("temperature"), **(jobs.options.get("params") or {})}
    if jobs.repeat > 1 and (params["temperature"] == 0 or "seed" in params):
        said.append("At temperature 0 or with a seed, repeats hardly differ, so their agreement says little.")
    return [*said, *dict.fromkeys(caution for job in jobs.all for caution in _cautions(job))]


def doubts(jobs: Jobs) -> str:
    """Blank without repeats, or without answers."""
    if jobs.repeat == 1:
        return ""
    votes = (candidate.vote(at) for candidate in jobs.candidates for at in range(candidate.rows))
    agreements = Counter(min(vote.agreement) == 1 for vote in votes if vote)
    if not agreements:
        return ""
    doubtful = agreements[False]
    return (
        f"The {jobs.repeat} passes did not all agree on {count(doubtful, 'row')}. "
        "`nbprovider.details(result)` gives each row's agreement."
        if doubtful
        else f"The {jobs.repeat} passes agreed on every row that was answered."
    )


def _cautions(job: Job) -> list[str]:
    outcomes, said = job.outcomes, []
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
    said += job.batches.notes if job.batches else []
    return [*said, *job.recall.notes, *job.store.problems.values(), *ledger_file.news()]


def reuse(jobs: Jobs) -> str:
    """Blank if every row was bought."""
    reused, rows = jobs.outcomes.reused, count(jobs.outcomes.total, "row")
    return f"{reused:,} of {rows} reused from stored answers. `fresh=True` asks again." if reused else ""


def sample_outlook(jobs: Jobs) -> str:
    """For a finished sample."""
    head = f"This is a sample: the first {jobs.current.outcomes.total:,} of {count(jobs.rows.count, 'row')}."
    demands = [job.later_demand for job in jobs.all]
    rest = jobs.project(demands)
    if rest is None:
        return head if any(demand.requests for demand in demands) else f"{head} The rest needs no request."
    outlook = f"{head} The rest needs {rest}."
    if rest.cost and jobs.outcomes.bill.known_cost:
        outlook += f" With the sample, that is about {dollars(rest.cost + jobs.outcomes.bill.known_cost)}."
    return outlook
