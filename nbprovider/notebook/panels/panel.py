"""A panel's life: showing it, doing its work off the kernel's thread, and what is left when it is gone."""

import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nbprovider.errors import ConfigError
from nbprovider.notebook.panels.style import STYLE
from nbprovider.notebook.render.outputs import Output
from nbprovider.notebook.render.report import report_html
from nbprovider.providers import secrets
from nbprovider.providers.loading import load_config
from nbprovider.providers.readiness import with_tilde
from nbprovider.providers.routes import kept_active
from nbprovider.report import Block, report_text

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from nbprovider.notebook.panels.part import Part

_WORKER = "nbprovider-panel"
# Long enough to appear complete, and short enough that a keyring's prompt delays nothing.
_FIRST_REFRESH_SECONDS = 0.1
# An earlier panel closes after this, so that the front end draws the new one first.
_DRAWING_SECONDS = 0.5
_OUTPUT = ".jp-OutputArea-child"
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

_open: dict[str, "Panel"] = {}


class Panel:
    """Two outputs: the widgets, and a static summary that they hide for as long as they live.

    So a saved notebook, or a front end with no widgets, has text in the panel's place.
    """

    def __init__(self, shell: "InteractiveShell", command: str, summary: Callable[[], list[Block]]) -> None:
        self._shell, self._command, self._summary = shell, command, summary
        self._id = f"nbp-{os.urandom(6).hex()}"
        self._static = Output(shell)
        self._worker = concurrent.futures.ThreadPoolExecutor(1, _WORKER)
        self._shared: dict[type, Any] = {}
        self._last_seen: object = None

    def show(self, build: Callable[["Panel"], "Part"]) -> None:
        """Returns at once. An earlier panel of the same command closes."""
        summary = self._summary()
        self.body = body = build(self)
        hidden = f".{self._id}{{display:none}}{_OUTPUT}:has(.{self._id}){{display:none}}"
        style = body.html(f"<style>{STYLE}{hidden}</style>", "nbp-hidden")
        self._problem = body.note("nbp-problem")
        root = body.box(style, self._problem.widget, *body.items, classes="nbp")
        concurrent.futures.wait([self._worker.submit(self.refresh)], _FIRST_REFRESH_SECONDS)
        self._write(summary)
        data = {
            _WIDGET_VIEW: {"version_major": 2, "version_minor": 0, "model_id": root.model_id},
            "text/plain": f"Run `%llm {self._command}` to open its panel.",
        }
        self._shell.display_pub.publish(data, transient={"display_id": self._id})
        self._shell.events.register("post_run_cell", self._after_cell)
        if earlier := _open.get(self._command):
            closing = threading.Timer(_DRAWING_SECONDS, earlier.later, [earlier.close])
            closing.daemon = True
            closing.start()
        _open[self._command] = self

    def later(self, work: Callable[[], object]) -> None:
        """Run on the panel's one worker, in order. Only it changes a panel that is on show."""
        with contextlib.suppress(RuntimeError):  # The panel has closed.
            self._worker.submit(self._guarded, work)

    @staticmethod
    def on_worker() -> bool:
        return threading.current_thread().name.startswith(_WORKER)

    def shared(self, kind: type) -> Any:
        """One layout or style serves every widget, since each would be a model to send and draw."""
        if kind not in self._shared:
            self._shared[kind] = kind()
        return self._shared[kind]

    def refresh(self) -> None:
        """Show what the settings now say."""
        self._problem.clear()
        self._guarded(self._refresh)

    def tell(self, text: str) -> None:
        """Shown at the top until the next refresh."""
        self._problem.say(text)

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
        self._shell.events.unregister("post_run_cell", self._after_cell)
        if _open.get(self._command) is self:
            del _open[self._command]
        blank = {"text/html": "<div></div>", "text/plain": ""}
        self._shell.display_pub.publish(blank, transient={"display_id": self._id}, update=True)
        self.body.close()
        for widget in self._shared.values():
            widget.close()

    def _refresh(self) -> None:
        self._last_seen = _settings()
        self.body.refresh(load_config())
        if self._static.exists:
            self._write(self._summary())

    def _after_cell(self, result: object) -> None:
        """A cell may have changed what the panel shows."""
        self.later(self._refresh_if_stale)

    def _refresh_if_stale(self) -> None:
        if _settings() != self._last_seen:
            self.refresh()

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:  # Nobody waits for the worker, so the panel would only go quiet.
            self._problem.fail(error)

    def _write(self, summary: list[Block]) -> None:
        blocks = [with_tilde(block) if isinstance(block, str) else block for block in summary]
        html = f'<div class="{self._id}" style="max-height:32em;overflow:auto">{report_html(*blocks)}</div>'
        # Where the widgets are gone, JupyterLab's complaint about that follows the summary.
        html += f"<style>{_OUTPUT}:has(.{self._id})+{_OUTPUT}:not(:has(.nbp)){{display:none}}</style>"
        self._static.write(html, report_text(*blocks))


def _settings() -> object:
    try:
        config = load_config()
        return config, kept_active(config), secrets.names(), hash(frozenset(os.environ.items()))
    except ConfigError as problem:
        return problem.cause
