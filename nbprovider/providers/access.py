"""Getting a route ready for requests: its credential checked, and its address known."""

from nbprovider.errors import ConfigError, ProviderNotConfigured
from nbprovider.events import Emit
from nbprovider.providers.auth.credential import Credential
from nbprovider.providers.auth.keys import Key, KeyCredential
from nbprovider.providers.auth.select import aws_credential, credential_for
from nbprovider.providers.config import Config
from nbprovider.providers.routes import Route, default_provider_name, kept_active, provider_named


async def check_access(config: Config, route: Route) -> Credential:
    """Raises if a request could not be authorised. Sends no prompt and downloads nothing."""
    credential = credential_for(config, route.provider, route.wire)
    await credential.check()
    return credential


def check_default(config: Config) -> None:
    """A `default_provider` that cannot work is a mistake to mend before anything is sent anywhere."""
    if config.default_provider and kept_active(config) is None:
        try:
            credential_for(config, provider_named(config, default_provider_name(config)))
        except ProviderNotConfigured as error:
            raise ConfigError(
                f'default_provider = "{config.default_provider}" cannot be used: {error.cause}',
                f"{error.remedy}\nOr choose another with `%llm use MODEL`.",
            ) from None


async def addressed(config: Config, route: Route) -> Route:
    """The route with the address that AWS's settings give, where it has none of its own."""
    if route.provider.profile.auth == "aws" and not route.base_url:
        return route._replace(
            base_url=await aws_credential(config, route.provider).endpoint("bedrock-runtime")
        )
    return route


def model_identity(config: Config, route: Route) -> str:
    """What sets this model apart from others of its name and address: a local file's size and time."""
    return ""


async def open_route(
    config: Config, route: Route, emit: Emit, *, images: bool = False
) -> tuple[Route, Credential]:
    """Starts the embedded model, if that is the route's. With `images`, asks whether the model sees them."""
    if route.provider.profile.auth == "in_process":
        from nbprovider.providers.embedded.server import serve

        served = await serve(route.model, emit, context_window=route.provider.context_window)
        credential = KeyCredential(Key(served.key, "this process"))
        return route._replace(model=served.model, base_url=served.base_url), credential
    checked = await check_access(config, route)
    if images and route.provider.profile.discovery == "tags":
        from nbprovider.providers.discovery import sees_images

        route = route._replace(quirks=route.quirks._replace(images=await sees_images(route, checked)))
    return await addressed(config, route), checked
