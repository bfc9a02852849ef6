"""`%%llm --each`: run the job, show its progress, and bind what it gave."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nbprovider.bulk.failures import conclude
from nbprovider.bulk.jobs import Jobs
from nbprovider.bulk.partitions import is_partitioned, map_partitions
from nbprovider.bulk.prompts import Task
from nbprovider.bulk.sending import GRACE_SECONDS
from nbprovider.bulk.summary import cautions, doubts, sample_outlook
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
    options = options_for(session, typed)
    if typed.vs:
        options |= {"model": None, "models": [typed.model, *typed.vs]}
    task = Task(body, options, context, typed.format or "markdown")
    if is_partitioned(data):
        _bind_lazy(session, typed, map_partitions(task, data))
    elif typed.dry_run:
        _show_plan(session, Jobs([task], data))
    else:
        _run(session, typed.output, Jobs([task], data))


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


def _run(session: Session, name: str | None, jobs: Jobs) -> None:
    view = job_progress(session.shell, jobs)
    try:
        bridge.follow(jobs.run, view.show, grace=GRACE_SECONDS)
    except BaseException:
        with uninterrupted():
            bound = _bind(session, name, jobs, stopped=True)
            view.finish(
                [*cautions(jobs), bound, _RESUME if jobs.began and jobs.outcomes.done else ""], stopped=True
            )
        raise
    # The variable and the screen change together.
    with uninterrupted():
        bound = _bind(session, name, jobs, stopped=False)
        outlook = sample_outlook(jobs) if jobs.is_sample else ""
        preview = _preview(jobs) if jobs.options.get("sample") or not name else []
        shown = scores.report() if (scores := jobs.scores()) else preview
        view.finish([*cautions(jobs), *shown, doubts(jobs), outlook, bound])


def _bind(session: Session, name: str | None, jobs: Jobs, *, stopped: bool) -> str:
    """Returns what to tell the user. An incomplete result never costs a variable its earlier value."""
    result, namespace, outcomes = conclude(jobs, jobs.result()), session.shell.user_ns, jobs.outcomes
    if name is None:
        return "Add `-o NAME` to bind the answers. Stored ones are not bought again." if outcomes.done else ""
    taken = name in namespace
    precious = taken and not (name in _incomplete and namespace[name] is _incomplete[name])
    if jobs.began is None:
        return f"`{name}` is unchanged." * taken
    if not outcomes.done and (stopped or (taken and outcomes.total)):
        return f"No row finished, so `{name}` is unchanged." * taken
    if jobs.is_sample and precious:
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
    if stopped or jobs.is_sample:
        _incomplete[name] = result
    return said


def _preview(jobs: Jobs) -> list[Block]:
    total, rows = jobs.current.outcomes.total, jobs.current.rows
    positions = range(min(total, _SAMPLE_PREVIEW_ROWS if jobs.options.get("sample") else _PREVIEW_ROWS))
    names = jobs.current.prompts.row_names[:3]
    answers = {
        one.name or "answer": [
            vote.winner.values[at] if (vote := one.vote(at)) else "(failed)" for at in positions
        ]
        for one in jobs.candidates
    }
    columns = [
        jobs.rows.labels(positions),
        *(rows.read(name, positions) for name in names),
        *answers.values(),
    ]
    cells = [[_glimpse(value) for value in row] for row in zip(*columns, strict=True)]
    title = f"The first {len(cells)} of {total:,}" if len(cells) < total else ""
    return [ReportTable(("", *names, *answers), cells, title)] if cells else []


def _glimpse(value: object) -> str:
    return shorten(mask(value if isinstance(value, str) else one_line(value)), _PREVIEW_CHARACTERS)


def _show_plan(session: Session, jobs: Jobs) -> None:
    from nbprovider.notebook.dry_run import show_dry_run

    firsts, demands = zip(*bridge.follow(jobs.plan), strict=True)
    if runs := [
        replace(run, notes=tuple(jobs.current.prompts.notes)) for run in firsts[:: jobs.repeat] if run
    ]:
        show_dry_run(session, runs)
    about = "about " if demands[0].sampled else ""
    size = jobs.shape if len(jobs.all) > 1 else f"{jobs.outcomes.total:,}"
    rows = [
        ("Rows", size + (f" of {jobs.rows.count:,}" if jobs.is_sample else "")),
        ("Stored", about + count(round(sum(demand.stored for demand in demands)), "row")),
        ("Cannot be sent", about + count(round(demands[0].unsendable), "row")),
        ("To buy", str(jobs.project(demands) or "nothing")),
    ]
    if rest := jobs.project([job.later_demand for job in jobs.all]):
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
