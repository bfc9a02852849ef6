"""Making widgets that look alike, and closing them together."""

from typing import Any

import ipywidgets

from nbprovider.errors import NbProviderError
from nbprovider.notebook.render.markup import escape, sentence
from nbprovider.providers.readiness import with_tilde
from nbprovider.report import Block, Confirmation, NextStep, Report, encodable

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

    def text(self, label: str, hint: str, live: bool = False) -> Widget:
        """With `live`, each keystroke is an edit."""
        return self.make(
            ipywidgets.Text, "nbp-grow", description=label, placeholder=hint, continuous_update=live
        )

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


def set_class(widget: Widget, name: str, present: bool) -> None:
    (widget.add_class if present else widget.remove_class)(name)


def set_visible(widget: Widget, visible: bool) -> None:
    set_class(widget, "nbp-hidden", not visible)


def set_choice(widget: Widget, options: list[tuple[str, str]], value: object) -> None:
    """A value that is not among the options selects none."""
    if tuple(options) != tuple(widget.options):
        # With new options, ipywidgets 7 shows a selection only if the index changes afterwards.
        with widget.hold_sync():
            widget.options = options
            widget.value = None
    widget.value = value if any(value == option for _, option in options) else None


def for_a_panel(report: Report) -> Report:
    """A panel shows what was saved, and has a control in place of the next command."""
    return [block for block in report if not isinstance(block, Confirmation | NextStep)]


def link_html(url: str, label: str, classes: str = "") -> str:
    return f'<a class="{classes}" href="{escape(url)}" target="_blank" rel="noopener">{escape(label)}</a>'


def heading_html(title: str, aside: str) -> str:
    return f'<span class="nbp-title">{escape(title)}</span> <span class="nbp-dim">{sentence(aside)}</span>'
