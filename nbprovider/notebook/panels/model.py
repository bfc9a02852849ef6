"""Choosing a provider's model, and how it answers: effort, fast mode and wire."""

from concurrent.futures import Future

import ipywidgets

from nbprovider.commands import choices, providers
from nbprovider.commands.models import ModelList, discover, discovered, matches
from nbprovider.errors import ConfigError
from nbprovider.notebook.panels.address import WIRES
from nbprovider.notebook.panels.panel import Part
from nbprovider.notebook.panels.setting import Setting
from nbprovider.notebook.panels.sign_in import credential_mark
from nbprovider.notebook.panels.widgets import Note, set_choice
from nbprovider.notebook.render.markup import sentence
from nbprovider.providers.catalog import TRANSPORTS
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import active_provider, destination
from nbprovider.providers.routes import Route, provider_named, resolve, route_for
from nbprovider.providers.settling import efforts_of

_MOST_LISTED = 500


class ChosenModel(Part):
    """What the other controls are about: the model picked, else the Active one, else the provider's own."""

    def __init__(self, owner: Part, name: str) -> None:
        super().__init__(owner)
        self.name, self._picked = name, ""
        self.route: Route | None = None

    @property
    def model(self) -> str:
        return self.route.model if self.route else ""

    @property
    def id(self) -> str:
        return self.route.id if self.route else self.name

    def find(self, config: Config) -> Route | None:
        try:
            if self._picked:
                return route_for(provider_named(config, self.name), self._picked)
            return resolve(config, None if self.name == active_provider(config) else self.name)
        except ConfigError:
            return None

    def refresh(self, config: Config) -> None:
        self.route = self.find(config)
        if self.route == choices.active_route():
            self._picked = ""

    def pick(self, model: str) -> None:
        """It is saved as the provider's own, unless that would replace the Active model."""
        active = choices.active_route()
        self._picked = model if active and active.provider.name == self.name else ""
        if not self._picked:
            providers.set_values(self.name, [("model", model)])


class ModelPicker(Part):
    def __init__(self, owner: Part, chosen: ChosenModel, provider: Provider, problem: Note) -> None:
        super().__init__(owner)
        self._chosen = chosen
        # The first choice stays on top, so that the list holds still under the arrow keys.
        self._first_choice: str | None = None
        self._models = discovered.get(provider.name, [])
        self._asked_with: object = None
        self._discovery: Future[ModelList] | None = None
        self._note = self.note("nbp-indent")
        self._search = self.text("Model", "Search, or type any id and press Enter", live=True)
        self._list = self.make(
            ipywidgets.Select, "nbp-indent nbp-unlabelled", rows=5, description="The model"
        )
        self._setting = Setting(self, self._list, problem, self._read, self._write, lambda _: self._options())
        self.on_edit(self._search, lambda _: self._relist())
        self.on_enter(self._search, self._pick_typed)
        refresh = self.button(provider.backend.refresh_label, self._discover)
        self.items = [self._search, refresh, self._list, self._note.widget]

    def refresh(self, config: Config) -> None:
        provider = provider_named(config, self._chosen.name)
        if self._first_choice is None:
            self._first_choice = self._chosen.model
        if (access := _access(config, provider)) != self._asked_with:
            if self._asked_with is not None:
                self._models = []
            self._asked_with = access
            if access:
                self._discover()
            else:
                self._stop_discovery()
                self._note.say("Its other models are listed once it is set up.")
        super().refresh(config)

    def _discover(self) -> None:
        self._stop_discovery()
        self._note.say("Asking for its models…")
        config = load_config()
        asking = discover(config, provider_named(config, self._chosen.name))
        self._discovery = self.spawn(asking, self._discovered)

    def _stop_discovery(self) -> None:
        if self._discovery:
            self._discovery.cancel()
        self._discovery = None

    def _discovered(self, asking: Future[ModelList]) -> None:
        if asking is not self._discovery:
            return
        listing = asking.result()
        if listing.error:
            self._note.fail(listing.error)
            return
        self._models = listing.models
        self._note.say(
            f"{len(self._models):,} model{'' if len(self._models) == 1 else 's'} listed.", listing.advice
        )
        self._relist()

    def _matching(self) -> list[str]:
        unlisted = "" if self._chosen.model in self._models else self._chosen.model
        every = dict.fromkeys(filter(None, (self._first_choice, unlisted, *self._models)))
        return [model for model in every if matches(model, self._search.value)]

    def _options(self) -> list[tuple[str, str]]:
        typed, found = self._search.value.strip(), self._matching()
        as_typed = [(f"Use “{typed}” as typed", typed)] if typed and typed not in found else []
        return [(model, model) for model in found[:_MOST_LISTED]] + as_typed

    def _relist(self) -> None:
        set_choice(self._list, self._options(), self._chosen.model)

    def _pick_typed(self) -> None:
        typed, found = self._search.value.strip(), self._matching()
        self._search.value = ""
        self._setting.save(found[0] if typed and len(found) == 1 else typed)

    def _read(self, config: Config) -> str:
        return route.model if (route := self._chosen.find(config)) else ""

    def _write(self, model: str | None) -> None:
        if model:
            self._chosen.pick(model)


def _access(config: Config, provider: Provider) -> tuple[object, ...]:
    """Changes when the provider might list other models. Empty if it cannot be asked."""
    if (credential := credential_mark(config, provider.name)) is None:
        return ()
    return credential, destination(provider), provider.headers, provider.transport


class FastSwitch(Part):
    def __init__(self, owner: Part, chosen: ChosenModel, problem: Note) -> None:
        super().__init__(owner)
        self._chosen, self._reason = chosen, self.html(classes="nbp-grow nbp-dim")
        self._switch = self.make(ipywidgets.Checkbox, "nbp-switch", description="Fast mode", indent=False)
        Setting(self, self._switch, problem, self._read, self._write)
        self.items = [self._switch, self._reason]

    def refresh(self, config: Config) -> None:
        reason = choices.no_fast_mode(route) if (route := self._chosen.route) else "Choose a model first."
        self._switch.disabled = bool(reason)
        self._reason.value = sentence(reason or "Answers come sooner, and tokens cost about twice as much.")
        super().refresh(config)

    def _read(self, config: Config) -> bool:
        route = self._chosen.find(config)
        return bool(route and route.provider.fast_mode and not choices.no_fast_mode(route))

    def _write(self, on: bool) -> None:
        choices.fast("on" if on else "off", model_id=self._chosen.id)


class ModelOptions(Part):
    def __init__(self, owner: Part, chosen: ChosenModel, provider: Provider, problem: Note) -> None:
        super().__init__(owner)
        self._chosen = chosen
        self._effort = self.make(ipywidgets.Dropdown, "nbp-half", description="Effort")
        Setting(self, self._effort, problem, self._read_effort, self._write_effort, self._efforts)
        self.items, self._wire = [self._effort], None
        if provider.is_custom or provider.model_transports or provider.profile.paths.keys() & TRANSPORTS:
            options = [("The default wire", ""), *WIRES]
            self._wire = self.make(ipywidgets.Dropdown, "nbp-half", description="Model wire", options=options)
            Setting(self, self._wire, problem, self._read_wire, self._write_wire)
            self.items.append(self._wire)
        self.items += FastSwitch(self, chosen, problem).items

    def refresh(self, config: Config) -> None:
        super().refresh(config)
        self._effort.disabled = len(self._effort.options) == 1
        if self._wire:
            self._wire.disabled = not self._chosen.route

    def _efforts(self, config: Config) -> list[tuple[str, str]]:
        levels = ("default", *(efforts_of(self._chosen.route) if self._chosen.route else ()))
        saved = self._read_effort(config)
        unusable = [] if saved in levels else [(f"{saved}, where a model has it", saved)]
        return [(level, level) for level in levels] + unusable

    def _read_effort(self, config: Config) -> str:
        return provider_named(config, self._chosen.name).effort or "default"

    def _write_effort(self, level: str) -> None:
        choices.effort(level, model_id=self._chosen.id)

    def _read_wire(self, config: Config) -> str:
        return provider_named(config, self._chosen.name).model_transports.get(self._chosen.model, "")

    def _write_wire(self, wire: str) -> None:
        providers.set_values(self._chosen.name, [(f"model_transports.{self._chosen.model}", wire)])
