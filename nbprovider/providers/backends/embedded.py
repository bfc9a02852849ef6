"""A model on this machine, served by a process that we start."""

import importlib.util

from nbprovider.errors import ConfigError
from nbprovider.events import Emit
from nbprovider.providers.auth.credential import Credential, Key, KeyCredential
from nbprovider.providers.backends.base import (
    NO_KEY,
    READY,
    Account,
    Api,
    Backend,
    Opened,
    Readiness,
    Settings,
)
from nbprovider.providers.embedded import models
from nbprovider.providers.embedded.models import DEFAULT_MODEL, FALLBACK_MODEL, model_file
from nbprovider.report import Chip

_DOWNLOAD = (
    "Runs on this machine, with no key. Its first use downloads the model: about 1 GB for the default."
)


class Embedded(Backend):
    in_process = True
    picks_model = True
    default_window = models.CONTEXT_WINDOW

    def status(self, config: Settings, provider: Account) -> Readiness:
        if importlib.util.find_spec("xllamacpp") is None:
            step = (
                'run `pip install ".[embedded]"` in the nbprovider checkout, with the Python of this kernel'
            )
            return Readiness(Chip("needs installing", "warn"), step)
        wanted = [provider.model] if provider.model else [DEFAULT_MODEL, FALLBACK_MODEL]
        present = any(model_file(model).exists() for model in wanted)
        return Readiness(READY if present else Chip("needs a download"), NO_KEY, usable=True)

    def credential(self, config: Settings, provider: Account, key_header: str = "") -> Credential:
        return KeyCredential(None)

    async def open(
        self, config: Settings, provider: Account, model: str, key_header: str, emit: Emit
    ) -> Opened:
        from nbprovider.providers.embedded.server import serve

        served = await serve(model, emit, provider.context_window)
        return Opened(KeyCredential(Key(served.key, "this process")), served.base_url, served.model)

    async def models(self, config: Settings, provider: Account, api: Api) -> list[str]:
        return [DEFAULT_MODEL, *models.downloaded_models()]

    def summary(self) -> str:
        return "none"

    def destination(self, provider: Account) -> str:
        return "this machine"

    def identity(self, model: str) -> str:
        return models.file_identity(model)

    def must_download(self, model: str) -> bool:
        try:
            return not model_file(model or DEFAULT_MODEL).exists()
        except ConfigError:
            return False

    def caption(self, provider: Account, state: Readiness) -> str:
        return _DOWNLOAD if state.detail == NO_KEY else state.detail
