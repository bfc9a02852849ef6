"""A bulk run's progress bar, which becomes its summary."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nbprovider.bulk.batch import waiting
from nbprovider.bulk.jobs import Jobs
from nbprovider.bulk.progress import TextProgress
from nbprovider.notebook.render.markup import quiet, sentence
from nbprovider.notebook.render.outputs import Output, shows_html
from nbprovider.notebook.render.report import report_html
from nbprovider.report import Block, report_text

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_TRACK = "max-width:40em;height:0.6em;margin:0.4em 0;background-color:rgba(128,128,128,0.25)"
_REUSED, _BOUGHT, _FAILED = "rgba(67,160,71,0.45)", "rgb(67,160,71)", "rgb(229,57,53)"
_UNCOLLECTED = "rgba(33,150,243,0.6)"


def job_progress(shell: "InteractiveShell", jobs: Jobs) -> TextProgress:
    if shows_html(shell):
        return _ProgressBar(jobs, Output(shell))
    return TextProgress(jobs, sys.stdout, redraws=sys.stdout.isatty())


class _ProgressBar(TextProgress):
    def __init__(self, jobs: Jobs, output: Output) -> None:
        super().__init__(jobs, sys.stdout, redraws=True)
        self._output, self._due = output, self._started

    def _draw(self, line: str, status: str) -> None:
        html = self._bar() + f"<div>{sentence(line)}</div>" + quiet(sentence(status) or "&nbsp;")
        self._output.write(html, report_text(line, status))

    def _draw_summary(self, line: str, body: Sequence[Block], small_print: Sequence[str]) -> None:
        html = self._bar() + f"<div>{sentence(line)}</div>" + report_html(*body)
        html += "".join(quiet(sentence(note)) for note in small_print)
        self._output.write(html, report_text(line, *body, "\n".join(small_print)))

    def _bar(self) -> str:
        outcomes = self._jobs.outcomes
        parts = (
            (outcomes.reused, _REUSED),
            (outcomes.done - outcomes.reused, _BOUGHT),
            (outcomes.failed, _FAILED),
            (min(outcomes.left, waiting.finished(self._outstanding())), _UNCOLLECTED),
        )
        segments = "".join(
            f'<div style="float:left;height:100%;width:{100_000 * rows // outcomes.total / 1000}%;'
            f'background-color:{colour}"></div>'
            for rows, colour in parts
            if rows
        )
        return f'<div style="{_TRACK}">{segments}</div>'
