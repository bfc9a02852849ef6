"""Storing a key, signing in, and undoing either."""

import contextlib
import importlib
from collections.abc import Callable
from typing import NoReturn

from nbprovider import redaction
from nbprovider.commands import choices
from nbprovider.errors import ConfigError, InputError, ProviderNotConfigured
from nbprovider.providers import secrets
from nbprovider.providers.auth.keys import find_key, remember_known_keys
from nbprovider.providers.auth.login import Login, LoginState
from nbprovider.providers.auth.select import aws_credential
from nbprovider.providers.catalog import CUSTOM
from nbprovider.providers.config import Config
from nbprovider.providers.editing import editing
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import SECRET_PREFIX, Provider
from nbprovider.providers.readiness import active_provider, with_tilde
from nbprovider.providers.routes import provider_named
from nbprovider.providers.stored_keys import KEY_SUFFIX, finds_key_unaided, new_key_name, own_keys
from nbprovider.report import Block
from nbprovider.runtime import bridge

# Longer than any built-in's name, and shorter than any key.
_LONGEST_LIKELY_NAME = 19


def login_request(words: tuple[str, ...]) -> tuple[Provider, bool]:
    """The provider that a `login` line names, and whether it asks to sign in by code."""
    names = [word for word in words if word not in ("--text", "--device")]
    if not names or any(name.startswith("-") and len(name) <= _LONGEST_LIKELY_NAME for name in names[:1]):
        raise InputError("`login` needs a provider.", "Write: `%llm login PROVIDER [--text] [--device]`.")
    if len(names) > 1:
        refuse_key(*names[1:])
    provider, device = named_provider(load_config(), names[0]), "--device" in words
    if provider.profile.auth == "in_process":
        raise InputError(f"`{provider.name}` needs no key.", f"`%llm use {provider.name}` makes it Active.")
    if device and not provider.profile.login_flow:
        raise InputError(f"`{provider.name}` has no sign-in by code.", "Leave out `--device`.")
    return provider, device


def named_provider(config: Config, name: str) -> Provider:
    """As `provider_named`, but a key typed in the name's place is not repeated."""
    if config.provider(name) is None and len(name) > _LONGEST_LIKELY_NAME:
        refuse_key(name)
    provider = provider_named(config, name)
    if provider.type == CUSTOM and provider.name not in config.blocks:
        raise InputError("A custom endpoint needs its address first.", "Run `%llm endpoint NAME URL`.")
    return provider


def holds_key(text: str) -> bool:
    """Whether it has the shape of a key, or holds one that we know."""
    with contextlib.suppress(ConfigError):
        remember_known_keys(config := load_config())
        # A local server's key is often just its name.
        name, _, model = text.partition("/")
        text = model if config.provider(name) else text
    return redaction.has_key_shape(text) or redaction.mask(text) != text


def check_no_key(*words: str | None) -> None:
    """For words that would be saved or shown."""
    if keys := [word for word in words if word and holds_key(word)]:
        refuse_key(*keys)


def refuse_key(*words: str) -> NoReturn:
    for word in words:
        if len(word) > _LONGEST_LIKELY_NAME:
            redaction.remember(word)
    raise InputError(
        "A key cannot go on this line, which a notebook or a shell's history keeps. Nothing was stored.",
        "`%llm login PROVIDER` asks for it in a hidden field. If you typed a key, delete the line, "
        "and replace the key if others can read it.",
    )


def takes_key(provider: Provider) -> bool:
    return provider.profile.auth not in ("oauth", "in_process")


def store_key(name: str, text: str) -> list[Block]:
    config = load_config()
    provider = named_provider(config, name)
    key, secret = secrets.entered_key(text), new_key_name(config, provider)
    place = _attach(config, provider, secret, lambda: secrets.write(secret, key))
    return [f"The key of `{provider.name}` is saved in {with_tilde(place)}.", *_activate(config, provider)]


def start_sign_in(name: str, on_change: Callable[[LoginState], None], device: bool = False) -> Login:
    """Once it has connected, `finish_sign_in` must follow."""
    config = load_config()
    provider = named_provider(config, name)
    owner = new_key_name(config, provider).removesuffix(KEY_SUFFIX) if takes_key(provider) else provider.name
    flow = importlib.import_module(f"nbprovider.providers.auth.{provider.profile.login_flow}")
    login: Login = flow.login(owner, provider.issuer, on_change, device)
    login.start()
    return login


def finish_sign_in(name: str, state: LoginState) -> list[Block]:
    config = load_config()
    provider = named_provider(config, name)
    if takes_key(provider):
        _attach(config, provider, new_key_name(config, provider), lambda: "")
    return [with_tilde(state.message), *_activate(config, provider)]


async def check_aws(name: str) -> list[Block]:
    """Find credentials through the chain that requests use."""
    config = load_config()
    return [await aws_credential(config, provider_named(config, name)).describe()]


def logout(name: str) -> list[Block]:
    config = load_config()
    provider = named_provider(config, name)
    if provider.profile.auth == "oauth":
        flow = importlib.import_module(f"nbprovider.providers.auth.{provider.profile.login_flow}")
        was = bridge.run(lambda: flow.logout(provider.name, provider.issuer))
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


def _remaining_key(name: str) -> list[Block]:
    config = load_config()
    try:
        key = find_key(config, provider_named(config, name))
    except ProviderNotConfigured:
        return []
    if key and key.source == secrets.place_of(provider_named(config, name).key_name):
        return ["A stored key remains, because another provider in the settings refers to it."]
    return [f"{key.source} still supplies a key. Unset it to stop that."] if key else []


def _attach(config: Config, provider: Provider, secret: str, store: Callable[[], str]) -> str:
    """Have the provider use this secret, ahead of any key that its block names."""
    names_another = (
        provider.api_key.startswith(SECRET_PREFIX) or provider.plaintext_key or provider.api_key_env
    )
    unaided = finds_key_unaided(provider) and secret == provider.key_name and not names_another
    if unaided or provider.api_key == SECRET_PREFIX + secret:
        return store()
    # Inside the edit, so that nothing is stored if the settings are read-only.
    with editing(config.path) as draft:
        draft.set_provider(provider, api_key=SECRET_PREFIX + secret)
        return store()


def _activate(before: Config, provider: Provider) -> list[Block]:
    """Only if nothing was Active: a login never reroutes prompts."""
    name, active = provider.name, active_provider(before) or before.default_provider
    if not provider.default_model:
        return [f"Next, choose a model: `%llm use {name}/MODEL`."]
    if not active:
        return ["Nothing was Active, so it is now.", *choices.use(name)]
    return [] if active == name else [f"The Active model is as it was. `%llm use {name}` switches."]
