"""From a model id to the provider, wire and quirks that it means."""

import os
import re
from typing import NamedTuple

from nbprovider.errors import ConfigError
from nbprovider.providers import host_secrets
from nbprovider.providers.catalog import CUSTOM, PROFILES
from nbprovider.providers.config import Config
from nbprovider.providers.model_rules import quirks_for
from nbprovider.providers.provider import Provider
from nbprovider.redaction import has_key_shape
from nbprovider.runtime.workers import settings
from nbprovider.spelling import mistyped, nearest, suggest
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.target import WireName


class Kept(NamedTuple):
    """The Active model that a kernel and its workers keep, so that one notebook never reroutes another."""

    model_id: str
    # Picked in this process, rather than fixed by its first request.
    chosen: bool


class Route(NamedTuple):
    provider: Provider
    model: str
    wire: WireName
    base_url: str
    quirks: Quirks

    @property
    def id(self) -> str:
        return f"{self.provider.name}/{self.model}" if self.model else self.provider.name


def route_for(provider: Provider, model: str = "") -> Route:
    """A blank model means the provider's default."""
    model = model or provider.default_model
    if not model and not provider.backend.picks_model:
        raise ConfigError(
            f"`{provider.name}` has no default model.",
            f"Name one as `{provider.name}/MODEL`; `%llm models {provider.name}` lists them.",
        )
    wire = provider.model_transports.get(model) or provider.wire
    quirks = quirks_for(provider.type, wire, model)
    if provider.supports_vision is not None:
        quirks = quirks._replace(images=provider.supports_vision)
    if provider.quirks:
        quirks = quirks._replace(**provider.quirks)
    return Route(provider, model, wire, provider.address_for(wire), quirks)


def route_for_search(route: Route) -> Route:
    """The same model on a wire that can search, unless the user chose the wire."""
    provider, wires = route.provider, route.provider.profile.search_wires
    chosen = (
        provider.transport or route.model in provider.model_transports or route.wire != provider.profile.wire
    )
    return route if not wires or route.wire in wires or chosen else route._replace(wire=wires[0])


def resolve(config: Config, model_id: str | None) -> Route:
    """The route of `provider/model`, a provider, an alias or a model of the Active provider."""
    return route_for(*split_id(config, active_id(config) if model_id is None else model_id))


def split_id(config: Config, model_id: str) -> tuple[Provider, str]:
    if not isinstance(model_id, str) or not model_id or not model_id.isprintable():
        raise ConfigError("That is not a model id.", "Write `provider/model`; `%llm models` lists them.")
    model_id = config.aliases.get(model_id, model_id)
    prefix, slash, model = model_id.partition("/")
    if provider := config.provider(prefix):
        return provider, model

    if has_key_shape(model_id):
        raise ConfigError(
            "That looks like a key, not a model id. Nothing was sent.",
            "Delete it, and replace the key if others can read it. `%llm login PROVIDER` stores a key.",
        )
    names = [*config.blocks, *PROFILES]
    if slash and not prefix:
        raise ConfigError("A model id cannot start with a slash.", "For a file, write `embedded/PATH`.")
    if slash:
        match = nearest(prefix, names)
        guess = f"Did you mean `{match}/{model}`?" if match else "`%llm status` lists the providers."
        raise ConfigError(
            f"Unknown provider `{prefix}`.", f"{guess} On OpenRouter it is `openrouter/{model_id}`."
        )
    if match := mistyped(model_id, (*names, *config.aliases)):
        makers = (p.id for p in PROFILES.values() if p.default_model.startswith(f"{model_id.lower()}-"))
        raise ConfigError(
            f"`{model_id}` is not a provider or an alias.",
            f"Did you mean `{next(makers, match)}`? For a model of that name, write its provider too, "
            f"as in `openrouter/{model_id}`.",
        )
    active = provider_named(config, active_id(config).partition("/")[0])
    # Other tools write `provider:model`. On a server whose ids have tags, `mistral:7b` is a model.
    head, *rest = re.split(r"[:\\]", model_id, maxsplit=1)
    if rest and not active.backend.tagged_ids and (match := mistyped(head.removesuffix("-chat"), names)):
        raise ConfigError(
            f"`{model_id}` needs a slash after its provider.",
            f"Did you mean `{match}/{rest[0]}`? For a model of that name, write `{active.name}/{model_id}`.",
        )
    return active, model_id


def follows_active(config: Config, model_id: str | None) -> bool:
    """Whether the id leaves the choice of provider to the Active one."""
    return model_id is None or not config.provider(config.aliases.get(model_id, model_id).partition("/")[0])


def provider_named(config: Config, name: str) -> Provider:
    if provider := config.provider(name):
        return provider
    raise ConfigError(f"Unknown provider `{name}`.", suggest(name, [p.name for p in config.providers()]))


def active_id(config: Config) -> str:
    """`provider/model`, or a provider's name until a request or `use` has fixed the model."""
    kept = kept_active(config)
    return kept.model_id if kept else default_provider_name(config)


def kept_active(config: Config) -> Kept | None:
    """What a kernel chooses outranks what a worker's first request fixed."""
    if chosen := settings.get(f"chosen model in {config.path}"):
        return Kept(chosen, True)
    first = settings.get(f"first model in {config.path}")
    return Kept(first, False) if first else None


def keep_active(config: Config, model_id: str | None, *, chosen: bool = False) -> None:
    if chosen or model_id is None:
        settings.set(f"chosen model in {config.path}", model_id)
    if not chosen:
        settings.set(f"first model in {config.path}", model_id)


def default_provider_name(config: Config) -> str:
    """`default_provider`, else the first block, else the one built-in whose key is in the environment."""
    if name := config.default_provider:
        if config.provider(name) is None:
            raise ConfigError(
                f"Default provider '{name}' not found in configured providers ({config.path}).",
                f"{suggest(name, [p.name for p in config.providers()])} `%llm use MODEL` sets it.",
            )
        return name
    if config.blocks:
        return next(iter(config.blocks))
    # A second variable, such as GOOGLE_API_KEY, may be set for other services, so it counts only alone.
    with_keys = _with_keys(slice(1)) or _with_keys(slice(1, None))
    if len(with_keys) == 1:
        return with_keys[0]
    if with_keys:
        choices = " or ".join(f"`%llm use {name}`" for name in with_keys)
        raise ConfigError("Several providers have a key in the environment.", f"Choose one: {choices}.")
    if host := host_secrets.host():
        remedy = f"Name one, as in `%llm use openai`, and its key is read from your secrets in {host}."
        raise ConfigError("No LLM providers configured.", f"{remedy} Or run `%llm setup`.")
    raise ConfigError(
        "No LLM providers configured.",
        "Run `%llm setup`, or set a key such as OPENROUTER_API_KEY, OPENAI_API_KEY or ANTHROPIC_API_KEY.\n"
        "With no key: `%llm use ollama`, or `%llm use embedded` (downloads a model).",
    )


def _with_keys(which: slice) -> list[str]:
    return [
        profile.id
        for profile in PROFILES.values()
        if profile.id != CUSTOM
        and any(os.environ.get(name, "").strip() for name in profile.backend.variables[which])
    ]
