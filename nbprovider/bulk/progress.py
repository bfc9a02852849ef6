"""A job's progress in words, which become its summary."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from nbprovider.bulk.batch import waiting
from nbprovider.bulk.job import Job
from nbprovider.bulk.jobs import Jobs
from nbprovider.bulk.mistakes import reference
from nbprovider.bulk.summary import commonest_reasons
from nbprovider.context.described import count
from nbprovider.events import Progress
from nbprovider.report import Block, ReportTable, duration, report_text, shorten

_UPDATE_SECONDS = 0.25
# Where a line cannot be redrawn, as in a log.
_LOG_SECONDS = 10.0
_SEPARATOR = " · "
_COLUMNS_NAMED = 20


class TextProgress:
    """One line on a stream, redrawn if `redraws`."""

    def __init__(self, jobs: Jobs, stream: TextIO, *, redraws: bool) -> None:
        self._jobs, self._stream, self._redraws = jobs, stream, redraws
        self._interval = _UPDATE_SECONDS if redraws else _LOG_SECONDS
        self._started = time.monotonic()
        self._due = self._started + self._interval
        self._line_length, self._last_logged = 0, ""

    @property
    def _job(self) -> Job:
        return self._jobs.current

    def show(self, _events: object = ()) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + self._interval
            line = _SEPARATOR.join([*self._counts(), *self._pace(now), self._spend()])
            status = _SEPARATOR.join(filter(None, [self._jobs.current_name, self._status()]))
            self._draw(line, self._batch_status() or status)

    def finish(self, blocks: Sequence[Block] = (), *, stopped: bool = False) -> None:
        """`blocks` go below the reasons of the failures."""
        jobs, outcomes = self._jobs, self._jobs.outcomes
        ending = f"Stopped at {jobs.current_name}" if jobs.current_name and jobs.began else "Stopped"
        unreached = [f"{outcomes.left:,} not finished"] if outcomes.left else []
        line = _SEPARATOR.join([*[ending] * stopped, *self._counts(), *unreached, self._spend()])
        reasons = [(count(rows, "row"), shorten(reason, 300)) for reason, rows in commonest_reasons(outcomes)]
        body = [*([ReportTable(("Failed", "Why"), reasons)] if reasons else []), *blocks]
        body += waiting.left_running(self._outstanding())
        said = sum((Counter(dict(job.sender.notices)) for job in jobs.all), Counter[str]())
        notices = [f"{text} (×{times:,})" for text, times in said.items()]
        notes = dict.fromkeys(note for job in jobs.all for note in job.prompts.notes)
        small_print = [_SEPARATOR.join(self._facts()), *self._columns(), *notes, *notices]
        self._draw_summary(line, body, small_print)

    def _draw(self, line: str, status: str) -> None:
        if self._redraws:
            self._redraw(_SEPARATOR.join(filter(None, [line, status])))
        else:
            # A wait of hours would fill a log with one line.
            said = report_text(_SEPARATOR.join(filter(None, [line, self._batch_status()]))) + "\n"
            if said != self._last_logged:
                self._write(said)
            self._last_logged = said

    def _draw_summary(self, line: str, body: Sequence[Block], small_print: Sequence[str]) -> None:
        if self._line_length:
            self._redraw("")
            self._write("\r")
        notes = "\n".join(small_print)
        self._write(
            (report_text(line, *body, notes) if any(body) else report_text(f"{line}\n{notes}")) + "\n"
        )

    def _counts(self) -> list[str]:
        outcomes = self._jobs.outcomes
        return [
            f"{outcomes.done:,} of {outcomes.total:,} done",
            f"{outcomes.failed:,} failed",
            f"{outcomes.reused:,} reused",
        ]

    def _spend(self) -> str:
        outcomes = self._jobs.outcomes
        if any(job.batches and job.batches.awaited_rows for job in self._jobs.all):
            return f"{outcomes.spend} so far" if outcomes.bill.count else "billed when collected"
        return outcomes.spend

    def _pace(self, now: float) -> list[str]:
        """Stored rows take no time, so they are left out of the rate."""
        began, outcomes = self._jobs.began, self._jobs.outcomes
        left, asked = outcomes.left, outcomes.done + outcomes.failed - outcomes.reused
        if began is None or asked <= 0 or now <= began or self._jobs.options.get("batch"):
            return []
        rate = asked / (now - began)
        speed = f"{rate:,.{1 if rate < 10 else 0}f} rows/s" if rate >= 1 else f"{rate * 60:.1f} rows/min"
        return [speed, f"{_span(left / rate)} left"]

    def _outstanding(self) -> list[waiting.Outstanding]:
        return [job.batches.outstanding for job in self._jobs.all if job.batches]

    def _batch_status(self) -> str:
        """Of all the jobs, since those that buy in batches run at once."""
        is_buying = self._jobs.began and self._jobs.options.get("batch") and self._outstanding()
        return waiting.status(self._outstanding()) if is_buying else ""

    def _status(self) -> str:
        job, delay = self._job, self._job.sender.delay
        if job.began is None:
            return "Looking for stored answers…"
        if job.sender.error:
            return "Stopping. The requests in flight are paid for, so they may finish. Stop cuts them."
        if job.pacer.paused:
            return f"Rate limited: paused, then {job.pacer.limit:,} at once."
        if delay:
            return str(delay) if isinstance(delay, Progress) else f"Retrying: {shorten(delay.reason, 120)}"
        if job.backlog.elsewhere:
            return "Another job is buying some of these rows, and they are paid for once."
        return "At the pace of your account's rate limits." if job.pacer.is_held_back else ""

    def _facts(self) -> list[str]:
        outcomes = self._jobs.outcomes
        models = dict(outcomes.models)
        facts = [
            f"{model}: {count(rows, 'row')}" if len(models) > 1 else model for model, rows in models.items()
        ]
        if len(self._jobs.all) > 1:
            facts = [self._jobs.shape, *models]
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

    def _columns(self) -> list[str]:
        """An `@gold` that was meant as an example sends each row its own label, and only this shows it."""
        names = self._jobs.inputs
        more = f", and {len(names) - _COLUMNS_NAMED:,} more" * (len(names) > _COLUMNS_NAMED)
        listing = ", ".join(map(reference, names[:_COLUMNS_NAMED]))
        return [f"Sent from each row: {listing}{more}"] if names else []

    def _redraw(self, line: str) -> None:
        width = shutil.get_terminal_size().columns - 1 if self._stream.isatty() else sys.maxsize
        line = shorten(" ".join(report_text(line).split()), width)
        self._write("\r" + line.ljust(self._line_length))
        self._line_length = len(line)

    def _write(self, text: str) -> None:
        encoding = getattr(self._stream, "encoding", None) or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), end="", file=self._stream, flush=True)


def _span(seconds: float) -> str:
    if seconds < 120:
        return duration(seconds)
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
