"""A field whose text is never in widget state. `panel.js` is its half in the browser."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from nbprovider.notebook.panels.panel import Part
from nbprovider.notebook.panels.widgets import set_class


class _WriteOnly(ipywidgets.Password):  # type: ignore[misc]
    receive: Callable[[str], object]

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """Neither kept, nor echoed to the kernel's other front ends."""
        if text := sync_data.get("value"):
            self.receive(text)


class SecretField(Part):
    """Enter sends its text, as does a button of class `nbp-send` that follows it."""

    def __init__(self, owner: Part, label: str, hint: str, on_entry: Callable[[str], object]) -> None:
        super().__init__(owner)
        self._label, self._hint, self._on_entry = label, hint, on_entry
        self.widget = self.box(classes="nbp-secret nbp-grow")
        self._renew()

    def send_on_leaving(self, eager: bool) -> None:
        set_class(self.widget, "nbp-eager", eager)

    def _renew(self) -> None:
        field = self.make(
            _WriteOnly, description=self._label, placeholder=self._hint, continuous_update=False
        )
        field.receive = lambda text: self.from_user(lambda: self._take(text))
        self.widget.children = [field]

    def _take(self, text: str) -> None:
        self._renew()
        self._on_entry(text)
