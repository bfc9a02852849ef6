"""The models that the user can reach. Providers are asked at once, and one's failure is only its own."""

import asyncio
from typing import NamedTuple

from nbprovider.commands.table import Cursor, command
from nbprovider.errors import ConfigError, NbProviderError, Unreachable
from nbprovider.providers.config import Config, parse_config, read_text
from nbprovider.providers.discovery import list_models
from nbprovider.providers.loading import config_path, load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import readiness, with_tilde
from nbprovider.providers.routes import provider_named, resolve
from nbprovider.report import Chip, Report, ReportTable, TableCell
from nbprovider.runtime import bridge
from nbprovider.spelling import mistyped

# By provider, for Tab completion, which never touches the network.
discovered: dict[str, list[str]] = {}


class ModelList(NamedTuple):
    provider: str
    models: list[str]
    error: NbProviderError | None = None
    advice: str = ""


class Found(NamedTuple):
    listings: list[ModelList]
    active: str
    # Blank keeps every id.
    word: str = ""

    @property
    def ids(self) -> list[str]:
        every = (f"{listing.provider}/{model}" for listing in self.listings for model in listing.models)
        return [model_id for model_id in every if matches(model_id, self.word)]


def saved_config() -> Config:
    """For Tab completion. It is read directly, since loading it may move a key to the keyring."""
    path = config_path()
    try:
        return parse_config(read_text(path), path)
    except ConfigError:
        return Config(path)


def provider_names(cursor: Cursor) -> list[str]:
    return [provider.name for provider in saved_config().providers()]


def model_ids(cursor: Cursor) -> list[str]:
    config = saved_config()
    ids = [*config.aliases]
    for provider in config.providers():
        known = (provider.default_model, *provider.model_transports, *discovered.get(provider.name, ()))
        ids += [provider.name, *(f"{provider.name}/{model}" for model in known if model)]
    return [*ids, *config.chain, *config.aliases.values()]


def matches(model_id: str, words: str) -> bool:
    return all(word in model_id.casefold() for word in words.casefold().split())


async def discover(config: Config, provider: Provider) -> ModelList:
    try:
        discovered[provider.name] = await list_models(config, provider)
    except NbProviderError as error:
        return ModelList(provider.name, [], error)
    models = discovered[provider.name]
    return ModelList(provider.name, models, advice="" if models else provider.backend.if_no_models)


@command("models [PROVIDER] [FILTER]", complete=provider_names)
def models(name: str | None = None, word: str = "") -> Report:
    """List the models that you can use."""
    return models_report(find_models(name, word))


def find_models(name: str | None = None, word: str = "") -> Found:
    """A lone word that names no provider is a filter."""
    config = load_config()
    if name and (word or config.provider(name)):
        providers = [provider_named(config, name)]
    else:
        word = name or ""
        providers = [p for p in config.providers() if p.name in config.blocks or readiness(config, p).usable]

    async def ask_all() -> list[ModelList]:
        return await asyncio.gather(*(discover(config, provider) for provider in providers))

    try:
        active = resolve(config, None).id
    except ConfigError:
        active = ""
    return Found(bridge.run(ask_all), active, word)


def models_report(found: Found, most: int | None = None) -> Report:
    ids = found.ids
    rows = [(model_id, Chip("Active", "good") if model_id == found.active else "") for model_id in ids[:most]]
    blocks: Report = [ReportTable(("Model", ""), rows)] if rows else []
    if len(rows) < len(ids):
        blocks.append(f"And {len(ids) - len(rows):,} more. `%llm models WORD` shows those that hold a word.")
    if not ids:
        blocks.append(f"No model matches `{found.word}`." if found.word else "No models were found.")
        meant = found.word and mistyped(found.word, (provider.name for provider in load_config().providers()))
        if meant and meant != found.word:
            blocks.append(f"Did you mean the provider? `%llm models {meant}` lists its models.")
    return [*blocks, providers_table(found)]


def providers_table(found: Found) -> ReportTable:
    return ReportTable(("Provider", "Models", ""), [_summary(listing) for listing in found.listings])


def _summary(listing: ModelList) -> tuple[TableCell, ...]:
    if listing.error is None:
        return listing.provider, f"{len(listing.models):,}", listing.advice
    chip = Chip("not reached", "warn") if isinstance(listing.error, Unreachable) else Chip("failed", "bad")
    return listing.provider, chip, with_tilde(str(listing.error))
