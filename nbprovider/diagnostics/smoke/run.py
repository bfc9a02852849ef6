"""`smoke`: a few small real calls to one model, and a report that is safe to share."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import NamedTuple

from nbprovider import errors
from nbprovider.costs.bill import Bill
from nbprovider.costs.ledger import Call
from nbprovider.costs.reports import counted
from nbprovider.diagnostics.smoke.checks import CHECKS, CheckOutcome
from nbprovider.diagnostics.smoke.privacy import public_model, public_text
from nbprovider.diagnostics.smoke.subject import Subject
from nbprovider.events import Event, Notice
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve
from nbprovider.report import Block, Chip, ReportTable, Tone, report_text
from nbprovider.runtime import bridge
from nbprovider.version import __version__

_TONES: dict[CheckOutcome, Tone] = {
    "pass": "good",
    "fail": "bad",
    "not applicable": "quiet",
    "not run": "warn",
}
# Every later call would meet these too.
_LASTING = (
    errors.ConfigError,
    errors.BudgetExceeded,
    errors.QuotaExhausted,
    errors.RateLimited,
    errors.Unreachable,
)


class SmokeFailed(errors.NbProviderError):
    """At least one smoke check failed."""


class Check(NamedTuple):
    name: str
    outcome: CheckOutcome
    detail: str

    def __str__(self) -> str:
        return report_text(f"{self.name}: {self.outcome}. {self.detail}")


@dataclass(slots=True, repr=False)
class SmokeReport:
    # As `type/model`.
    model: str
    wire: str
    checks: list[Check] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return sum(check.outcome in ("pass", "not applicable") for check in self.checks) == len(CHECKS)

    def raise_if_failed(self) -> None:
        if not self.passed:
            failed = [check for check in self.checks if check.outcome == "fail"]
            names = ", ".join(check.name for check in failed)
            raise SmokeFailed(f"{self.model} failed: {names}.", failed[0].detail if failed else "")

    def report(self) -> list[Block]:
        rows = [(name, Chip(outcome, _TONES[outcome]), detail) for name, outcome, detail in self.checks]
        versions = (
            f"nbprovider {__version__}, Python {platform.python_version()}, aiohttp {version('aiohttp')}, "
            f"{platform.system()} {platform.machine()}"
        )
        return [
            ReportTable(("Check", "Result", "Detail"), rows, f"Smoke test of {self.model} over {self.wire}"),
            self._spending(),
            versions,
        ]

    def _spending(self) -> str:
        bill = Bill(self.calls)
        return (
            f"{counted(bill.count, 'call')} · {bill.tokens_and_cost}" if bill.count else "No call was billed."
        )

    def __repr__(self) -> str:
        return report_text(*self.report())


class SmokeRun:
    """`report` grows while `run`, a bridge job, goes on."""

    def __init__(self, model: str | None) -> None:
        self._config = load_config()
        self._route = resolve(self._config, model)
        remember_known_keys(self._config)
        self.report = SmokeReport(public_model(self._route), self._route.wire)

    async def run(self, emit: Callable[[Check | Event], None]) -> SmokeReport:
        def tell(event: Event) -> None:
            emit(Notice(self._public(event.text)) if isinstance(event, Notice) else event)

        subject = Subject(self._config, self._route, tell, self.report.calls)
        hopeless = False
        for name, check in CHECKS.items():
            outcome: CheckOutcome = "not run"
            detail = ""
            if not hopeless:
                try:
                    outcome, detail = await check(subject)
                except errors.NbProviderError as error:
                    outcome, detail = "fail", f"{type(error).__name__}: {error}"
                    hopeless = _ends_the_run(name, error)
            done = Check(name, outcome, self._public(detail))
            self.report.checks.append(done)
            emit(done)
        return self.report

    def _public(self, text: str) -> str:
        return " ".join(public_text(text, self._config, self._route).split())


def _ends_the_run(check: str, error: errors.NbProviderError) -> bool:
    if check == "discovery":
        # The list has its own permissions, and often its own address.
        return False
    rejected_key = isinstance(error, errors.AuthenticationFailed) and error.status != 403
    return check in ("auth", "streaming") or rejected_key or isinstance(error, _LASTING)


def smoke(model: str | None = None, on_check: Callable[[Check], object] | None = None) -> SmokeReport:
    """Check a model, or the Active one. Blocks, and calls `on_check` as each check ends."""

    def show(batch: list[Check | Event]) -> None:
        for item in batch:
            if on_check and isinstance(item, Check):
                on_check(item)

    return bridge.follow(SmokeRun(model).run, show)
