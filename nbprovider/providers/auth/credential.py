"""What a sender needs from any kind of credential: a key, an OAuth login or AWS."""

from typing import Protocol

from nbprovider.runtime.http import HttpRequest


class Credential(Protocol):
    async def check(self) -> None:
        """Raise `ProviderNotConfigured` if a request could not be authorised. Sends no prompt."""

    async def authorize(self, request: HttpRequest) -> None:
        """Add the headers that authorise this request, renewing the credential first if it is due."""

    async def renew(self, rejected: HttpRequest) -> bool:
        """After a 401 to `rejected`: whether authorising it again could give another result."""
