"""`%llm setup`: the providers on the left, the chosen one on the right, and the fallback chain below."""

from collections.abc import Callable

import ipywidgets

from nbprovider.commands import choices, providers
from nbprovider.costs.reports import cap_rows
from nbprovider.errors import ConfigError, InputError
from nbprovider.notebook.panels.actions import Actions
from nbprovider.notebook.panels.address import WIRES
from nbprovider.notebook.panels.model import ChosenModel, ModelOptions, ModelPicker
from nbprovider.notebook.panels.panel import Panel, Part
from nbprovider.notebook.panels.setting import Setting
from nbprovider.notebook.panels.sign_in import SignIn
from nbprovider.notebook.panels.widgets import heading_html, set_choice
from nbprovider.notebook.render.markup import sentence
from nbprovider.notebook.render.report import chip_html
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import active_provider, destination, offered, readiness
from nbprovider.providers.routes import provider_named, resolve
from nbprovider.report import Block, Caveat, Chip

# No provider can have this name.
_NEW = "+"


class SetupPanel(Panel):
    def __init__(self) -> None:
        super().__init__("setup")
        config = load_config()
        self._names = [provider.name for provider in offered(config)]
        self._shown = self._names[0]
        self._active = self.html(classes="nbp-grow")
        self._list = self.make(ipywidgets.ToggleButtons, "nbp-side")
        # In the list's place, where the panel is narrow.
        self._menu = self.make(ipywidgets.Dropdown, "nbp-menu", description="Provider")
        self.on_edit(self._list, self._select)
        self.on_edit(self._menu, self._select)
        self._chips = self.html(classes="nbp-chips")
        self._pane: Part = ProviderPane(self, provider_named(config, self._shown))
        self._right = self.box(*self._pane.items, classes="nbp-pane")
        problem, self._chain_caveats = self.message(), self.note()
        self._caps = self.note()
        chain = self.text("Fallback", "None. Models to try, in order, if the Active one fails")
        Setting(self, chain, problem, lambda config: ", ".join(config.chain), _save_chain)
        self.items = [
            self.title_bar(self._active),
            self._menu,
            self._list,
            self._chips,
            self._right,
            self.box(
                chain,
                problem.widget,
                self._chain_caveats.widget,
                self._caps.widget,
                classes="nbp-flow nbp-foot",
            ),
        ]

    def summary(self) -> list[Block]:
        return [_active_line(load_config()), "`%llm setup --text` sets up a provider without the panel."]

    def refresh(self, config: Config) -> None:
        present = [provider.name for provider in config.providers()]
        # New ones go on top, and the others stay where the user last saw them.
        self._names = sorted(present, key=lambda name: self._names.index(name) if name in self._names else -1)
        if self._shown not in (*self._names, _NEW):
            self._show(config, self._names[0])
        self._list_providers(config)
        self._active.value = sentence(_active_line(config))
        self._chain_caveats.say(
            *(line for line in choices.fallback() if isinstance(line, Caveat)), tone="warn"
        )
        self._caps.say(*(f"{name}: {state}" for name, state in cap_rows()))
        super().refresh(config)

    def _list_providers(self, config: Config) -> None:
        active, new = active_provider(config), ("+ Custom endpoint", _NEW)
        listed = [provider_named(config, name) for name in self._names]
        chips = [_chip(config, provider, provider.name == active) for provider in listed]
        with_chips = [(f"{_label(p)} · {chip}", p.name) for p, chip in zip(listed, chips, strict=True)]
        set_choice(self._menu, [*with_chips, new], self._shown)
        set_choice(self._list, [*((_label(p), p.name) for p in listed), new], self._shown)
        self._chips.value = "".join(f'<div class="nbp-line">{chip_html(chip)}</div>' for chip in chips)

    def _select(self, name: str) -> None:
        left, was_signing_in = self._shown, isinstance(self._pane, ProviderPane) and self._pane.signing_in
        self._show(load_config(), name)
        self.redraw()
        if was_signing_in:
            self.banner.say(f"The sign-in to `{left}` was cancelled, because you chose another provider.")

    def _show(self, config: Config, name: str) -> None:
        old, self._shown = self._pane, name
        self._pane = (
            NewEndpoint(self, self._select)
            if name == _NEW
            else ProviderPane(self, provider_named(config, name))
        )
        self._pane.refresh(config)
        self._right.children = self._pane.items
        old.close()


class ProviderPane(Part):
    def __init__(self, owner: Part, provider: Provider) -> None:
        super().__init__(owner)
        self._name, self._title = provider.name, self.html()
        problem, chosen = self.message(), ChosenModel(self, provider.name)
        self._sign_in = SignIn(self, provider)
        picker = ModelPicker(self, chosen, provider, problem)
        options = ModelOptions(self, chosen, provider, problem)
        self.items = [
            self.box(self._title, *self._sign_in.items),
            self.box(*picker.items, *options.items, problem.widget),
            self.box(*Actions(self, chosen).items),
        ]

    @property
    def signing_in(self) -> bool:
        return bool(self._sign_in.browser and self._sign_in.browser.signing_in)

    def refresh(self, config: Config) -> None:
        self._title.value = title_html(provider_named(config, self._name))
        super().refresh(config)


class NewEndpoint(Part):
    def __init__(self, owner: Part, on_added: Callable[[str], object]) -> None:
        super().__init__(owner)
        self._on_added = on_added
        note = self.message()
        add = self.saving(note, self._add)
        self._name = self.text("Name", "gateway", live=True)
        self._url = self.text("Base URL", "https://llm.example.com/v1", live=True)
        self._wire = self.make(
            ipywidgets.Dropdown, description="Default wire", options=WIRES, value="chat_completions"
        )
        for field in (self._name, self._url):
            self.on_edit(field, bool)
            self.on_enter(field, add)
        title = self.html(
            heading_html("Custom endpoint", "vLLM, llama.cpp, a gateway or any compatible server")
        )
        button = self.button("Add endpoint", add, "nbp-main nbp-indent")
        self.items = [self.box(title, self._name, self._url, self._wire, button, note.widget)]

    def _add(self) -> None:
        name = self._name.value.strip()
        if name in load_config().blocks:
            raise InputError(f"There is already a provider called `{name}`.", "Give this one another name.")
        providers.endpoint(name, self._url.value, self._wire.value)
        self._on_added(name)


def _save_chain(text: str) -> None:
    choices.fallback(text.strip(", ") or choices.OFF)


def title_html(provider: Provider) -> str:
    return heading_html(_label(provider), destination(provider))


def _label(provider: Provider) -> str:
    return provider.profile.label if provider.is_built_in else provider.name


def _chip(config: Config, provider: Provider, active: bool) -> Chip:
    chip = readiness(config, provider).chip
    if not active and chip.tone == "warn":
        return Chip(chip.text)  # Most providers are never set up, which is no cause for alarm.
    return Chip("Active", "good") if active and chip.tone == "good" else chip


def _active_line(config: Config) -> str:
    try:
        return f"Active model: `{resolve(config, None).id}`"
    except ConfigError as problem:
        unset = not config.blocks and not config.default_provider
        return (
            "No model is Active yet. Choose a provider." if unset else f"No model is Active. {problem.cause}"
        )
