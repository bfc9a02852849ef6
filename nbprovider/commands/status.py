"""What would answer a prompt now, and why. It reports a fault in the settings and never fails on one."""

from nbprovider.commands.choices import no_fast_mode
from nbprovider.commands.table import command
from nbprovider.costs.reports import cap_rows
from nbprovider.errors import ConfigError
from nbprovider.providers import secrets
from nbprovider.providers.backends.base import Readiness
from nbprovider.providers.choice import chain_route
from nbprovider.providers.config import Config
from nbprovider.providers.discovery import api_of
from nbprovider.providers.loading import config_path, load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import destination, readiness, with_tilde
from nbprovider.providers.routes import Route, default_provider_name, kept_active, resolve
from nbprovider.report import Chip, Report, ReportTable, TableCell
from nbprovider.runtime import bridge
from nbprovider.store.replay import Replay

Row = tuple[str, TableCell]


@command("status")
def status() -> Report:
    """The Active model, and where each key comes from."""
    path = config_path()
    file: Row = ("Settings", with_tilde(str(path)))
    try:
        config = load_config()
    except ConfigError as problem:
        broken: Row = ("Active model", Chip("none: the settings cannot be read", "bad"))
        return [ReportTable((), [broken, file]), with_tilde(str(problem))]

    states = {provider.name: readiness(config, provider) for provider in config.providers()}
    problems = _store_problems()
    active = ""
    try:
        route = resolve(config, None)
    except ConfigError as problem:
        rows: list[Row] = [("Active model", Chip("none", "bad"))]
        problems.append(with_tilde(str(problem)))
    else:
        active = route.provider.name
        rows = _active_rows(config, route)
        if not states[active].usable and not problems:
            problems.append(
                f"`{active}` cannot answer yet ({states[active].chip}). "
                f"Run `%llm setup` or `%llm login {active}`, or choose another with `%llm use MODEL`."
            )
    return [
        ReportTable((), [*rows, *_general_rows(config), file]),
        *problems,
        *filter(None, (_fallback_problem(config, states, entry) for entry in config.chain)),
        *_providers(config, states, active),
    ]


def _store_problems() -> Report:
    try:
        secrets.names()
    except ConfigError as problem:
        return [with_tilde(f"No stored key or sign-in can be used. {problem}")]
    return []


def _fallback_problem(config: Config, states: dict[str, Readiness], entry: str) -> str:
    try:
        name = chain_route(config, entry).provider.name
    except ConfigError as problem:
        return with_tilde(f"The fallback `{entry}` cannot be used. {problem}")
    return "" if states[name].usable else f"The fallback `{entry}` cannot answer yet ({states[name].chip})."


def _active_rows(config: Config, route: Route) -> list[Row]:
    provider = route.provider
    fast = "on" if provider.fast_mode else "off"
    return [
        ("Active model", f"`{route.id}`"),
        ("Why", _why(config, route)),
        ("Prompts go to", route.base_url or destination(provider)),
        ("Fast mode", "this model has none" if no_fast_mode(route) else fast),
        ("Effort", provider.effort or "the model's default"),
    ]


def _why(config: Config, route: Route) -> str:
    kept = kept_active(config)
    if kept is None:
        if config.default_provider:
            return "It is `default_provider` in the settings."
        if config.blocks:
            return "It is the first provider in the settings."
        return "It is the only provider with a key in the environment."
    reason = "It was chosen in this kernel." if kept.chosen else "It took this kernel's first request."
    try:
        saved = resolve(config, default_provider_name(config)).id
    except ConfigError:
        return f"{reason} A new kernel would have no Active model."
    return reason if saved == route.id else f"{reason} A new kernel would use `{saved}`."


def _general_rows(config: Config) -> list[Row]:
    rows: list[Row] = [("Fallback chain", ", then ".join(f"`{entry}`" for entry in config.chain) or "none")]
    if config.aliases:
        rows.append(
            ("Aliases", ", ".join(f"`{name}` is `{model}`" for name, model in config.aliases.items()))
        )
    rows += cap_rows()
    if Replay.folder is not None:
        rows.append(("Replay", "on, and offline" if Replay.offline else "on"))
    return rows


def _providers(config: Config, states: dict[str, Readiness], active: str) -> Report:
    rows, others = [], []
    for provider in config.providers():
        state = states[provider.name]
        if provider.name in config.blocks or provider.name == active or state.detail:
            rows.append((provider.name, state.chip, state.detail, destination(provider)))
        else:
            others.append(provider.name)
    return [
        ReportTable(("Provider", "State", "Credential", "Address"), rows),
        f"Not set up: {', '.join(others)}." if others else "",
        *(_detected(config, provider) for provider in config.providers() if _only_detected(provider, states)),
    ]


def _only_detected(provider: Provider, states: dict[str, Readiness]) -> bool:
    return provider.backend.detectable and not states[provider.name].usable


def _detected(config: Config, provider: Provider) -> str:
    return bridge.run(lambda: provider.backend.describe(config, provider, api_of(config, provider)))
