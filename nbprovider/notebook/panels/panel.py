"""A panel is a tree of parts. One worker thread does their work in order, and only it changes them."""

import math
import os
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

import ipywidgets
from IPython.core.interactiveshell import InteractiveShell

from nbprovider.costs.reports import cap_rows
from nbprovider.errors import ConfigError, InputError, NbProviderError
from nbprovider.notebook.panels.stray_secrets import ADVICE, BROWSER_PATTERN, holds_secret
from nbprovider.notebook.panels.widgets import Note, Widget, Widgets
from nbprovider.notebook.panels.worker import Worker
from nbprovider.notebook.render.markup import escape
from nbprovider.notebook.render.outputs import Output
from nbprovider.notebook.render.report import report_html
from nbprovider.providers import secrets
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.readiness import with_tilde
from nbprovider.providers.routes import kept_active
from nbprovider.report import Block, report_text
from nbprovider.runtime import bridge

Result = TypeVar("Result")

# Long enough to appear complete, and short enough that a keyring's prompt delays nothing.
_FIRST_REFRESH_SECONDS = 0.1
# An earlier panel closes after this, so that the front end draws the new one first.
_DRAWING_SECONDS = 0.5
# Nobody has seen a change that is younger than this.
_REACTION_SECONDS = 0.25
# A message that the kernel reads this soon after a cell was queued behind it.
_QUEUED_SECONDS = 1.0
_OUTPUT = ".jp-OutputArea-child"
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

_open: dict[str, "Panel"] = {}


class Part(Widgets):
    """Its `items` go straight into its owner's box, since each box is one more model to send and draw."""

    panel: "Panel"
    items: list[Widget]

    def __init__(self, owner: "Part") -> None:
        super().__init__({} if owner is self else owner.shared)
        self.panel, self.closed = owner.panel, False
        self._parts: list[Part] = []
        self._messages: list[Note] = []
        self._jobs: set[Future[Any]] = set()
        if owner is not self:
            owner._parts = [*(part for part in owner._parts if not part.closed), self]

    def refresh(self, config: Config) -> None:
        """Show what the settings say."""
        for part in self._parts:
            if not part.closed:
                part.refresh(config)

    def message(self, classes: str = "") -> Note:
        """A note that lasts until the next action or change of settings, after which it may be untrue."""
        self._messages.append(note := self.note(classes))
        return note

    def clear_messages(self) -> None:
        for note in self._messages:
            note.say()
        for part in self._parts:
            part.clear_messages()

    def close(self) -> None:
        self.closed = True
        for job in list(self._jobs):
            job.cancel()
        for part in self._parts:
            part.close()
        super().close()

    def later(self, work: Callable[[], object]) -> None:
        self.panel.worker.submit(lambda: self.closed or work())

    def from_user(self, work: Callable[[], object]) -> None:
        """As `later`, for a click or an edit that has just arrived."""
        self.panel.note_arrival()
        self.later(work)

    def spawn(
        self, work: Coroutine[Any, Any, Result], then: Callable[[Future[Result]], object]
    ) -> Future[Result]:
        """For work that waits for the network. It is cancelled when the part closes."""
        self._jobs.add(job := bridge.spawn(work))
        job.add_done_callback(self._jobs.discard)
        job.add_done_callback(lambda _: self.later(lambda: then(job)))
        return job

    def saving(self, note: Note, action: Callable[..., Sequence[Block] | None]) -> Callable[..., None]:
        """A handler that shows the action's report or failure, and then the settings as they are."""

        def handle(*arguments: Any) -> None:
            self.panel.clear_messages()
            try:
                note.say(*action(*arguments) or ())
            except NbProviderError as error:
                note.fail(error)
            self.panel.redraw()

        return handle

    def on_edit(self, widget: Widget, handler: Callable[[Any], object]) -> None:
        """`handler` gets each value that the user, not a refresh, gives the widget."""

        def edited(value: Any) -> None:
            if isinstance(widget, ipywidgets.Text) and holds_secret(value):
                widget.value = ""
                self.panel.redraw()
                raise InputError(
                    f"That looks like a key, so it was taken out of {widget.description} and not saved.",
                    ADVICE,
                )
            handler(value)

        def changed(change: Any) -> None:
            if not self.panel.worker.is_current:
                self.from_user(lambda: edited(change.new))

        widget.observe(changed, "value")

    def button(self, label: str, on_click: Callable[[], object], classes: str = "") -> Widget:
        button = self.make(ipywidgets.Button, classes, description=label)
        button.on_click(lambda _: self.from_user(on_click))
        return button

    def on_enter(self, field: Widget, handler: Callable[[], object]) -> None:
        def received(widget: Widget, message: dict[str, Any], buffers: object) -> None:
            if message.get("event") == "submit":
                self.from_user(handler)

        field.on_msg(received)


class Panel(Part):
    """Two outputs: the widgets, and a static summary that they hide for as long as they live.

    So a saved notebook, or a front end with no widgets, has text in the panel's place.
    """

    def __init__(self, command: str) -> None:
        self.panel = self
        super().__init__(self)
        self._command, self._id = command, f"nbp-{os.urandom(6).hex()}"
        self._last_seen: object = None
        # At the top, until the next redraw.
        self.banner = self.note("nbp-problem")
        self.worker = Worker(self._catch_up, self.banner.fail)
        # The latest edit was made no earlier than this, so a change since then may not have been seen.
        self.earliest_edit = self._busy_from = self._busy_until = -math.inf

    def summary(self) -> list[Block]:
        raise NotImplementedError

    def title_bar(self, title: Widget) -> Widget:
        return self.box(title, self.button("Done", self.close), classes="nbp-flow nbp-bar")

    def show(self, shell: InteractiveShell) -> None:
        """Returns at once. An earlier panel of the same command closes."""
        self._shell, self._static = shell, Output(shell)
        self._write_summary()
        grid = self.box(self.banner.widget, *self.items, classes="nbp-grid")
        root = self.box(self.html(_front_end(self._id), "nbp-hidden"), grid, classes="nbp")
        drawn = threading.Event()
        self.worker.submit(self.redraw)
        self.worker.submit(drawn.set)
        self.worker.start()
        drawn.wait(_FIRST_REFRESH_SECONDS)
        data = {
            _WIDGET_VIEW: {"version_major": 2, "version_minor": 0, "model_id": root.model_id},
            "text/plain": f"Run `%llm {self._command}` to open its panel.",
        }
        shell.display_pub.publish(data, transient={"display_id": self._id})
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        if earlier := _open.get(self._command):
            closing = threading.Timer(_DRAWING_SECONDS, earlier.later, [earlier.close])
            closing.daemon = True
            closing.start()
        _open[self._command] = self

    def redraw(self) -> None:
        self.banner.say()
        self._last_seen = _settings()
        self.refresh(load_config())
        self._write_summary()

    def note_arrival(self) -> None:
        """An edit that comes just as a cell ends has waited for it, and for those that ran before it."""
        now = time.monotonic()
        waited = now - self._busy_until < _QUEUED_SECONDS
        self.earliest_edit = self._busy_from if waited else now - _REACTION_SECONDS

    def close(self) -> None:
        self.worker.stop()
        self._shell.events.unregister("pre_run_cell", self._before_cell)
        self._shell.events.unregister("post_run_cell", self._after_cell)
        if _open.get(self._command) is self:
            del _open[self._command]
        blank = {"text/html": "<div></div>", "text/plain": ""}
        self._shell.display_pub.publish(blank, transient={"display_id": self._id}, update=True)
        super().close()
        for widget in self.shared.values():
            widget.close()

    def _before_cell(self, info: object) -> None:
        if (now := time.monotonic()) - self._busy_until > _QUEUED_SECONDS:
            self._busy_from = now

    def _after_cell(self, result: object) -> None:
        self._busy_until = time.monotonic()
        self.later(self._catch_up)

    def _catch_up(self) -> None:
        if _settings() != self._last_seen:
            self.clear_messages()
            self.redraw()

    def _write_summary(self) -> None:
        summary = [f"`%llm {self._command}` opens the panel. This is what it last showed:", *self.summary()]
        blocks = [with_tilde(block) if isinstance(block, str) else block for block in summary]
        html = f'<div class="{self._id}" style="max-height:32em;overflow:auto">{report_html(*blocks)}</div>'
        # Where the widgets are gone, JupyterLab's complaint about that follows the summary.
        html += f"<style>{_OUTPUT}:has(.{self._id})+{_OUTPUT}:not(:has(.nbp)){{display:none}}</style>"
        self._static.write(html, report_text(*blocks))


def _front_end(summary_class: str) -> str:
    """The panel's style and script, as HTML. It hides the summary until the kernel is gone."""
    css, script = (Path(__file__).with_suffix(suffix).read_text("utf-8") for suffix in (".css", ".js"))
    orphaned = ":is(.jp-OutputArea,.output):has(.nbp.jupyter-widgets-disconnected) *"
    css += f":is(.{summary_class},{_OUTPUT}:has(.{summary_class})):not({orphaned}){{display:none}}"
    # An HTML widget runs no <script> element, but an image that fails runs its handler.
    handler = escape(f"({script})(/{BROWSER_PATTERN}/, {ADVICE!r})")
    return f'<style>{css}</style><img src="data:," alt="" onerror="{handler}">'


def _settings() -> object:
    """Cheap to take, and different after any change that a panel shows."""
    try:
        config = load_config()
        environment = hash(frozenset(os.environ.copy().items()))
        return config, kept_active(config), secrets.version(), environment, cap_rows()
    except ConfigError as problem:
        return problem.cause
