"""What a sender needs from any kind of credential: a key, an OAuth login or AWS."""

from dataclasses import dataclass, field
from typing import Protocol

from nbprovider.runtime.http import HttpRequest


class Credential(Protocol):
    async def check(self) -> None:
        """Raise `ProviderNotConfigured` if a request could not be authorised. Sends no prompt."""

    async def authorize(self, request: HttpRequest) -> None:
        """Add the headers that authorise this request, renewing the credential first if it is due."""

    async def renew(self, rejected: HttpRequest) -> bool:
        """After a 401 to `rejected`: whether authorising it again could give another result."""


@dataclass(slots=True)
class Key:
    value: str = field(repr=False)
    source: str


@dataclass(slots=True)
class KeyCredential:
    """A blank `header` means `Authorization: Bearer`. With no key, no header is sent."""

    key: Key | None
    header: str = ""

    async def check(self) -> None:
        """The key was found when this was made."""

    async def authorize(self, request: HttpRequest) -> None:
        if self.key and self.header:
            request.headers.setdefault(self.header, self.key.value)
        elif self.key:
            request.headers.setdefault("authorization", f"Bearer {self.key.value}")

    async def renew(self, rejected: HttpRequest) -> bool:
        return False
