"""`%%llm --each`: run the job, show its progress, and bind what it gave."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nbprovider.bulk.failures import conclude
from nbprovider.bulk.job import Job
from nbprovider.bulk.partitions import is_partitioned, map_partitions
from nbprovider.bulk.prompts import Task
from nbprovider.bulk.sending import GRACE_SECONDS
from nbprovider.bulk.summary import cautions, sample_outlook
from nbprovider.context.described import Described, count
from nbprovider.context.literals import one_line
from nbprovider.errors import InputError
from nbprovider.notebook.cell_options import CellOptions
from nbprovider.notebook.namespace import evaluate, options_for
from nbprovider.notebook.render.job_progress import job_progress
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.session import Session
from nbprovider.redaction import mask
from nbprovider.report import Block, ReportTable, shorten
from nbprovider.runtime import bridge
from nbprovider.runtime.stopping import uninterrupted

_PREVIEW_ROWS = 5
_SAMPLE_PREVIEW_ROWS = 50
_PREVIEW_CHARACTERS = 300
_RESUME = "Run the cell again, without --fresh, to buy only the missing rows."

# By variable, the incomplete result last bound to it. The store holds all of it, so it may be replaced.
_incomplete: dict[str, Any] = {}


def run_each(session: Session, typed: CellOptions, body: str, context: Sequence[Described]) -> None:
    data = evaluate(session, typed.each or "", "--each")
    _protect_input(typed.each or "", typed.output)
    task = Task(body, options_for(session, typed), context, typed.format or "markdown")
    if is_partitioned(data):
        _bind_lazy(session, typed, map_partitions(task, data))
    elif typed.dry_run:
        _show_plan(session, Job(task, data))
    else:
        _run(session, typed.output, Job(task, data))


def _protect_input(expression: str, output: str | None) -> None:
    """Keeping a copy would not do: the next run of the cell would take the answers for its rows."""
    nodes = ast.walk(ast.parse(expression.strip(), mode="eval"))
    uses = {type(node.ctx) for node in nodes if isinstance(node, ast.Name) and node.id == output}
    # A name that the expression also assigns is a comprehension's own.
    if uses == {ast.Load}:
        raise InputError(
            f"`-o {output}` would replace the input of --each with the answers. Nothing was sent.",
            f"Use another name, such as `-o {output}_answers`.",
        )


def _run(session: Session, name: str | None, job: Job) -> None:
    view = job_progress(session.shell, job)
    try:
        bridge.follow(job.run, view.show, grace=GRACE_SECONDS)
    except BaseException:
        with uninterrupted():
            bound = _bind(session, name, job, stopped=True)
            view.finish(
                [*cautions(job), bound, _RESUME if job.began and job.outcomes.done else ""], stopped=True
            )
        raise
    # The variable and the screen change together.
    with uninterrupted():
        bound = _bind(session, name, job, stopped=False)
        outlook = sample_outlook(job) if job.is_sample else ""
        preview = _preview(job) if job.task.options.get("sample") or not name else []
        view.finish([*cautions(job), *preview, outlook, bound])


def _bind(session: Session, name: str | None, job: Job, *, stopped: bool) -> str:
    """Returns what to tell the user. An incomplete result never costs a variable its earlier value."""
    result, namespace, outcomes = conclude(job), session.shell.user_ns, job.outcomes
    if name is None:
        return "Add `-o NAME` to bind the answers. Stored ones are not bought again." if outcomes.done else ""
    taken = name in namespace
    precious = taken and not (name in _incomplete and namespace[name] is _incomplete[name])
    if job.began is None:
        return f"`{name}` is unchanged." * taken
    if not outcomes.done and (stopped or (taken and outcomes.total)):
        return f"No row finished, so `{name}` is unchanged." * taken
    if job.is_sample and precious:
        return f"`{name}` is unchanged: a sample does not replace an earlier value."
    said = f"`{name}` holds the finished rows." * stopped
    if stopped and precious:
        spare = f"{name}_before"
        while spare in namespace:
            spare += "_"
        namespace[spare] = namespace[name]
        said += f" Its earlier value is now `{spare}`."
    namespace[name] = result
    _incomplete.pop(name, None)
    if stopped or job.is_sample:
        _incomplete[name] = result
    return said


def _preview(job: Job) -> list[Block]:
    outcomes = job.outcomes
    positions = range(
        min(outcomes.total, _SAMPLE_PREVIEW_ROWS if job.task.options.get("sample") else _PREVIEW_ROWS)
    )
    names = job.prompts.row_names[:3]
    answers = ["(failed)" if at in outcomes.reasons else outcomes.values[at] for at in positions]
    columns = [job.rows.labels(positions), *(job.rows.read(name, positions) for name in names), answers]
    rows = [[_glimpse(value) for value in row] for row in zip(*columns, strict=True)]
    title = f"The first {len(rows)} of {outcomes.total:,}" if len(rows) < outcomes.total else ""
    return [ReportTable(("", *names, "answer"), rows, title)] if rows else []


def _glimpse(value: object) -> str:
    return shorten(mask(value if isinstance(value, str) else one_line(value)), _PREVIEW_CHARACTERS)


def _show_plan(session: Session, job: Job) -> None:
    from nbprovider.notebook.dry_run import show_dry_run

    first, demand = bridge.follow(job.plan)
    if first:
        show_dry_run(session, [replace(first, notes=tuple(job.prompts.notes))])
    about = "about " if demand.sampled else ""
    rows = [
        ("Rows", f"{job.outcomes.total:,}" + (f" of {job.rows.count:,}" if job.is_sample else "")),
        ("Stored", about + count(round(demand.stored), "row")),
        ("Cannot be sent", about + count(round(demand.unsendable), "row")),
        ("To buy", str(job.project(demand) or "nothing")),
    ]
    if rest := job.project(job.later_demand):
        rows.append(("After the sample", str(rest)))
    show_report(session.shell, ReportTable(("", ""), rows, "The whole job"))


def _bind_lazy(session: Session, typed: CellOptions, result: Any) -> None:
    if typed.dry_run or not typed.output:
        raise InputError(
            "On a Dask collection the result is lazy, so it needs `-o NAME` and takes no --dry-run.",
            "To look first, run on `.head(N)` of it.",
        )
    session.shell.user_ns[typed.output] = result
    show_report(session.shell, f"`{typed.output}` is lazy: `{typed.output}.compute()` sends the rows.")
