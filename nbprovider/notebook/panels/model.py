"""Choosing a provider's model, and how it answers: effort, fast mode and wire."""

import concurrent.futures

import ipywidgets

from nbprovider.commands import choices, providers
from nbprovider.commands.models import Listing, discover, discovered, matches
from nbprovider.errors import ConfigError
from nbprovider.notebook.panels.panel import Panel
from nbprovider.notebook.panels.part import Note, Part
from nbprovider.notebook.panels.sign_in import WIRES
from nbprovider.notebook.render.markup import sentence
from nbprovider.providers.catalog import TRANSPORTS
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import active_provider, destination, readiness
from nbprovider.providers.routes import Route, provider_named, resolve
from nbprovider.providers.settling import efforts_of
from nbprovider.runtime import bridge

_MOST_LISTED = 500


def chosen_route(config: Config, name: str) -> Route | None:
    """The Active model if it is this provider's, else the provider's own, if it has one."""
    try:
        return resolve(config, None if name == active_provider(config) else name)
    except ConfigError:
        return None


class ModelPicker(Part):
    def __init__(self, panel: Panel, provider: Provider, problem: Note) -> None:
        super().__init__(panel)
        self._name, self._chosen = provider.name, ""
        # The first choice stays on top, so that the list holds still under the arrow keys.
        self._first_choice: str | None = None
        self._models = discovered.get(provider.name, [])
        self._asked: object = None
        self._discovery: concurrent.futures.Future[Listing] | None = None
        self._note = self.note("nbp-indent")
        self._problem = problem
        self._search = self.control(
            ipywidgets.Text,
            lambda _: self._list(),
            "nbp-grow",
            description="Model",
            placeholder="Search, or type any id and press Enter",
        )
        self.on_enter(self._search, self._pick_typed)
        self._choices = self.control(ipywidgets.Select, self._pick, "nbp-indent", rows=5)
        label = provider.backend.refresh_label
        self.items = [self._search, self.button(label, self.discover), self._choices, self._note.widget]

    def refresh(self, config: Config) -> None:
        provider, route = provider_named(config, self._name), chosen_route(config, self._name)
        self._chosen = route.model if route else ""
        if self._first_choice is None:
            self._first_choice = self._chosen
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
        self.later(self.panel.refresh)

    def discover(self) -> None:
        self._stop_discovery()
        self._note.say("Asking for its models…")
        config = load_config()
        self._discovery = asking = bridge.spawn(discover(config, provider_named(config, self._name)))
        asking.add_done_callback(lambda _: self.later(lambda: self._discovered(asking)))

    def close(self) -> None:
        self._stop_discovery()
        super().close()

    def _stop_discovery(self) -> None:
        if self._discovery:
            self._discovery.cancel()
        self._discovery = None

    def _discovered(self, asking: "concurrent.futures.Future[Listing]") -> None:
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
        unlisted = "" if self._chosen in self._models else self._chosen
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
            self._choices.value = self._chosen if self._chosen in found else None

    def _pick_typed(self) -> None:
        typed, found = self._search.value.strip(), self._matching()
        self._search.value = ""
        self._pick(found[0] if typed and len(found) == 1 else typed)

    def _pick(self, model: str | None) -> None:
        def save() -> None:
            providers.set_values(self._name, [("model", model or "")])
            if self._name == active_provider(load_config()):
                choices.use(f"{self._name}/{model}")

        if model:
            self.saving(self._problem, save)()


class FastSwitch(Part):
    """With no provider named, it follows the Active one."""

    def __init__(self, panel: Panel, problem: Note, name: str | None = None) -> None:
        super().__init__(panel)
        self._name = name
        self._route: Route | None = None
        self._reason = self.html(classes="nbp-grow nbp-dim")
        save = self.saving(problem, self._save)
        self._switch = self.control(
            ipywidgets.Checkbox, save, "nbp-switch", description="Fast mode", indent=False
        )
        self.items = [self._switch, self._reason]

    def refresh(self, config: Config) -> None:
        route = self._route = chosen_route(config, self._name or active_provider(config) or "")
        reason = choices.no_fast_mode(route) if route else "Choose a model first."
        self._switch.disabled = bool(reason)
        self._switch.value = bool(route and not reason and route.provider.fast_mode)
        self._reason.value = sentence(reason or "Answers come sooner, and tokens cost about twice as much.")

    def _save(self, on: bool) -> None:
        if self._route:
            choices.fast("on" if on else "off", model_id=self._route.id)


class ModelOptions(Part):
    def __init__(self, panel: Panel, provider: Provider, problem: Note) -> None:
        super().__init__(panel)
        self._name = provider.name
        self._route: Route | None = None
        self._effort = self.control(
            ipywidgets.Dropdown, self.saving(problem, self._save_effort), description="Effort"
        )
        fields = [self._effort]
        self._wire = None
        if provider.is_custom or provider.model_transports or provider.profile.paths.keys() & TRANSPORTS:
            save = self.saving(problem, self._save_wire)
            options = [("The default wire", ""), *WIRES]
            self._wire = self.control(
                ipywidgets.Dropdown, save, "nbp-second", description="Model wire", options=options
            )
            fields.append(self._wire)
        self.items = fields + self.add(FastSwitch(panel, problem, provider.name)).items

    def refresh(self, config: Config) -> None:
        route = self._route = chosen_route(config, self._name)
        saved = provider_named(config, self._name).effort or "default"
        levels = tuple(dict.fromkeys(("default", *(efforts_of(route) if route else ()), saved)))
        with self._effort.hold_sync():
            if levels != self._effort.options:
                self._effort.options = levels
            self._effort.value, self._effort.disabled = saved, len(levels) == 1
        if self._wire:
            self._wire.value = route.provider.model_transports.get(route.model, "") if route else ""
            self._wire.disabled = route is None
        super().refresh(config)

    def _save_effort(self, level: str) -> None:
        if self._route:
            choices.effort(level, model_id=self._route.id)

    def _save_wire(self, wire: str) -> None:
        if self._route:
            providers.set_values(self._name, [(f"model_transports.{self._route.model}", wire)])
