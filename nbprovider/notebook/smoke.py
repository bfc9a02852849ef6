"""`%llm smoke`: the table of checks, growing as they run."""

from typing import TYPE_CHECKING

from nbprovider.diagnostics.smoke.checks import CHECKS
from nbprovider.diagnostics.smoke.run import Check, SmokeRun
from nbprovider.events import Event, Notice, Progress, Waiting
from nbprovider.notebook.render.outputs import Output, shows_html
from nbprovider.notebook.render.report import report_html, show_report
from nbprovider.notebook.render.terminal import TerminalAnswer, write
from nbprovider.report import duration, report_text
from nbprovider.runtime import bridge

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def show_smoke(shell: "InteractiveShell", model: str | None) -> None:
    """A failed check fails the cell, below the table."""
    smoke = SmokeRun(model)
    (_in_notebook if shows_html(shell) else _in_terminal)(shell, smoke)
    smoke.report.raise_if_failed()


def _in_notebook(shell: "InteractiveShell", smoke: SmokeRun) -> None:
    output = Output(shell)
    notices: list[str] = []

    def draw(status: str) -> None:
        table, *rest = smoke.report.report()
        blocks = (table, *notices, status, *rest)
        output.write(report_html(*blocks), report_text(*blocks))

    def show(batch: list[Check | Event]) -> None:
        notices.extend(item.text for item in batch if isinstance(item, Notice))
        if batch:
            draw(_status(batch[-1], len(smoke.report.checks)))

    draw(_status(None, 0))
    try:
        bridge.follow(smoke.run, show)
    finally:
        draw("Stopped." if len(smoke.report.checks) < len(CHECKS) else "")


def _status(latest: Check | Event | None, finished: int) -> str:
    if isinstance(latest, Progress):
        return str(latest)
    if isinstance(latest, Waiting):
        return f"The request failed. Trying again in {duration(latest.seconds)}…"
    return f"Checking {list(CHECKS)[finished]}…" if finished < len(CHECKS) else ""


def _in_terminal(shell: "InteractiveShell", smoke: SmokeRun) -> None:
    asides = TerminalAnswer()

    def show(batch: list[Check | Event]) -> None:
        for item in batch:
            if isinstance(item, Check):
                write(f"[{item.name}: {item.outcome}]\n")
            else:
                asides.show([item])

    try:
        bridge.follow(smoke.run, show)
    finally:
        show_report(shell, *smoke.report.report())
