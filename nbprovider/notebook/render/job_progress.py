"""A bulk run's progress bar, which becomes its summary."""

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nbprovider.bulk.job import Job
from nbprovider.bulk.summary import cautions, commonest_reasons
from nbprovider.context.described import count
from nbprovider.events import Progress
from nbprovider.notebook.render.footer import duration
from nbprovider.notebook.render.markup import quiet, sentence, shorten
from nbprovider.notebook.render.outputs import Output, shows_html
from nbprovider.notebook.render.pieces import progress_text
from nbprovider.notebook.render.report import report_html
from nbprovider.notebook.render.terminal import write
from nbprovider.report import Block, ReportTable, report_text

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_UPDATE_SECONDS = 0.25
# Where a line cannot be redrawn, as in a log.
_LOG_SECONDS = 10.0
_SEPARATOR = " · "
_TRACK = "max-width:40em;height:0.6em;margin:0.4em 0;background-color:rgba(128,128,128,0.25)"
_REUSED, _BOUGHT, _FAILED = "rgba(67,160,71,0.45)", "rgb(67,160,71)", "rgb(229,57,53)"


class JobProgress:
    def __init__(self, shell: "InteractiveShell", job: Job) -> None:
        self._job = job
        self._output = Output(shell) if shows_html(shell) else None
        self._redraws = self._output is not None or sys.stdout.isatty()
        self._interval = _UPDATE_SECONDS if self._redraws else _LOG_SECONDS
        self._started = time.monotonic()
        self._due = self._started + (0 if self._redraws else self._interval)
        self._line_length = 0

    def show(self, _events: object = ()) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + self._interval
        line = _SEPARATOR.join([*self._counts(), *self._pace(now), self._job.outcomes.spend])
        status = self._status()
        if self._output:
            html = self._bar() + f"<div>{sentence(line)}</div>" + quiet(sentence(status) or "&nbsp;")
            self._output.write(html, report_text(line, status))
        elif self._redraws:
            self._redraw(_SEPARATOR.join(filter(None, [line, status])))
        else:
            write(report_text(line) + "\n")

    def finish(self, blocks: Sequence[Block] = (), *, stopped: bool = False) -> None:
        """`blocks` go below the reasons of the failures."""
        job, outcomes = self._job, self._job.outcomes
        unreached = [f"{outcomes.left:,} not finished"] if outcomes.left else []
        line = _SEPARATOR.join([*["Stopped"] * stopped, *self._counts(), *unreached, outcomes.spend])
        reasons = [(count(rows, "row"), shorten(reason, 300)) for reason, rows in commonest_reasons(job)]
        body = [*([ReportTable(("Failed", "Why"), reasons)] if reasons else []), *cautions(job), *blocks]
        notices = [f"{text} (×{times:,})" for text, times in dict(job.sender.notices).items()]
        small_print = [_SEPARATOR.join(self._facts()), *job.prompts.notes, *notices]
        text = report_text(line, *body, "\n".join(small_print))
        if self._output:
            html = self._bar() + f"<div>{sentence(line)}</div>" + report_html(*body)
            self._output.write(html + "".join(quiet(sentence(note)) for note in small_print), text)
        else:
            if self._line_length:
                self._redraw("")
            write(text + "\n")

    def _counts(self) -> list[str]:
        outcomes = self._job.outcomes
        return [
            f"{outcomes.done:,} of {outcomes.total:,} done",
            f"{outcomes.failed:,} failed",
            f"{outcomes.reused:,} reused",
        ]

    def _pace(self, now: float) -> list[str]:
        """Stored rows take no time, so they are left out of the rate."""
        began, outcomes = self._job.began, self._job.outcomes
        left, asked = outcomes.left, outcomes.done + outcomes.failed - outcomes.reused
        if began is None or asked <= 0 or now <= began:
            return []
        rate = asked / (now - began)
        speed = f"{rate:,.{1 if rate < 10 else 0}f} rows/s" if rate >= 1 else f"{rate * 60:.1f} rows/min"
        return [speed, f"{_span(left / rate)} left"]

    def _status(self) -> str:
        job, delay = self._job, self._job.sender.delay
        if job.began is None:
            return "Looking for stored answers…"
        if job.sender.error:
            return "Stopping. The requests in flight are paid for, so they may finish."
        if job.pacer.paused:
            return f"Rate limited: paused, then {job.pacer.limit:,} at once."
        if delay is None:
            return ""
        return (
            progress_text(delay) if isinstance(delay, Progress) else f"Retrying: {shorten(delay.reason, 120)}"
        )

    def _facts(self) -> list[str]:
        outcomes = self._job.outcomes
        models = dict(outcomes.models)
        facts = [
            f"{model}: {count(rows, 'row')}" if len(models) > 1 else model for model, rows in models.items()
        ]
        if requests := outcomes.bill.count:
            facts.append(count(requests, "request"))
        if (usage := outcomes.bill.usage) and usage.input_tokens:
            share = 100 * usage.cached_input_tokens // usage.input_tokens
            cached = f" ({share}% cached)" if share else ""
            facts.append(f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out")
        if outcomes.repeated:
            facts.append(f"{count(outcomes.repeated, 'repeated row')} sent once")
        if outcomes.reused:
            facts.append("reused rows cost nothing")
        return [*facts, _span(time.monotonic() - self._started)]

    def _bar(self) -> str:
        outcomes = self._job.outcomes
        parts = (
            (outcomes.reused, _REUSED),
            (outcomes.done - outcomes.reused, _BOUGHT),
            (outcomes.failed, _FAILED),
        )
        segments = "".join(
            f'<div style="float:left;height:100%;width:{100_000 * rows // outcomes.total / 1000}%;'
            f'background-color:{colour}"></div>'
            for rows, colour in parts
            if rows
        )
        return f'<div style="{_TRACK}">{segments}</div>'

    def _redraw(self, line: str) -> None:
        import shutil

        line = shorten(" ".join(report_text(line).split()), shutil.get_terminal_size().columns - 1)
        # `write` drops control characters.
        print("\r", end="")
        write(line.ljust(self._line_length))
        print("\r", end="", flush=True)
        self._line_length = len(line)


def _span(seconds: float) -> str:
    if seconds < 120:
        return duration(seconds)
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
