"""A part of a panel: it makes its widgets, keeps them true to the settings, and closes them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import ipywidgets
import traitlets

from nbprovider.commands.typed_keys import holds_key
from nbprovider.errors import InputError, NbProviderError
from nbprovider.notebook.panels.panel import Panel
from nbprovider.notebook.render.markup import escape, sentence
from nbprovider.providers.config import Config
from nbprovider.providers.readiness import with_tilde
from nbprovider.report import Block, Chip, encodable

Widget = Any
Child = TypeVar("Child", bound="Part")
Action = Callable[..., Sequence[Block] | None]


class _SecretField(ipywidgets.Password):  # type: ignore[misc]
    # An echo would send the secret back, to every front end of the kernel.
    value = traitlets.Unicode().tag(sync=True, echo_update=False)


class Note:
    """A line that says how an action went."""

    def __init__(self, widget: Widget) -> None:
        self.widget = widget
        self.clear()

    def say(self, *blocks: Block, tone: str = "plain") -> None:
        text = "<br>".join(
            sentence(with_tilde(block)) for block in blocks if block and isinstance(block, str)
        )
        self.widget.value = text and encodable(f'<div class="nbp-note nbp-{tone}" role="status">{text}</div>')

    def fail(self, error: Exception) -> None:
        self.say(str(error) if isinstance(error, NbProviderError) else repr(error), tone="bad")

    def clear(self) -> None:
        self.say()


class Part:
    """Its `items` go straight into its owner's box, since each box is one more model to send and draw."""

    items: list[Widget]

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.closed = False
        self._widgets: list[Widget] = []
        self._parts: list[Part] = []

    def refresh(self, config: Config) -> None:
        for part in self._parts:
            part.refresh(config)

    @property
    def signing_in(self) -> bool:
        return any(part.signing_in for part in self._parts)

    def close(self) -> None:
        self.closed = True
        for closable in (*self._parts, *self._widgets):
            closable.close()

    def add(self, part: Child) -> Child:
        self._parts.append(part)
        return part

    def remove(self, part: "Part") -> None:
        self._parts.remove(part)
        part.close()

    def later(self, work: Callable[[], object]) -> None:
        self.panel.later(lambda: self.closed or work())

    def saving(self, note: Note, action: Action) -> Callable[..., None]:
        """A handler that shows the action's report or failure, and then the settings as they are."""

        def handle(*arguments: Any) -> None:
            try:
                note.say(*action(*arguments) or ())
            except NbProviderError as error:
                note.fail(error)
            self.panel.refresh()

        return handle

    def make(self, kind: Any, classes: str = "", **traits: Any) -> Widget:
        if hasattr(kind, "style"):
            traits["style"] = self.panel.shared(kind.style.klass)
        widget = kind(layout=self.panel.shared(ipywidgets.Layout), _dom_classes=classes.split(), **traits)
        self._widgets.append(widget)
        return widget

    def control(
        self, kind: Any, on_edit: Callable[[Any], object], classes: str = "", **traits: Any
    ) -> Widget:
        """`on_edit` gets each value that the user, not a refresh, gives it."""

        def changed(change: Any) -> None:
            if not self.panel.on_worker():
                self.later(lambda: edited(change.new))

        def edited(value: Any) -> None:
            if kind is ipywidgets.Text and holds_key(value):
                widget.value = ""
                self.panel.refresh()
                raise InputError(
                    f"That looks like a key, so it was taken out of {widget.description} and not saved.",
                    "A key goes in the API key field.",
                )
            on_edit(value)

        widget = self.make(kind, classes, **traits)
        widget.observe(changed, "value")
        return widget

    def text(self, label: str, on_edit: Callable[[str], object], placeholder: str) -> Widget:
        traits: dict[str, Any] = {
            "description": label,
            "placeholder": placeholder,
            "continuous_update": False,
        }
        return self.control(ipywidgets.Text, on_edit, "nbp-grow", **traits)

    def secret(self, label: str, on_entry: Callable[[str], object], placeholder: str) -> Widget:
        """Emptied the moment that its value arrives, since a notebook can save widget state."""

        def take(change: Any) -> None:
            if text := change.new:
                field.value = ""
                self.later(lambda: on_entry(text))

        field = self.make(
            _SecretField, "nbp-grow", description=label, placeholder=placeholder, continuous_update=False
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

    def html(self, value: str = "", classes: str = "") -> Widget:
        return self.make(ipywidgets.HTML, classes, value=value)

    def note(self, classes: str = "") -> Note:
        return Note(self.html(classes=classes))

    def flow(self, *children: Widget, classes: str = "nbp-section") -> Widget:
        """Each child takes a line, but for buttons and those marked `nbp-grow`, which share one."""
        return self.box(*children, classes=f"nbp-flow {classes}")

    def box(self, *children: Widget, classes: str) -> Widget:
        return self.make(ipywidgets.Box, classes, children=children)


def set_visible(widget: Widget, visible: bool) -> None:
    (widget.remove_class if visible else widget.add_class)("nbp-hidden")


def chip_html(chip: Chip) -> str:
    return f'<span class="nbp-chip nbp-{chip.tone}">{escape(chip.text)}</span>'


def link_html(url: str, label: str, classes: str = "") -> str:
    return f'<a class="{classes}" href="{escape(url)}" target="_blank" rel="noopener">{escape(label)}</a>'
