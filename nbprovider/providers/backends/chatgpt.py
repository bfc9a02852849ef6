"""A ChatGPT subscription, by sign-in. This is a private contract that OpenAI does not support."""

import functools
from typing import TYPE_CHECKING

from nbprovider.providers import secrets
from nbprovider.providers.auth.credential import Credential
from nbprovider.providers.backends.base import READY, Account, Api, Backend, Readiness, Settings
from nbprovider.report import Chip

if TYPE_CHECKING:
    from nbprovider.providers.auth.login import Flow

# The service hides models that are newer than the version that a client states.
_CLIENT_VERSION = "99.0.0"
_PRIVATE_CONTRACT = "Uses your subscription, through a private contract that its vendor does not support."


class ChatGpt(Backend):
    issuer = "https://auth.openai.com"

    def status(self, config: Settings, provider: Account) -> Readiness:
        from nbprovider.providers.auth.chatgpt_tokens import secret_name, signed_in_as

        if signed_in_as(provider.name) is None:
            return Readiness(Chip("needs sign-in", "warn"))
        return Readiness(READY, f"sign-in from {secrets.place_of(secret_name(provider.name))}", usable=True)

    def credential(self, config: Settings, provider: Account, key_header: str = "") -> Credential:
        from nbprovider.providers.auth.chatgpt import ChatGptCredential

        return ChatGptCredential(provider.name, provider.login_url or self.issuer)

    async def models(self, config: Settings, provider: Account, api: Api) -> list[str]:
        document = await api(f"{provider.address}/models", client_version=_CLIENT_VERSION)
        return [entry["slug"] for entry in document["models"] if entry.get("visibility", "list") == "list"]

    def summary(self) -> str:
        return "a browser sign-in"

    def login(self, provider: Account, owner: str, device: bool) -> "Flow":
        from nbprovider.providers.auth import chatgpt_login, oauth

        issuer = oauth.Issuer(owner, provider.login_url or self.issuer)
        return functools.partial(chatgpt_login.sign_in, issuer, device)

    async def logout(self, provider: Account) -> bool:
        from nbprovider.providers.auth.chatgpt import logout

        return await logout(provider.name, provider.login_url or self.issuer)

    def caption(self, provider: Account, state: Readiness) -> str:
        from nbprovider.providers.auth.chatgpt_tokens import signed_in_as

        if state.usable:
            return f"Signed in as {signed_in_as(provider.name) or 'an account with no email'}."
        return state.detail or _PRIVATE_CONTRACT
