"""Storing a key, signing in, and undoing either."""

from collections.abc import Callable

from nbprovider.commands import choices
from nbprovider.commands.models import provider_names
from nbprovider.commands.table import command
from nbprovider.commands.typed_keys import LONGEST_LIKELY_NAME, refuse_key
from nbprovider.errors import InputError, ProviderNotConfigured
from nbprovider.providers import secrets
from nbprovider.providers.auth.login import Login, LoginState
from nbprovider.providers.config import Config
from nbprovider.providers.discovery import api_of
from nbprovider.providers.editing import editing
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import active_provider, with_tilde
from nbprovider.providers.routes import provider_named
from nbprovider.providers.stored_keys import KEY_SUFFIX, new_key_name, own_keys
from nbprovider.report import Confirmation, NextStep, Report
from nbprovider.runtime import bridge


def login_provider(name: str, *stray_words: str, device: bool = False) -> Provider:
    """The provider that a `login` line names. A word after the name is most likely its key."""
    if stray_words:
        refuse_key(*stray_words)
    provider = named_provider(load_config(), name)
    if not (provider.backend.takes_key or provider.backend.issuer):
        raise InputError(f"`{provider.name}` needs no key.", f"`%llm use {provider.name}` makes it Active.")
    if device and not provider.backend.issuer:
        raise InputError(f"`{provider.name}` has no sign-in by code.", "Leave out `--device`.")
    return provider


def named_provider(config: Config, name: str) -> Provider:
    """As `provider_named`, but a key typed in the name's place is not repeated."""
    if config.provider(name) is None and len(name) > LONGEST_LIKELY_NAME:
        refuse_key(name)
    provider = provider_named(config, name)
    if provider.is_custom and provider.name not in config.blocks:
        raise InputError("A custom endpoint needs its address first.", "Run `%llm endpoint NAME URL`.")
    return provider


def takes_key(provider: Provider) -> bool:
    return provider.backend.takes_key


def store_key(name: str, text: str) -> Report:
    config = load_config()
    provider = named_provider(config, name)
    key, secret = secrets.entered_key(text), new_key_name(config, provider)
    place = _attach(config, provider, secret, lambda: secrets.write(secret, key))
    return [
        Confirmation(f"The key of `{provider.name}` is saved in {with_tilde(place)}."),
        *_activate(config, provider),
    ]


def start_sign_in(name: str, on_change: Callable[[LoginState], None], device: bool = False) -> Login:
    """Once it has connected, `finish_sign_in` must follow."""
    config = load_config()
    provider = named_provider(config, name)
    owner = new_key_name(config, provider).removesuffix(KEY_SUFFIX) if takes_key(provider) else provider.name
    login = Login(provider.backend.login(provider, owner, device), on_change)
    login.start()
    return login


def finish_sign_in(name: str, state: LoginState) -> Report:
    config = load_config()
    provider = named_provider(config, name)
    if takes_key(provider):
        _attach(config, provider, new_key_name(config, provider), lambda: "")
    return [Confirmation(with_tilde(state.message)), *_activate(config, provider)]


async def describe(name: str) -> Report:
    """What this machine has for the provider, such as the credentials that requests would use."""
    config = load_config()
    provider = provider_named(config, name)
    return [await provider.backend.describe(config, provider, api_of(config, provider))]


@command("logout PROVIDER", complete=provider_names)
def logout(name: str) -> Report:
    """Remove a stored key or sign-in."""
    config = load_config()
    provider = named_provider(config, name)
    if provider.backend.issuer and not provider.backend.takes_key:
        was = bridge.run(lambda: provider.backend.logout(provider))
        return [
            f"Signed out of `{provider.name}`." if was else f"You were not signed in to `{provider.name}`."
        ]

    stored = own_keys(config, provider)
    if provider.api_key:
        with editing(config.path) as draft:
            draft.set_provider(provider, api_key=None)
            _delete(stored)
    else:
        _delete(stored)
    removed = stored or provider.api_key
    report = (
        f"The key of `{provider.name}` is removed." if removed else f"`{provider.name}` has no stored key."
    )
    return [report, *_remaining_key(provider.name)]


def _delete(names: list[str]) -> None:
    for name in names:
        secrets.delete(name)


def _remaining_key(name: str) -> Report:
    config = load_config()
    provider = provider_named(config, name)
    try:
        key = provider.backend.key(config, provider)
    except ProviderNotConfigured:
        return []
    if key and key.source == secrets.place_of(provider.key_name):
        return ["A stored key remains, because another provider in the settings refers to it."]
    return [f"{key.source} still supplies a key. Unset it to stop that."] if key else []


def _attach(config: Config, provider: Provider, secret: str, store: Callable[[], str]) -> str:
    """Have the provider use this secret, ahead of any key that its block names."""
    names_another = (
        provider.api_key.startswith(secrets.PREFIX) or provider.plaintext_key or provider.api_key_env
    )
    unaided = provider.is_built_in and secret == provider.key_name and not names_another
    if unaided or provider.api_key == secrets.PREFIX + secret:
        return store()
    # Inside the edit, so that nothing is stored if the settings are read-only.
    with editing(config.path) as draft:
        draft.set_provider(provider, api_key=secrets.PREFIX + secret)
        return store()


def _activate(before: Config, provider: Provider) -> Report:
    """Only if nothing was Active: a login never reroutes prompts."""
    name, active = provider.name, active_provider(before) or before.default_provider
    if not provider.default_model:
        return [NextStep(f"Next, choose a model: `%llm use {name}/MODEL`.")]
    if not active:
        return ["Nothing was Active, so it is now.", *choices.use(name)]
    return [] if active == name else [NextStep(f"The Active model is as it was. `%llm use {name}` switches.")]
