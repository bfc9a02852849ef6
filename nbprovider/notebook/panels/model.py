"""Choosing a provider's model, and how it answers: effort, fast mode and wire."""

from concurrent.futures import Future

import ipywidgets

from nbprovider.commands import choices, providers
from nbprovider.commands.models import ModelList, discover, discovered, matches
from nbprovider.errors import ConfigError
from nbprovider.notebook.panels.panel import Part
from nbprovider.notebook.panels.sign_in import WIRES
from nbprovider.notebook.panels.widgets import Note
from nbprovider.notebook.render.markup import sentence
from nbprovider.providers.catalog import TRANSPORTS
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import active_provider, destination, readiness
from nbprovider.providers.routes import Route, provider_named, resolve
from nbprovider.providers.settling import efforts_of

_MOST_LISTED = 500


class ModelPart(Part):
    """About the Active model if it is this provider's, else about the provider's own, if it has one."""

    def __init__(self, owner: Part, name: str) -> None:
        super().__init__(owner)
        self.name = name
        self.route: Route | None = None

    def refresh(self, config: Config) -> None:
        try:
            self.route = resolve(config, None if self.name == active_provider(config) else self.name)
        except ConfigError:
            self.route = None
        super().refresh(config)

    @property
    def model(self) -> str:
        return self.route.model if self.route else ""

    @property
    def model_id(self) -> str:
        return self.route.id if self.route else self.name


class ModelPicker(ModelPart):
    def __init__(self, owner: Part, provider: Provider, problem: Note) -> None:
        super().__init__(owner, provider.name)
        # The first choice stays on top, so that the list holds still under the arrow keys.
        self._first_choice: str | None = None
        self._models = discovered.get(provider.name, [])
        self._asked: object = None
        self._discovery: Future[ModelList] | None = None
        self._note = self.note("nbp-indent")
        self._pick = self.saving(problem, self._save)
        hint = "Search, or type any id and press Enter"
        self._search = self.text("Model", lambda _: self._list(), hint, live=True)
        self.on_enter(self._search, self._pick_typed)
        self._choices = self.control(ipywidgets.Select, self._pick, "nbp-indent", rows=5)
        label = provider.backend.refresh_label
        self.items = [self._search, self.button(label, self.discover), self._choices, self._note.widget]

    def refresh(self, config: Config) -> None:
        super().refresh(config)
        provider = provider_named(config, self.name)
        if self._first_choice is None:
            self._first_choice = self.model
        asked = readiness(config, provider), destination(provider), provider.transport
        if asked != self._asked:
            if self._asked is not None:
                self._models = []
            self._asked = asked
            if asked[0].usable:
                self.discover()
            else:
                self._stop_discovery()
                self._note.say("Its other models are listed once it is set up.")
        self._list()

    def ask_again(self) -> None:
        """At the next refresh, since its credential has changed."""
        self._asked = None
        self.later(self.panel.redraw)

    def discover(self) -> None:
        self._stop_discovery()
        self._note.say("Asking for its models…")
        config = load_config()
        self._discovery = self.spawn(discover(config, provider_named(config, self.name)), self._discovered)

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
        self._list()

    def _matching(self) -> list[str]:
        unlisted = "" if self.model in self._models else self.model
        every = dict.fromkeys(filter(None, (self._first_choice, unlisted, *self._models)))
        return [model for model in every if matches(model, self._search.value)]

    def _list(self) -> None:
        typed, found = self._search.value.strip(), self._matching()
        options = [(model, model) for model in found[:_MOST_LISTED]]
        if typed and typed not in found:
            options.append((f"Use “{typed}” as typed", typed))
        with self._choices.hold_sync():
            if tuple(options) != self._choices.options:
                self._choices.options = options
            self._choices.value = self.model if self.model in found else None

    def _pick_typed(self) -> None:
        typed, found = self._search.value.strip(), self._matching()
        self._search.value = ""
        self._pick(found[0] if typed and len(found) == 1 else typed)

    def _save(self, model: str | None) -> None:
        if model:
            providers.set_values(self.name, [("model", model)])
            if self.name == active_provider(load_config()):
                choices.use(f"{self.name}/{model}")


class FastSwitch(ModelPart):
    def __init__(self, owner: Part, name: str, problem: Note) -> None:
        super().__init__(owner, name)
        self._reason = self.html(classes="nbp-grow nbp-dim")
        save = self.saving(
            problem, lambda on: choices.fast("on" if on else "off", model_id=self.model_id)[1:]
        )
        self._switch = self.control(
            ipywidgets.Checkbox, save, "nbp-switch", description="Fast mode", indent=False
        )
        self.items = [self._switch, self._reason]

    def refresh(self, config: Config) -> None:
        super().refresh(config)
        reason = choices.no_fast_mode(self.route) if self.route else "Choose a model first."
        self._switch.disabled = bool(reason)
        self._switch.value = bool(self.route and not reason and self.route.provider.fast_mode)
        self._reason.value = sentence(reason or "Answers come sooner, and tokens cost about twice as much.")


class ModelOptions(ModelPart):
    def __init__(self, owner: Part, provider: Provider, problem: Note) -> None:
        super().__init__(owner, provider.name)
        save = self.saving(problem, lambda level: choices.effort(level, model_id=self.model_id)[1:])
        self._effort = self.control(ipywidgets.Dropdown, save, description="Effort")
        self.items, self._wire = [self._effort], None
        if provider.is_custom or provider.model_transports or provider.profile.paths.keys() & TRANSPORTS:
            save = self.saving(problem, self._save_wire)
            options = [("The default wire", ""), *WIRES]
            self._wire = self.control(
                ipywidgets.Dropdown, save, "nbp-second", description="Model wire", options=options
            )
            self.items.append(self._wire)
        self.items += FastSwitch(self, provider.name, problem).items

    def refresh(self, config: Config) -> None:
        super().refresh(config)
        provider = provider_named(config, self.name)
        saved = provider.effort or "default"
        levels = tuple(dict.fromkeys(("default", *(efforts_of(self.route) if self.route else ()), saved)))
        with self._effort.hold_sync():
            if levels != self._effort.options:
                self._effort.options = levels
            self._effort.value, self._effort.disabled = saved, len(levels) == 1
        if self._wire:
            self._wire.value = provider.model_transports.get(self.model, "")
            self._wire.disabled = not self.route

    def _save_wire(self, wire: str) -> None:
        providers.set_values(self.name, [(f"model_transports.{self.model}", wire)])
