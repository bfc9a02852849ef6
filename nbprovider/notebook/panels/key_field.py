"""The field for an API key. A click elsewhere never replaces a credential."""

import time
from collections.abc import Callable

from nbprovider.notebook.panels.panel import Panel
from nbprovider.notebook.panels.part import Note, Part

# A browser reports Enter just before it sends the text.
_AFTER_ENTER_SECONDS = 1.0


class KeyField(Part):
    """The text also arrives when the field loses focus. It then waits here, outside widget state."""

    def __init__(self, panel: Panel, note: Note, store: Callable[[str], object], placeholder: str) -> None:
        super().__init__(panel)
        self.replaces = True
        self._note, self._store = note, store
        self._held, self._confirmed_until = "", 0.0
        field = self.secret("API key", self._take, placeholder)
        self.on_enter(field, self._expect_text)
        self.items = [field, self.button("Save key", self._save)]

    def _expect_text(self) -> None:
        self._confirmed_until = time.monotonic() + _AFTER_ENTER_SECONDS

    def _take(self, text: str) -> None:
        self._held = text
        if not self.replaces or time.monotonic() < self._confirmed_until:
            self._save()
        else:
            size = f"{len(text):,} character{'s' * (len(text) > 1)}"
            self._note.say(f"Not saved yet. Press Save key to make what you typed ({size}) the key.")

    def _save(self) -> None:
        text, self._held, self._confirmed_until = self._held, "", 0.0
        if text:
            self._store(text)
