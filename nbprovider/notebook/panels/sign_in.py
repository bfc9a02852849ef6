"""The sign-in that fits a provider: a key, a browser or a code."""

from nbprovider.commands import login
from nbprovider.notebook.panels.address import Address
from nbprovider.notebook.panels.panel import Part
from nbprovider.notebook.panels.secret import SecretField
from nbprovider.notebook.panels.setting import Watched
from nbprovider.notebook.panels.widgets import for_a_panel, link_html, set_visible
from nbprovider.notebook.render.markup import escape, sentence
from nbprovider.providers.auth.login import Login, LoginState
from nbprovider.providers.backends.base import NO_KEY, Readiness
from nbprovider.providers.config import Config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import readiness
from nbprovider.providers.routes import provider_named
from nbprovider.providers.stored_keys import own_keys
from nbprovider.report import Report


class SignIn(Part):
    def __init__(self, owner: Part, provider: Provider) -> None:
        super().__init__(owner)
        self._name, backend, note = provider.name, provider.backend, self.message()
        self._state = self.html(classes="nbp-grow nbp-dim" + " nbp-indent" * backend.takes_key)
        self._credential = Watched(self, "Its credential", lambda config: credential_mark(config, self._name))
        log_out = self.saving(note, lambda: self._credential.replace(lambda: login.logout(self._name)))
        self._logout = self.button("Remove key" if backend.takes_key else "Sign out", log_out, "nbp-hidden")
        self.items = [*Address(self, provider).items]
        self.browser = BrowserSignIn(self, provider.name, self._credential) if backend.issuer else None
        self.items += self.browser.items if self.browser else []
        self._key = None
        if backend.takes_key:
            hint = ("" if backend.needs_key else "Optional. ") + "Paste it and press Enter"
            self._key = SecretField(self, "API key", hint, self.saving(note, self._store))
            self.items += self._key.widget, self.button("Save key", bool, "nbp-send")
        self.items += self._state, self._logout, note.widget
        if backend.detectable:
            found = self.note()
            found.say("Looking for its program…")
            self.spawn(login.describe(self._name), lambda done: found.say(*done.result()))
            self.items.append(found.widget)

    def refresh(self, config: Config) -> None:
        provider = provider_named(config, self._name)
        state = readiness(config, provider)
        signed_in = bool(self.browser and not self._key and state.usable)
        stored = bool(provider.api_key or own_keys(config, provider))
        self._state.value = _state_html(provider, state)
        set_visible(self._logout, signed_in or stored)
        if self._key:
            # A click elsewhere never replaces a credential.
            self._key.send_on_leaving(not (stored or state.usable))
        super().refresh(config)

    def _store(self, key: str) -> Report:
        report = self._credential.replace(lambda: login.store_key(self._name, key))
        return ["The key is saved.", *for_a_panel(report)]


class BrowserSignIn(Part):
    def __init__(self, owner: Part, name: str, credential: Watched) -> None:
        super().__init__(owner)
        self._name, self._credential, self._note = name, credential, self.message()
        self._attempt: Login | None = None
        self._buttons = (
            self.button("Sign in with browser", self.start, "nbp-main"),
            self.button("Sign in with a code", lambda: self.start(device=True)),
        )
        self._steps = self.html()
        self._paste = SecretField(self, "Paste", "The address or code that the browser shows", self._answer)
        self._paste.send_on_leaving(True)
        self._waiting = self._steps, self._paste.widget, self.button("Cancel", self._cancel)
        self._box = self.box(*self._buttons, classes="nbp-flow")
        self.items = [self._box, self._note.widget]

    def start(self, device: bool = False) -> None:
        def changed(state: LoginState) -> None:
            # Not `self.later`: a sign-in that was saved as the part closed must still be finished.
            self.panel.worker.submit(lambda: self._show(attempt, state))

        self._cancel()
        self.panel.clear_messages()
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
            self._credential.accept()
            self.saving(self._note, lambda: for_a_panel(login.finish_sign_in(self._name, state)))()
        if self.closed or attempt is not self._attempt:
            return
        ended = state.phase in ("connected", "failed", "cancelled")
        self._steps.value = "" if ended else _steps_html(state)
        set_visible(self._paste.widget, state.phase == "awaiting_browser")
        self._box.children = self._buttons if ended else self._waiting
        if state.phase in ("failed", "cancelled"):
            self._note.say(state.message, tone="bad" if state.phase == "failed" else "plain")


def credential_mark(config: Config, name: str) -> int | None:
    """Differs for another key or account. None while the provider cannot be used."""
    provider = provider_named(config, name)
    if not (state := readiness(config, provider)).usable:
        return None
    key = provider.backend.key(config, provider)
    return hash((key and key.value, provider.backend.caption(provider, state)))


def _steps_html(state: LoginState) -> str:
    link = link_html(state.url, "Open the sign-in page", "nbp-open") if state.url else ""
    code = f'<code class="nbp-code">{escape(state.code)}</code>' if state.code else ""
    return f'{link}{code}<div class="nbp-dim" style="margin-top:6px">{sentence(state.message)}</div>'


def _state_html(provider: Provider, state: Readiness) -> str:
    keys_url = provider.profile.keys_url if state.detail in ("", NO_KEY) else ""
    link = f" {link_html(keys_url, 'Get a key')}" if keys_url else ""
    return sentence(provider.backend.caption(provider, state)) + link
