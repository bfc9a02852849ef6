"""The choices that are saved: the Active model, aliases, the fallback chain, fast mode and effort."""

import contextlib
import re

from nbprovider.commands.models import model_ids, saved_config
from nbprovider.commands.table import command
from nbprovider.errors import ConfigError, InputError, ProviderNotConfigured
from nbprovider.providers.checks import NAME
from nbprovider.providers.choice import chain_route
from nbprovider.providers.config import MAX_CHAIN
from nbprovider.providers.editing import assign, editing
from nbprovider.providers.loading import load_config
from nbprovider.providers.locking import NotSaved
from nbprovider.providers.routes import Route, keep_active, resolve, route_for, split_id
from nbprovider.providers.settling import efforts_of
from nbprovider.report import Caveat, Report, ReportTable
from nbprovider.request import EFFORTS

OFF = "off"


@command("use MODEL [--no-save]", complete=model_ids)
def use(model_id: str, no_save: bool = False) -> Report:
    """Make a model Active, and save the choice."""
    config = load_config()
    provider, model = split_id(config, model_id)
    route = route_for(provider, model)
    report: Report = [f"Active model: `{route.id}`"]
    try:
        provider.backend.credential(config, provider)
    except ProviderNotConfigured as missing:
        if provider.profile.cannot_activate:
            raise ProviderNotConfigured(
                provider.name, provider.profile.cannot_activate, missing.remedy
            ) from None
        report.append(Caveat(f"{missing.cause} {missing.remedy}"))
    keep_active(config, route.id, chosen=True)
    if no_save:
        return [*report, "Not saved, so it holds for this process only."]
    try:
        with editing(config.path) as draft:
            draft.document["default_provider"] = provider.name
            if model:
                draft.set_provider(provider, model=model)
    except NotSaved as problem:
        report.append(Caveat(f"Not saved, so it holds for this process only: {problem.cause}"))
    return report


@command("alias [NAME MODEL|off]", complete=(lambda _: saved_config().aliases, model_ids))
def alias(name: str | None = None, model_id: str | None = None) -> Report:
    """A short name for a model."""
    config = load_config()
    if name is not None:
        if model_id is None or not re.fullmatch(NAME, name):
            raise InputError(
                "An alias is one word, then a model.", "For example: `%llm alias quick ollama/llama3.1`."
            )
        if config.provider(name):
            raise InputError(f"`{name}` is a provider.", "Give the alias another name.")
        target = None if model_id == OFF else resolve(config, model_id).id
        with editing(config.path) as draft:
            assign(draft.table("aliases"), name, target)
    aliases = load_config().aliases
    return [ReportTable(("Alias", "Model"), list(aliases.items()))] if aliases else ["There are no aliases."]


@command("fallback [MODEL|off ...]", complete=model_ids)
def fallback(*words: str) -> Report:
    """The models to try if the Active one fails."""
    config = load_config()
    if entries := " ".join(words).replace(",", " ").split():
        chain = [] if entries == [OFF] else [chain_route(config, entry).id for entry in entries]
        if len(chain) > MAX_CHAIN:
            raise InputError(f"A fallback chain holds {MAX_CHAIN} models at most.", "Leave some out.")
        if twice := next((entry for entry in chain if chain.count(entry) > 1), None):
            raise InputError(f"`{twice}` is in the chain twice.", "Name each model once.")
        with editing(config.path) as draft:
            assign(draft.table("fallback"), "chain", chain)
    if saved := load_config().chain:
        return [
            "If the Active model fails: " + ", then ".join(f"`{entry}`" for entry in saved),
            *filter(None, map(_unusable, saved)),
        ]
    return ["There is no fallback chain: a prompt goes to one model only."]


def _unusable(entry: str) -> Caveat | None:
    """Said now, rather than during the outage that the chain is for."""
    config = load_config()
    try:
        provider = chain_route(config, entry).provider
        provider.backend.credential(config, provider)
    except ConfigError as problem:
        return Caveat(f"The chain would stop at `{entry}`: {problem.cause} {problem.remedy}")
    return None


def no_fast_mode(route: Route) -> str | None:
    """Why the model has no fast mode, or None if it has one."""
    if route.quirks.fast_field:
        return None
    return f"{route.id} has no fast mode. OpenAI, ChatGPT and some Claude models have one."


@command("fast [on|off]")
def fast(switch: str | None = None, *, model_id: str | None = None) -> Report:
    """Fast mode for the Active provider."""
    on = None if switch is None else switch != OFF
    config = load_config()
    route = resolve(config, model_id)
    reason = no_fast_mode(route)
    if on and reason:
        raise InputError(reason)
    if on is not None:
        with editing(config.path) as draft:
            draft.set_provider(route.provider, fast_mode=on or None)
    elif reason:
        return [reason]
    if route.provider.fast_mode if on is None else on:
        return [f"Fast mode is on for `{route.provider.name}`. Its tokens cost about twice as much."]
    return [f"Fast mode is off for `{route.provider.name}`."]


@command("effort [LEVEL|default]", complete=lambda _: EFFORTS)
def effort(level: str | None = None, *, model_id: str | None = None) -> Report:
    """Effort for the Active provider."""
    config = load_config()
    route = resolve(config, model_id)
    levels = ("default", *efforts_of(route))
    if level is not None:
        if level not in levels:
            raise InputError(f"{route.id} has no effort `{level}`.", f"It takes: {', '.join(levels)}.")
        with editing(config.path) as draft:
            draft.set_provider(route.provider, effort=None if level == "default" else level)
    current = level or route.provider.effort or "default"
    return [f"Effort for `{route.provider.name}`: `{current}`. The choices are: {', '.join(levels)}."]


def active_route() -> Route | None:
    with contextlib.suppress(ConfigError):
        return resolve(load_config(), None)
    return None
