"""The sign-in that fits a provider: a key, a browser, a code, or AWS's own credentials."""

import functools
import time
from collections.abc import Callable

import ipywidgets

from nbprovider.commands import login, providers
from nbprovider.notebook.panels.panel import Part
from nbprovider.notebook.panels.widgets import Widget, link_html, set_visible
from nbprovider.notebook.render.markup import escape, sentence
from nbprovider.providers.auth.login import Login, LoginState
from nbprovider.providers.backends.base import NO_KEY, Readiness
from nbprovider.providers.catalog import TRANSPORTS
from nbprovider.providers.config import Config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import readiness
from nbprovider.providers.routes import provider_named
from nbprovider.providers.stored_keys import own_keys
from nbprovider.report import Block, Confirmation, NextStep

WIRES = [(label, wire) for wire, label in TRANSPORTS.items()]
# A browser reports Enter just before it sends the text.
_AFTER_ENTER_SECONDS = 1.0


class SignIn(Part):
    """`on_change` is called when a credential was stored or removed."""

    def __init__(self, owner: Part, provider: Provider, on_change: Callable[[], object] = bool) -> None:
        super().__init__(owner)
        self._name, self._on_change = provider.name, on_change
        self._note = self.note()
        self._fields: dict[str, Widget] = {}
        # A key also arrives when its field loses focus. It then waits here, unless it would replace none.
        self._typed_key, self._confirmed_until, self._has_credential = "", 0.0, True
        self._state = self.html(classes="nbp-grow nbp-dim" + " nbp-indent" * login.takes_key(provider))
        label = "Remove key" if login.takes_key(provider) else "Sign out"
        self._logout = self.button(label, self.saving(self._note, self._log_out), "nbp-hidden")
        self.items = self._address_fields(provider)
        self.browser = BrowserSignIn(self, provider, on_change) if provider.backend.issuer else None
        self.items += self.browser.items if self.browser else []
        if login.takes_key(provider):
            self.items += self._key_field(provider)
        self.items += self._state, self._logout, self._note.widget
        if provider.backend.detectable:
            self.items.append(self._detection())

    def refresh(self, config: Config) -> None:
        provider = provider_named(config, self._name)
        provider = provider._replace(base_url=provider.written_address.shown.text)
        for key, field in self._fields.items():
            field.value = getattr(provider, key) or (provider.wire if key == "transport" else "")
        state = readiness(config, provider)
        signed_in = provider.backend.issuer and not provider.backend.takes_key and state.usable
        self._state.value = _state_html(provider, state)
        stored = bool(provider.api_key or own_keys(config, provider))
        set_visible(self._logout, bool(signed_in) or stored)
        self._has_credential = stored or state.usable

    def _address_fields(self, provider: Provider) -> list[Widget]:
        rows = []
        for key, label, placeholder in provider.backend.fields(provider, provider.profile.base_url):
            self._fields[key] = self.text(label, self._setter(key), placeholder)
            rows.append(self._fields[key])
        if provider.backend.check_label:
            rows.append(self.button(provider.backend.check_label, self._check))
        if provider.is_custom:
            wire = self.control(
                ipywidgets.Dropdown, self._setter("transport"), description="Default wire", options=WIRES
            )
            self._fields["transport"] = wire
            rows.append(wire)
        return rows

    def _key_field(self, provider: Provider) -> list[Widget]:
        optional = "" if provider.backend.needs_key else "Optional. "
        field = self.secret("API key", self._take_key, f"{optional}Paste it and press Enter")
        self.on_enter(field, self._expect_key)
        return [field, self.button("Save key", self._save_key)]

    def _expect_key(self) -> None:
        self._confirmed_until = time.monotonic() + _AFTER_ENTER_SECONDS

    def _take_key(self, text: str) -> None:
        self._typed_key = text
        if not self._has_credential or time.monotonic() < self._confirmed_until:
            self._save_key()
        else:
            size = f"{len(text):,} character{'s' * (len(text) > 1)}"
            self._note.say(f"Not saved yet. Press Save key to make what you typed ({size}) the key.")

    def _save_key(self) -> None:
        text, self._typed_key, self._confirmed_until = self._typed_key, "", 0.0
        if text:
            self.saving(self._note, self._store)(text)

    def _detection(self) -> Widget:
        note = self.note()
        note.say("Looking for its program…")
        self.spawn(login.describe(self._name), lambda done: note.say(*done.result()))
        return note.widget

    def _setter(self, key: str) -> Callable[[str], None]:
        # The field shows what was saved, so only a consequence is worth a line.
        return self.saving(
            self._note, lambda text: for_a_panel(providers.set_values(self._name, [(key, text.strip())]))
        )

    def _check(self) -> None:
        self._note.say("Looking for credentials…")
        self.spawn(login.describe(self._name), self.saving(self._note, lambda test: test.result()))

    def _store(self, key: str) -> list[Block]:
        report = ["The key is saved.", *for_a_panel(login.store_key(self._name, key))]
        self._on_change()
        return report

    def _log_out(self) -> list[Block]:
        report = login.logout(self._name)
        self._on_change()
        return report


class BrowserSignIn(Part):
    def __init__(self, owner: Part, provider: Provider, on_change: Callable[[], object]) -> None:
        super().__init__(owner)
        self._name, self._on_change = provider.name, on_change
        self._attempt: Login | None = None
        self._note = self.note()
        self._buttons = (
            self.button("Sign in with browser", self.start, "nbp-main"),
            self.button("Sign in with a code", lambda: self.start(device=True)),
        )
        self._box = self.box(*self._buttons, classes="nbp-flow")
        self.items = [self._box, self._note.widget]

    @functools.cached_property
    def _waiting(self) -> tuple[Widget, Widget, Widget]:
        paste = self.secret("Paste", self._answer, "The address or code that the browser shows")
        return self.html(), paste, self.button("Cancel", self._cancel)

    def start(self, device: bool = False) -> None:
        def changed(state: LoginState) -> None:
            # Not `self.later`: a sign-in that was saved as the part closed must still be finished.
            self.panel.submit(lambda: self._show(attempt, state))

        self._note.say()
        attempt = self._attempt = login.start_sign_in(self._name, changed, device)

    @property
    def signing_in(self) -> bool:
        return self._attempt is not None and not self._attempt.wait(0)

    def close(self) -> None:
        self._cancel()
        super().close()

    def _answer(self, text: str) -> None:
        if self._attempt:
            self._attempt.paste(text)

    def _cancel(self) -> None:
        if self._attempt:
            self._attempt.cancel()

    def _show(self, attempt: Login, state: LoginState) -> None:
        if state.phase == "connected":
            self.saving(self._note, lambda: for_a_panel(login.finish_sign_in(self._name, state)))()
            self.later(self._on_change)
        if self.closed or attempt is not self._attempt:
            return
        ended = state.phase in ("connected", "failed", "cancelled")
        steps, paste, _ = self._waiting
        steps.value = "" if ended else _steps_html(state)
        set_visible(paste, state.phase == "awaiting_browser")
        self._box.children = self._buttons if ended else self._waiting
        if state.phase in ("failed", "cancelled"):
            self._note.say(state.message, tone="bad" if state.phase == "failed" else "plain")


def for_a_panel(report: list[Block]) -> list[Block]:
    """A panel has its own line for the credential, and a control in place of the next command."""
    return [block for block in report if not isinstance(block, Confirmation | NextStep)]


def _steps_html(state: LoginState) -> str:
    link = link_html(state.url, "Open the sign-in page", "nbp-open") if state.url else ""
    code = f'<code class="nbp-code">{escape(state.code)}</code>' if state.code else ""
    return f'{link}{code}<div class="nbp-dim" style="margin-top:6px">{sentence(state.message)}</div>'


def _state_html(provider: Provider, state: Readiness) -> str:
    keys_url = provider.profile.keys_url if state.detail in ("", NO_KEY) else ""
    link = f" {link_html(keys_url, 'Get a key')}" if keys_url else ""
    return sentence(provider.backend.caption(provider, state)) + link
