"""An Ollama server, which lists its models and what each can do in its own way."""

from nbprovider.errors import ProviderError, Unreachable
from nbprovider.providers.backends.api_key import ApiKey
from nbprovider.providers.backends.base import Account, Api, Settings


class Ollama(ApiKey):
    tagged_ids = True
    if_no_models = "Get one with `ollama pull llama3.1`."

    def __init__(self) -> None:
        super().__init__(optional=True)

    async def models(self, config: Settings, provider: Account, api: Api) -> list[str]:
        return [entry["name"] for entry in (await api(_url(provider, "tags")))["models"] or ()]

    async def sees_images(self, provider: Account, model: str, api: Api) -> bool | None:
        """Ollama would drop an image for a text model without a word."""
        try:
            document = await api(_url(provider, "show"), {"model": model})
        except Unreachable:
            raise
        except ProviderError:
            # For an unknown model, the chat request that follows gives the better error.
            return True
        return "vision" in document.get("capabilities", ["vision"])

    async def window(self, provider: Account, model: str, api: Api) -> object:
        """The model's most, since each request asks for as much of that as it needs."""
        facts = (await api(_url(provider, "show"), {"model": model}))["model_info"]
        return facts[f"{facts['general.architecture']}.context_length"]


def _url(provider: Account, endpoint: str) -> str:
    from nbprovider.wire.ollama_chat import server_root

    return f"{server_root(provider.address)}/api/{endpoint}"
