"""Who should answer, as the settings stood when an answer was begun."""

from typing import NamedTuple

from nbprovider.errors import ConfigError
from nbprovider.providers.access import check_access, check_default
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import Route, follows_active, keep_active, kept_active, resolve


class Choice(NamedTuple):
    config: Config
    # As the user wrote it. None is the Active model.
    asked: str | None
    # None if the settings cannot resolve it, which does not stop the reader of a replay folder.
    resolved: Route | None
    falls_back: bool

    @property
    def route(self) -> Route:
        """Raises the reason, if there is none."""
        return self.resolved or resolve(self.config, self.asked)

    async def is_usable(self) -> bool:
        """Whether a request could be authorised."""
        try:
            await check_access(self.config, self.route)
        except ConfigError:
            return False
        return True

    async def confirm(self, *, testing: bool) -> None:
        """The first request fixes the Active model, and a broken default stops any but a test."""
        config, route = self.config, self.route
        if kept_active(config) is None and follows_active(config, self.asked):
            await check_access(config, route)
            keep_active(config, route._replace(model=route.provider.default_model).id)
        elif not testing and route.provider.name != config.default_provider:
            check_default(config)


def choose(model: str | None, fallback: bool | None = None, config: Config | None = None) -> Choice:
    """Unless `fallback` says otherwise, only the Active model falls back."""
    config = config or load_config()
    try:
        route = resolve(config, model)
    except ConfigError:
        route = None
    return Choice(config, model, route, model is None if fallback is None else fallback)


def chain_route(config: Config, entry: str) -> Route:
    """A bare model would mean another one each time the Active provider changed."""
    if "/" not in entry and entry not in config.aliases and config.provider(entry) is None:
        raise ConfigError(f"`{entry}` names no provider.", "Write a fallback as `provider/model`.")
    return resolve(config, entry)
