"""A ChatGPT subscription as a credential. This is a private contract that OpenAI does not support."""

import asyncio
import contextlib

from nbprovider.errors import ConfigError, ProviderError, Unavailable, Unreachable
from nbprovider.providers import secrets
from nbprovider.providers.auth import chatgpt_tokens
from nbprovider.providers.auth.oauth import Issuer
from nbprovider.providers.auth.shared_call import shared_call
from nbprovider.runtime.http import HttpRequest

_MARGIN_SECONDS = 300
_REVOKE_SECONDS = 10.0


class ChatGptCredential:
    def __init__(self, provider: str, issuer: str) -> None:
        self._issuer = Issuer(provider, issuer)

    async def check(self) -> None:
        await self._load()

    async def authorize(self, request: HttpRequest) -> None:
        tokens = await self._load()
        if tokens.expires_within(_MARGIN_SECONDS):
            try:
                tokens = await self._refresh(tokens.access_token)
            except (Unavailable, Unreachable):
                # A passing fault at the issuer need not stop a token that still works.
                if tokens.expires_within(0):
                    raise
        request.headers["authorization"] = f"Bearer {tokens.access_token}"
        request.headers["chatgpt-account-id"] = tokens.account_id

    async def renew(self, rejected: HttpRequest) -> bool:
        stale = rejected.headers.get("authorization", "").removeprefix("Bearer ")
        return (await self._refresh(stale)).access_token != stale

    async def _load(self) -> chatgpt_tokens.Tokens:
        return await shared_call(chatgpt_tokens.load, self._issuer.provider)

    async def _refresh(self, stale: str) -> chatgpt_tokens.Tokens:
        return await shared_call(chatgpt_tokens.refresh, self._issuer, stale)


async def logout(provider: str, issuer: str) -> bool:
    """Delete the sign-in, then ask the issuer to revoke it. Whether there was one."""
    deleted, refresh_token = await asyncio.to_thread(_forget, provider)
    if refresh_token:
        fields = {
            "token": refresh_token,
            "token_type_hint": "refresh_token",
            "client_id": chatgpt_tokens.CLIENT_ID,
        }
        with contextlib.suppress(ProviderError):
            await Issuer(provider, issuer).post("/oauth/revoke", fields, timeout=_REVOKE_SECONDS)
    return deleted


def _forget(provider: str) -> tuple[bool, str | None]:
    name = chatgpt_tokens.secret_name(provider)
    if secrets.place_of(name) is None:
        return False, None
    with chatgpt_tokens.locked(provider):
        refresh_token = None
        with contextlib.suppress(ConfigError):
            refresh_token = chatgpt_tokens.load(provider).refresh_token
        return secrets.delete(name), refresh_token
