"""A panel is a tree of parts. One worker thread does their work in order, and only it changes them."""

import contextlib
import os
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import ipywidgets
import traitlets
from IPython.core.interactiveshell import InteractiveShell

from nbprovider.commands.typed_keys import holds_key
from nbprovider.errors import ConfigError, InputError, NbProviderError
from nbprovider.notebook.panels.widgets import Note, Widget, Widgets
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

_WORKER = "nbprovider-panel"
# Long enough to appear complete, and short enough that a keyring's prompt delays nothing.
_FIRST_REFRESH_SECONDS = 0.1
# An earlier panel closes after this, so that the front end draws the new one first.
_DRAWING_SECONDS = 0.5
_OUTPUT = ".jp-OutputArea-child"
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

_open: dict[str, "Panel"] = {}


class _SecretField(ipywidgets.Password):  # type: ignore[misc]
    # An echo would send the secret back, to every front end of the kernel.
    value = traitlets.Unicode().tag(sync=True, echo_update=False)


class Part(Widgets):
    """Its `items` go straight into its owner's box, since each box is one more model to send and draw."""

    panel: "Panel"
    items: list[Widget]

    def __init__(self, owner: "Part") -> None:
        super().__init__({} if owner is self else owner.shared)
        self.panel, self.closed = owner.panel, False
        self._parts: list[Part] = []
        self._jobs: set[Future[Any]] = set()
        if owner is not self:
            owner._parts = [*(part for part in owner._parts if not part.closed), self]

    def refresh(self, config: Config) -> None:
        """Show what the settings say."""
        for part in self._parts:
            if not part.closed:
                part.refresh(config)

    def close(self) -> None:
        self.closed = True
        for job in list(self._jobs):
            job.cancel()
        for part in self._parts:
            part.close()
        super().close()

    def later(self, work: Callable[[], object]) -> None:
        self.panel.submit(lambda: self.closed or work())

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
            try:
                note.say(*action(*arguments) or ())
            except NbProviderError as error:
                note.fail(error)
            self.panel.redraw()

        return handle

    def control(
        self, kind: Any, on_edit: Callable[[Any], object], classes: str = "", **traits: Any
    ) -> Widget:
        """`on_edit` gets each value that the user, not a refresh, gives it."""

        def changed(change: Any) -> None:
            if not threading.current_thread().name.startswith(_WORKER):
                self.later(lambda: edited(change.new))

        def edited(value: Any) -> None:
            if kind is ipywidgets.Text and holds_key(value):
                widget.value = ""
                self.panel.redraw()
                raise InputError(
                    f"That looks like a key, so it was taken out of {widget.description} and not saved.",
                    "A key goes in the API key field.",
                )
            on_edit(value)

        widget = self.make(kind, classes, **traits)
        widget.observe(changed, "value")
        return widget

    def text(self, label: str, on_edit: Callable[[str], object], hint: str, live: bool = False) -> Widget:
        """With `live`, each keystroke is an edit."""
        traits: dict[str, Any] = {"description": label, "placeholder": hint, "continuous_update": live}
        return self.control(ipywidgets.Text, on_edit, "nbp-grow", **traits)

    def secret(self, label: str, on_entry: Callable[[str], object], hint: str) -> Widget:
        """Emptied the moment that its value arrives, since a notebook can save widget state."""

        def take(change: Any) -> None:
            if text := change.new:
                field.value = ""
                self.later(lambda: on_entry(text))

        field = self.make(
            _SecretField, "nbp-grow", description=label, placeholder=hint, continuous_update=False
        )
        field.observe(take, "value")
        return field

    def button(self, label: str, on_click: Callable[[], object], classes: str = "") -> Widget:
        button = self.make(ipywidgets.Button, classes, description=label)
        button.on_click(lambda _: self.later(on_click))
        return button

    def on_enter(self, field: Widget, handler: Callable[[], object]) -> None:
        def received(widget: Widget, message: dict[str, Any], buffers: object) -> None:
            if message.get("event") == "submit":
                self.later(handler)

        field.on_msg(received)


class Panel(Part):
    """Two outputs: the widgets, and a static summary that they hide for as long as they live.

    So a saved notebook, or a front end with no widgets, has text in the panel's place.
    """

    def __init__(self, command: str) -> None:
        self.panel = self
        super().__init__(self)
        self._command, self._id = command, f"nbp-{os.urandom(6).hex()}"
        self._worker = ThreadPoolExecutor(1, _WORKER)
        self._last_seen: object = None
        # At the top, until the next redraw.
        self.banner = self.note("nbp-problem")

    def summary(self) -> list[Block]:
        raise NotImplementedError

    def title_bar(self, title: Widget) -> Widget:
        return self.box(title, self.button("Done", self.close), classes="nbp-flow nbp-bar")

    def show(self, shell: InteractiveShell) -> None:
        """Returns at once. An earlier panel of the same command closes."""
        self._shell, self._static = shell, Output(shell)
        self._write_summary()
        css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
        hidden = f".{self._id}{{display:none}}{_OUTPUT}:has(.{self._id}){{display:none}}"
        style = self.html(f"<style>{css}{hidden}</style>", "nbp-hidden")
        root = self.box(style, self.banner.widget, *self.items, classes="nbp")
        wait([self._worker.submit(self.redraw)], _FIRST_REFRESH_SECONDS)
        data = {
            _WIDGET_VIEW: {"version_major": 2, "version_minor": 0, "model_id": root.model_id},
            "text/plain": f"Run `%llm {self._command}` to open its panel.",
        }
        shell.display_pub.publish(data, transient={"display_id": self._id})
        shell.events.register("post_run_cell", self._after_cell)
        if earlier := _open.get(self._command):
            closing = threading.Timer(_DRAWING_SECONDS, earlier.later, [earlier.close])
            closing.daemon = True
            closing.start()
        _open[self._command] = self

    def submit(self, work: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The panel has closed.
            self._worker.submit(self._guarded, work)

    def redraw(self) -> None:
        self.banner.say()
        self._last_seen = _settings()
        self._guarded(lambda: self.refresh(load_config()))
        self._guarded(self._write_summary)

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
        self._shell.events.unregister("post_run_cell", self._after_cell)
        if _open.get(self._command) is self:
            del _open[self._command]
        blank = {"text/html": "<div></div>", "text/plain": ""}
        self._shell.display_pub.publish(blank, transient={"display_id": self._id}, update=True)
        super().close()
        for widget in self.shared.values():
            widget.close()

    def _after_cell(self, result: object) -> None:
        """A cell may have changed what the panel shows."""
        self.later(lambda: None if _settings() == self._last_seen else self.redraw())

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:  # Nobody waits for the worker, so the panel would only go quiet.
            self.banner.fail(error)

    def _write_summary(self) -> None:
        blocks = [with_tilde(block) if isinstance(block, str) else block for block in self.summary()]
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
