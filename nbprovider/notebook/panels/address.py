"""Where a provider is: its address or its region, and a custom endpoint's wire."""

import functools

import ipywidgets

from nbprovider.commands import login, providers
from nbprovider.errors import InputError
from nbprovider.notebook.panels.panel import Part
from nbprovider.notebook.panels.setting import Setting
from nbprovider.notebook.panels.widgets import for_a_panel, set_visible
from nbprovider.providers.catalog import TRANSPORTS
from nbprovider.providers.config import Config
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import provider_named
from nbprovider.report import Report

WIRES = [(label, wire) for wire, label in TRANSPORTS.items()]
_MOVE = "Move it and remove the key"


class Address(Part):
    def __init__(self, owner: Part, provider: Provider) -> None:
        super().__init__(owner)
        self._name, self._note, self._new_url = provider.name, self.message(), ""
        fields = provider.backend.fields(provider, provider.profile.base_url)
        self._fields = {key: self.text(label, hint) for key, label, hint in fields}
        if provider.is_custom:
            self._fields["wire"] = self.make(ipywidgets.Dropdown, description="Default wire", options=WIRES)
        for key, field in self._fields.items():
            Setting(
                self,
                field,
                self._note,
                functools.partial(self._read, key),
                functools.partial(self._write, key),
            )
        move = self.saving(self._note, lambda: self._set("base_url", self._new_url))
        self._move = self.button(_MOVE, move, "nbp-hidden")
        self.items = list(self._fields.values())
        if provider.backend.check_label:
            self.items.append(self.button(provider.backend.check_label, self._check))
        self.items += self._note.widget, self._move

    def refresh(self, config: Config) -> None:
        provider = provider_named(config, self._name)
        for key, _, hint in provider.backend.fields(provider, provider.profile.base_url):
            if key in self._fields:
                self._fields[key].placeholder = hint
        super().refresh(config)

    def clear_messages(self) -> None:
        set_visible(self._move, False)
        super().clear_messages()

    def _read(self, key: str, config: Config) -> str:
        provider = provider_named(config, self._name)
        return provider.written_address.shown.text if key == "base_url" else getattr(provider, key)

    def _write(self, key: str, text: str) -> Report:
        if key == "base_url" and providers.move_removes_key(self._name, text.strip()):
            self._new_url = text.strip()
            set_visible(self._move, True)
            raise InputError("Not saved yet: its key is for the old host, and would be removed.")
        return self._set("transport" if key == "wire" else key, text.strip())

    def _set(self, key: str, text: str) -> Report:
        return for_a_panel(providers.set_values(self._name, [(key, text)]))

    def _check(self) -> None:
        self._note.say("Connecting…")
        self.spawn(login.describe(self._name), self.saving(self._note, lambda check: check.result()))
