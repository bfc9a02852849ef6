"""Making widgets that look alike, and closing them together."""

from typing import Any

import ipywidgets

from nbprovider.errors import NbProviderError
from nbprovider.notebook.render.markup import escape, sentence
from nbprovider.providers.readiness import with_tilde
from nbprovider.report import Block, encodable

Widget = Any


class Note:
    """A line that says how an action went."""

    def __init__(self, widget: Widget) -> None:
        self.widget = widget

    def say(self, *blocks: Block, tone: str = "plain") -> None:
        """With no blocks, it is cleared."""
        lines = [sentence(with_tilde(block)) for block in blocks if block and isinstance(block, str)]
        html = f'<div class="nbp-note nbp-{tone}" role="status">{"<br>".join(lines)}</div>'
        self.widget.value = encodable(html) if lines else ""

    def fail(self, error: Exception) -> None:
        self.say(str(error) if isinstance(error, NbProviderError) else repr(error), tone="bad")


class Widgets:
    """`shared` holds one layout, and one style of each kind, since each is a model to send and draw."""

    def __init__(self, shared: dict[type, Widget]) -> None:
        self.shared = shared
        self._made: list[Widget] = []

    def make(self, kind: Any, classes: str = "", **traits: Any) -> Widget:
        if hasattr(kind, "style"):
            traits["style"] = self._one(kind.style.klass)
        # `_dom_classes` is part of the widget protocol. `add_class` would send a message for each.
        widget = kind(layout=self._one(ipywidgets.Layout), _dom_classes=classes.split(), **traits)
        self._made.append(widget)
        return widget

    def html(self, value: str = "", classes: str = "") -> Widget:
        return self.make(ipywidgets.HTML, classes, value=value)

    def note(self, classes: str = "") -> Note:
        return Note(self.html(classes=classes))

    def box(self, *children: Widget, classes: str = "nbp-flow nbp-section") -> Widget:
        """In `nbp-flow` each child takes a line, but for buttons and those marked `nbp-grow`."""
        return self.make(ipywidgets.Box, classes, children=children)

    def close(self) -> None:
        for widget in self._made:
            widget.close()

    def _one(self, kind: type) -> Widget:
        if kind not in self.shared:
            self.shared[kind] = kind()
        return self.shared[kind]


def set_visible(widget: Widget, visible: bool) -> None:
    (widget.remove_class if visible else widget.add_class)("nbp-hidden")


def link_html(url: str, label: str, classes: str = "") -> str:
    return f'<a class="{classes}" href="{escape(url)}" target="_blank" rel="noopener">{escape(label)}</a>'


def heading_html(title: str, aside: str) -> str:
    return f'<span class="nbp-title">{escape(title)}</span> <span class="nbp-dim">{sentence(aside)}</span>'
