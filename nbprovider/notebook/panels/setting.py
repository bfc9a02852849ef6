"""Controls for what is saved. Other panels, notebooks and editors change the same settings."""

import math
import time
from collections.abc import Callable
from typing import Any

import ipywidgets

from nbprovider.errors import InputError
from nbprovider.notebook.panels.panel import Part
from nbprovider.notebook.panels.widgets import Note, Widget, set_choice
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.report import Report

_UNREAD = object()


class Setting(Part):
    """Shows what `read` finds and hands an edit to `write`, unless that would undo a change unseen.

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
        self._widget, self._read, self._write, self._options = widget, read, write, options
        self._saved, self._changed_at = _UNREAD, -math.inf
        self._holds_refused_text = False
        self.save = self.saving(note, self._save)
        self.on_edit(widget, self.save)

    def refresh(self, config: Config) -> None:
        self._reread(config)
        if self._options:
            set_choice(self._widget, self._options(config), self._saved)
        elif not self._holds_refused_text:
            self._widget.value = self._saved

    def clear_messages(self) -> None:
        self._holds_refused_text = False

    def _reread(self, config: Config) -> None:
        saved = self._read(config)
        if self._saved not in (saved, _UNREAD):
            self._changed_at = time.monotonic()
        self._saved = saved

    def _save(self, value: Any) -> Report | None:
        self._reread(load_config())
        if self._changed_at > self.panel.earliest_edit and value != self._saved:
            raise InputError(
                f"{self._widget.description or 'This'} was changed elsewhere meanwhile, "
                f"so your change{f' to `{value}`' if value and value is not True else ''} was not saved.",
                "Make it again if you still want it.",
            )
        self._holds_refused_text = isinstance(self._widget, ipywidgets.Text)
        report = self._write(value)
        self._holds_refused_text, self._saved = False, _UNREAD
        return report
