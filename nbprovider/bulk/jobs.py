"""Every job that one cell or call asks for: each prompt, on each model, so many times, under one guard."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from nbprovider.bulk.backlog import Demand
from nbprovider.bulk.candidates import Candidate
from nbprovider.bulk.job import Job
from nbprovider.bulk.labels import Field, answer_fields
from nbprovider.bulk.outcomes import Outcomes
from nbprovider.bulk.projection import Projection, check_estimate, combined
from nbprovider.bulk.prompts import Task
from nbprovider.bulk.results import assemble, side_by_side
from nbprovider.bulk.rows import MAX_ROWS, Rows
from nbprovider.bulk.scoring.leaks import refuse_leaks, refuse_reference
from nbprovider.bulk.scoring.scores import Scores
from nbprovider.bulk.scoring.truth import Truth, TruthColumns
from nbprovider.context.described import count
from nbprovider.engine.compare import MAX_MODELS
from nbprovider.engine.run import Run
from nbprovider.errors import InputError, MalformedOutput
from nbprovider.providers.access import check_access

MAX_REPEAT = 100


class Jobs:
    """Made on the caller's thread, where all that can be refused is. `run` and `plan` are bridge jobs."""

    def __init__(self, tasks: Sequence[Task], data: Any, *, only_to_score: bool = False) -> None:
        """The tasks differ only in their bodies. `only_to_score` leaves out the rows that have no truth."""
        self.options = options = tasks[0].options
        self.rows = Rows(data)
        self.repeat = options.get("repeat") or 1
        models = _models(tasks[0])
        self._check_size(len(tasks) * len(models))
        columns = TruthColumns(self.rows, options.get("truth")) if options.get("truth") is not None else None
        self._sent, self._fields = self.rows, _fields(tasks[0])
        self.truth: Truth | None = None
        if columns:
            for task in tasks:
                refuse_reference(task, columns.names)
            self.truth = Truth(columns, self._fields)
            self._sent = Rows(columns.hidden(self.truth.keep_known() if only_to_score else None))

        self.all: list[Job] = []
        self.candidates: list[Candidate] = []
        self._names: dict[Job, str] = {}
        for number, task in enumerate(tasks, 1):
            for model in models:
                self._add(task, model, f"prompt {number}" * (len(tasks) > 1), names_model=len(models) > 1)
        if not _are_distinct(self.candidates):
            raise InputError(
                "The same prompt on the same model is given twice.", "For several answers, use `repeat`."
            )
        if self.truth:
            for job in self.all[:: self.repeat * len(models)]:
                refuse_leaks(job, self.truth)
        # The one that is running, or that ran last.
        self.current = self.all[0]
        for job in self.all:
            job.guard = job.prompts.common.guard = self.current.guard

    @property
    def outcomes(self) -> Outcomes:
        """The counts and the bill of all the jobs."""
        parts = [job.outcomes for job in self.all]
        return Outcomes.together(parts) if len(parts) > 1 else parts[0]

    @property
    def current_name(self) -> str:
        """Blank if there is one job."""
        return self._names[self.current]

    @property
    def shape(self) -> str:
        """Such as `40 rows × 2 models × 3 passes`."""
        prompts, models = ({getattr(one, part) for one in self.candidates} for part in ("prompt", "model"))
        sizes = {"prompts": len(prompts), "models": len(models), "passes": self.repeat}
        factors = [f"{size} {name}" for name, size in sizes.items() if size > 1]
        return " × ".join([count(self.current.outcomes.total, "row"), *factors])

    @property
    def inputs(self) -> list[str]:
        """The columns that are sent."""
        return self._sent.fields_of([name for job in self.all for name in job.prompts.row_names])

    @property
    def began(self) -> float | None:
        return min(filter(None, (job.began for job in self.all)), default=None)

    @property
    def is_sample(self) -> bool:
        return self.current.is_sample

    @property
    def is_busy(self) -> bool:
        return any(job.sender.is_busy for job in self.all)

    async def run(self, emit: object) -> None:
        try:
            await self._run_all(emit)
        finally:
            self._name_stand_ins()

    async def plan(self, emit: object) -> list[tuple[Run | None, Demand]]:
        """Sends nothing. For each job, the run of a first row, and what it needs."""
        return [await job.plan(emit) for job in self.all]

    def project(self, demands: Sequence[Demand]) -> Projection | None:
        """From a demand for each job."""
        return combined([job.project(demand) for job, demand in zip(self.all, demands, strict=True)])

    def result(self) -> Any:
        """With `models`, a column for each. Rows that failed, or were not reached, are missing values."""
        data, wanted = self.rows.data, self.options.get("type")
        results = {one.model: assemble(data, one.values(), wanted) for one in self.candidates}
        return side_by_side(results) if self.options.get("models") else results.popitem()[1]

    def scores(self) -> Scores | None:
        """Of finished jobs. None without a truth."""
        return Scores(self.candidates, self.truth, self.inputs) if self.truth else None

    def _check_size(self, candidates: int) -> None:
        if self.repeat > MAX_REPEAT:
            raise InputError(f"`repeat` can be up to {MAX_REPEAT}.")
        rows = min(self.rows.count, self.options.get("sample") or self.rows.count)
        if rows * candidates * self.repeat > MAX_ROWS:
            raise InputError(
                f"A job takes up to {MAX_ROWS:,} answers, over all its prompts, models and repeats.",
                "Split the data.",
            )

    def _add(self, task: Task, model: str | None, prompt_name: str, *, names_model: bool) -> None:
        task = replace(task, options=task.options | {"model": model})
        draws = range(self.repeat) if self.repeat > 1 else [None]
        jobs = [Job(replace(task, draw=draw), self._sent) for draw in draws]
        common = jobs[0].prompts.common
        model = common.choice.resolved.id if common.choice.resolved else model or "the Active model"
        name = " on ".join(filter(None, [prompt_name, model * names_model]))
        self.candidates.append(
            Candidate(task.body, model, name, [job.outcomes for job in jobs], self._fields)
        )
        self.all += jobs
        for number, job in enumerate(jobs, 1):
            which_pass = f"pass {number} of {self.repeat}" * (self.repeat > 1)
            self._names[job] = ", ".join(filter(None, [name, which_pass]))

    async def _run_all(self, emit: object) -> None:
        if len(self.all) > 1:
            await self._check_all()
        if self.options.get("batch"):
            await self._run_at_once(emit)
            return
        # One after another, since they may share an account's rate limits or a local server.
        for job in self.all:
            self.current = job
            if job.guard:
                job.guard.reopen()
                job.guard.expect_other_calls()
            await self._run(job, emit)

    def _name_stand_ins(self) -> None:
        """For the reader of a replay folder, a column or a score bears the name of the author's model."""
        renamed = []
        for one, job in zip(self.candidates, self.all[:: self.repeat], strict=True):
            has_own = any(one.model in outcomes.models for outcomes in one.passes)
            renamed.append(one.answered_by(job.store.stand_in) if job.store.stand_in and not has_own else one)
        if _are_distinct(renamed):
            self.candidates = renamed

    async def _check_all(self) -> None:
        """A missing key or a high estimate in the last job stops the first."""
        first = self.all[0]
        if first.store.offline:
            return
        demands = [demand for _, demand in await self.plan(None)]
        for job, demand in zip(self.all, demands, strict=True):
            if demand.requests:
                choice = job.prompts.common.choice
                await check_access(choice.config, choice.route)
        for job in self.all:
            # What a batch has bought is always collected. Each job then checks the cost of its other rows.
            if self.options.get("batch") and await job.has_batch_rows():
                return
        if first.guard and (projection := self.project(demands)):
            check_estimate(projection, first.guard.limit, 1, first.prompts.cache_hints)

    async def _run(self, job: Job, emit: object) -> None:
        """In a comparison, a model that never fits the type has lost, and the others go on."""
        try:
            await job.run(emit)
        except MalformedOutput as error:
            if len(self.candidates) == 1:
                raise
            for position in filterfalse(job.outcomes.is_settled, range(job.outcomes.total)):
                job.outcomes.fail(position, error.cause)

    async def _run_at_once(self, emit: object) -> None:
        """A batch may take a day, so none waits for another. One that fails leaves the others to finish."""
        endings = await asyncio.gather(*(self._run(job, emit) for job in self.all), return_exceptions=True)
        for job, ending in zip(self.all, endings, strict=True):
            if ending:
                self.current = job
                raise ending


def _are_distinct(candidates: Sequence[Candidate]) -> bool:
    return len({(one.prompt.rstrip(), one.model) for one in candidates}) == len(candidates)


def _fields(task: Task) -> list[Field]:
    if (wanted := task.options.get("type")) is None:
        return answer_fields(None, None)
    from nbprovider.typed.output import output_type

    return answer_fields(wanted, output_type(wanted).schema.schema)


def _models(task: Task) -> Sequence[str | None]:
    options = task.options
    if not (models := options.get("models")):
        return [options.get("model")]
    if options.get("model") is not None:
        raise InputError("`model` and `models` cannot be used together.", "Put every model in `models`.")
    if options.get("fallback"):
        raise InputError(
            "`fallback` and `models` cannot be used together: a column would hold another model's answers."
        )
    if len(models) > MAX_MODELS:
        raise InputError(f"At most {MAX_MODELS} models can be compared at once.", "Leave some out.")
    return models
