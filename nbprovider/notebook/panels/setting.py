"""Controls for what is saved. Other panels, notebooks and editors change the same settings."""

import math
import time
from collections.abc import Callable
from typing import Any

import ipywidgets

from nbprovider.errors import InputError
from nbprovider.notebook.panels.panel import Part, Result
from nbprovider.notebook.panels.widgets import Note, Widget, set_choice
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.report import Report

_UNREAD = object()


class Watched(Part):
    """Something saved, and when the panel last saw it change."""

    def __init__(self, owner: Part, label: str, read: Callable[[Config], Any]) -> None:
        super().__init__(owner)
        self._label, self._read = label, read
        self.saved: Any = _UNREAD
        self._changed_at = -math.inf

    def refresh(self, config: Config) -> None:
        saved = self._read(config)
        if self.saved not in (saved, _UNREAD):
            self._changed_at = time.monotonic()
        self.saved = saved

    def replace(self, write: Callable[[], Result]) -> Result:
        """Refused if it would undo a change that the user could not have seen."""
        self.refresh(load_config())
        if self._changed_at > self.panel.earliest_edit:
            raise InputError(
                f"{self._label} was changed elsewhere meanwhile, so your change was not made.",
                "Make it again if you still want it.",
            )
        result = write()
        self.accept()
        return result

    def accept(self) -> None:
        """What is saved now is the user's own doing."""
        self.saved, self._changed_at = _UNREAD, -math.inf


class Setting(Part):
    """Shows what `read` finds and hands an edit to `write`.

    `options` gives a list its labels and values. Text that was refused stays, for as long as its message.
    """

    def __init__(
        self,
        owner: Part,
        widget: Widget,
        note: Note,
        read: Callable[[Config], Any],
        write: Callable[[Any], Report | None],
        options: Callable[[Config], list[tuple[str, str]]] | None = None,
    ) -> None:
        super().__init__(owner)
        self._widget, self._write, self._options = widget, write, options
        self._watched = Watched(self, widget.description, read)
        self._holds_refused_text = False
        self.save = self.saving(note, self._save)
        self.on_edit(widget, self.save)

    def refresh(self, config: Config) -> None:
        super().refresh(config)
        if self._options:
            set_choice(self._widget, self._options(config), self._watched.saved)
        elif not self._holds_refused_text:
            self._widget.value = self._watched.saved

    def clear_messages(self) -> None:
        self._holds_refused_text = False

    def _save(self, value: Any) -> Report | None:
        def write() -> Report | None:
            self._holds_refused_text = isinstance(self._widget, ipywidgets.Text)
            report = self._write(value)
            self._holds_refused_text = False
            return report

        return self._watched.replace(write)
