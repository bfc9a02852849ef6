"""What carries a request: aiohttp, or the user's own client. Both fail with the same errors."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from urllib.parse import urlsplit

from nbprovider.errors import BrokenStream, NbProviderError, TimedOut, Unreachable
from nbprovider.runtime.http import HttpRequest
from nbprovider.version import __version__

CONNECT_SECONDS = 10.0
USER_AGENT = f"nbprovider/{__version__}"
CHECK_THE_SERVER = "Check that the server is running, and check its address, your network and any proxy."
# By OpenSSL's name for a failed handshake: the cause, and the remedy.
_HANDSHAKES = {
    "CERTIFICATE_REQUIRED": (
        "it asks for a client certificate",
        "Give `nbprovider.set_http_client` an httpx.AsyncClient that has one.",
    ),
    "WRONG_VERSION_NUMBER": (
        "the answer is not TLS",
        "Check whether the address, or the one in HTTPS_PROXY, should start with http://.",
    ),
}


class Transport(ABC):
    """One request and its response. `peer` names the other side, and `timeout` is the longest silence."""

    status: int
    # Names are in lower case.
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]
    # What reading `chunks` raises when the network fails.
    faults: tuple[type[Exception], ...]

    def __init__(self, request: HttpRequest, peer: str, timeout: float) -> None:
        self.request, self.peer, self.timeout = request, peer, timeout

    @abstractmethod
    async def send(self) -> None:
        """Wait for the response's head. Raises only our own errors, with no link to the originals."""

    @abstractmethod
    async def close(self) -> None:
        """Hang up, unless the response was read to its end."""

    @property
    @abstractmethod
    def is_open(self) -> bool: ...

    @abstractmethod
    def is_timeout(self, fault: BaseException) -> bool: ...

    @abstractmethod
    def if_untrusted(self) -> str:
        """The remedy for a certificate from an unknown authority."""

    @property
    def origin(self) -> str:
        parts = urlsplit(self.request.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def not_reached(self, why: str, remedy: str = CHECK_THE_SERVER) -> Unreachable:
        return Unreachable(self.peer, None, f"cannot reach {self.origin} ({why})", remedy)

    def refused_by_proxy(self, status: int) -> Unreachable:
        sign_in = "The proxy wants a sign-in. Write its address as http://USER:PASSWORD@proxy:8080."
        return self.not_reached(
            f"the proxy answered {status}", sign_in if status == 407 else CHECK_THE_SERVER
        )

    def lost(self, fault: BaseException) -> NbProviderError:
        """For a fault after the connection was made."""
        if self.is_timeout(fault):
            remedy = "Run it again, or raise `timeout` in the provider's block of config.toml."
            return TimedOut(self.peer, None, f"{self.origin} was silent for {self.timeout:g} s", remedy)
        remedy = "Run it again. If it stays so, check the server and any proxy."
        return BrokenStream(self.peer, None, f"the connection to {self.origin} was lost", remedy)

    def failed_handshake(self, fault: BaseException) -> Unreachable | None:
        for cause in causes_of(fault):
            if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
                reason = cause.verify_message.rstrip(".")
                if any(word in reason for word in ("expired", "not yet valid", "mismatch")):
                    remedy = "Check the address and this machine's clock, or tell whoever runs the server."
                else:
                    remedy = self.if_untrusted()
                said = f"the certificate of {self.origin} is not trusted ({reason})"
                return Unreachable(self.peer, None, said, remedy)
            for name, (why, remedy) in _HANDSHAKES.items():
                if isinstance(cause, ssl.SSLError) and name in str(cause):
                    return self.not_reached(why, remedy)
        return None


def causes_of(fault: BaseException | None) -> Iterator[BaseException]:
    """The fault, and each that led to it."""
    seen: list[BaseException] = []
    while fault is not None and fault not in seen:
        seen.append(fault)
        yield fault
        fault = fault.__cause__ or fault.__context__
