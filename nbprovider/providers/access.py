"""Getting a route ready for requests: its credential checked, and its address known."""

from nbprovider.errors import ConfigError, ProviderNotConfigured
from nbprovider.events import Emit
from nbprovider.providers.auth.credential import Credential
from nbprovider.providers.config import Config
from nbprovider.providers.gateway import through_gateway
from nbprovider.providers.headers import routing_digest
from nbprovider.providers.routes import Route, default_provider_name, kept_active, provider_named
from nbprovider.wire.wires import wire_named


async def check_access(config: Config, route: Route) -> Credential:
    """Raises if a request could not be authorised. Sends no prompt and downloads nothing."""
    credential = route.provider.backend.credential(config, route.provider, _key_header(route))
    await credential.check()
    return through_gateway(route.provider, credential)


def check_default(config: Config) -> None:
    """A `default_provider` that cannot work is a mistake to mend before anything is sent anywhere."""
    if config.default_provider and kept_active(config) is None:
        provider = provider_named(config, default_provider_name(config))
        try:
            provider.backend.credential(config, provider)
        except ProviderNotConfigured as error:
            raise ConfigError(
                f'default_provider = "{config.default_provider}" cannot be used: {error.cause}',
                f"{error.remedy}\nOr choose another with `%llm use MODEL`.",
            ) from None


async def addressed(config: Config, route: Route) -> Route:
    """The route with the address that its backend finds, where it has none of its own."""
    found = await route.provider.backend.find_address(config, route.provider)
    return route._replace(base_url=found) if found else route


def model_identity(config: Config, route: Route) -> str:
    """What decides which model answers, besides address and id: a local file, and headers that route.

    Blank where there is neither. It holds no header's value, and a new key leaves it as it was.
    """
    parts = route.provider.backend.identity(route.model), routing_digest(route.provider)
    return " ".join(filter(None, parts))


async def open_route(
    config: Config, route: Route, emit: Emit, *, images: bool = False
) -> tuple[Route, Credential]:
    """Starts the embedded model, if that is the route's. With `images`, asks whether the model sees them."""
    provider, backend = route.provider, route.provider.backend
    opened = await backend.open(config, provider, route.model, _key_header(route), emit)
    if opened.base_url or opened.model:
        route = route._replace(base_url=opened.base_url or route.base_url, model=opened.model or route.model)
    if images:
        from nbprovider.providers.discovery import api_of

        sees = await backend.sees_images(provider, route.model, api_of(config, provider))
        if sees is not None:
            route = route._replace(quirks=route.quirks._replace(images=sees))
    return route, through_gateway(provider, opened.credential)


def _key_header(route: Route) -> str:
    return wire_named(route.wire).ACCESS.key_header
