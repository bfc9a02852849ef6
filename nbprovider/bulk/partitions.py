"""Bulk runs on Dask: one job per partition, in the worker that holds it.

A task names the model and holds no key. Each worker finds its own, as any process does. A worker on
the caller's machine works for the caller's kernel, whoever started it.
"""

import uuid
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from nbprovider.bulk.job import Job
from nbprovider.bulk.prompts import RowPrompts, Task
from nbprovider.bulk.results import assemble
from nbprovider.bulk.rows import Rows
from nbprovider.bulk.summary import commonest_reasons
from nbprovider.context.described import count, is_a
from nbprovider.costs.budget import budget
from nbprovider.costs.caps import saved_caps
from nbprovider.errors import BudgetExceeded, ConfigError, InputError, ReplayError
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import Route, resolve
from nbprovider.runtime import bridge
from nbprovider.runtime.paths import data_folder
from nbprovider.runtime.workers import kernel_id, settings, working_for
from nbprovider.store.replay import Replay

FAILURE = "failure"


def is_partitioned(data: Any) -> bool:
    return is_a(data, "dask.dataframe", "DataFrame", "Series")


def not_on_dask(feature: str) -> InputError:
    return InputError(
        f"{feature} does not work on a Dask collection. Nothing was sent.",
        "Run on `.compute()` or `.head(N)` of it.",
    )


def map_partitions(task: Task, data: Any) -> Any:
    """Checks the prompt and the model now. Nothing is sent until the result is computed."""
    from dask.dataframe.dispatch import make_meta

    if task.options.get("sample"):
        raise InputError("A Dask collection cannot be sampled here.", "Run on `.head(N)` of it.")
    for name in ("truth", "repeat", "models"):
        if task.options.get(name):
            raise not_on_dask("`models` (--vs)" if name == "models" else f"`{name}`")
    if task.options.get("batch"):
        cause = "--batch cannot be used on a Dask collection, since each worker would wait for hours."
        raise InputError(cause, "Run on `.compute()` of it.")
    if task.options.get("approve"):
        raise InputError("Nobody can approve a tool call in a Dask worker.", "Leave out `approve`.")
    settings.set("ledger folder", str(data_folder()))
    no_rows = make_meta(data)
    prompts = RowPrompts(task, Rows(no_rows))
    task, route = prompts.portable(), prompts.common.choice.route
    task = replace(task, options=task.options | {"model": route.id})
    work = _PartitionJob(task, _destination(route), data.npartitions)
    empty = work.with_reasons(assemble(no_rows, [], task.options.get("type")), {})
    return data.map_partitions(work, meta=empty)


@dataclass
class _PartitionJob:
    task: Task
    destination: dict[str, object]
    partitions: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    kernel: str = field(default_factory=kernel_id)
    # The caller's, when the graph left it.
    is_capped: bool = False
    is_offline: bool = False

    def __call__(self, partition: Any, partition_info: dict[str, Any] | None = None) -> Any:
        with working_for(self.kernel):
            if settings.get("ledger folder") != str(data_folder()):
                self._check_nothing_is_bypassed()
            return self._run(partition, partition_info)

    def _run(self, partition: Any, partition_info: dict[str, Any] | None) -> Any:
        route = resolve(load_config(), self.task.options.get("model"))
        for name, value in _destination(route).items():
            if value != self.destination[name]:
                raise ConfigError(
                    f"For {route.id}, this worker has `{name}` {value!r}, "
                    f"and the caller has {self.destination[name]!r}. The partition was not sent.",
                    "Give every worker the caller's config.toml, and its `set_http_client` call if any.",
                )
        number = partition_info["number"] if partition_info else 0
        job = Job(self.task, partition, (number, self.partitions))
        bridge.follow(job.run)
        if job.outcomes.failed and not self.task.options.get("reasons"):
            warnings.warn(
                f"{count(job.outcomes.failed, 'row')} of partition {number} failed, and `reasons=True` "
                f"says why of each. The commonest reason: {commonest_reasons(job.outcomes)[0][0]}",
                stacklevel=1,
            )
        return self.with_reasons(job.result(), job.outcomes.reasons)

    def with_reasons(self, result: Any, reasons: dict[int, str]) -> Any:
        if not self.task.options.get("reasons"):
            return result
        frame = result.to_frame() if result.ndim == 1 else result
        if FAILURE in frame.columns:
            raise InputError(f"`reasons` adds the column `{FAILURE}`.", "Rename that field of the type.")
        column = assemble(frame, [reasons.get(position) for position in range(len(frame))], None)
        return frame.assign(**{FAILURE: column.array})

    def __dask_tokenize__(self) -> str:
        return self.token

    def __getstate__(self) -> dict[str, Any]:
        # The graph leaves this process at `compute`, and a budget may have been set since it was made.
        if self.kernel != kernel_id():
            return vars(self)
        saved_caps.refresh()
        return vars(self) | {
            "is_capped": bool(budget.caps() or saved_caps.problem),
            "is_offline": Replay.offline,
        }

    def _check_nothing_is_bypassed(self) -> None:
        elsewhere = "this Dask worker is on another machine, or has another home folder"
        if self.is_capped:
            raise BudgetExceeded(
                f"A budget is set, and cannot hold here: {elsewhere}. The partition was not sent.",
                "Use a cluster on this machine, or run on `.compute()` of the data.",
            )
        if self.is_offline:
            raise ReplayError(
                f"Replay is offline, and its folder cannot be read here: {elsewhere}. Nothing was sent.",
                "Use a cluster on this machine, or run on `.compute()` of the data.",
            )


def _destination(route: Route) -> dict[str, object]:
    saved = {name: getattr(route.provider, name) for name in ("type", "effort", "max_tokens", "fast_mode")}
    saved["HTTP client"] = "none" if route.provider.http_client is None else "its own"
    return saved | {"base_url": route.base_url, "aws_region": route.provider.aws_region}
