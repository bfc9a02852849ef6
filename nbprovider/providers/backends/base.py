"""What every backend answers, and all that it is told of a provider.

Importing a backend is cheap: whatever is slow to load is imported by the method that needs it.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from nbprovider.errors import InputError
from nbprovider.events import Emit
from nbprovider.providers.auth.credential import Credential, Key
from nbprovider.report import Chip
from nbprovider.wire.target import WireName

if TYPE_CHECKING:
    from nbprovider.providers.auth.login import Flow

READY = Chip("ready", "good")
NO_KEY = "no key"

# `api(url, body=None, **query)`: the JSON answer to an authorised GET, or to a POST of `body`.
Api = Callable[..., Awaitable[Any]]


class Account(Protocol):
    """A `Provider`, as its backend reads it."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def service(self) -> str: ...
    @property
    def is_built_in(self) -> bool: ...
    @property
    def address(self) -> str: ...
    @property
    def authorized_otherwise(self) -> bool: ...
    @property
    def http_client(self) -> Any: ...
    @property
    def wire(self) -> WireName: ...
    @property
    def model(self) -> str: ...
    @property
    def context_window(self) -> int | None: ...
    @property
    def api_key(self) -> str: ...
    @property
    def api_key_env(self) -> str: ...
    @property
    def plaintext_key(self) -> str: ...
    @property
    def key_name(self) -> str: ...
    @property
    def login_url(self) -> str: ...
    @property
    def aws_profile(self) -> str: ...
    @property
    def aws_region(self) -> str: ...

    def address_for(self, purpose: str) -> str: ...


class Settings(Protocol):
    """A `Config`, as a backend reads it."""

    @property
    def path(self) -> Path: ...
    @property
    def blocks(self) -> Mapping[str, Account]: ...


class Readiness(NamedTuple):
    """`chip` is `ready` or the one missing step. `detail` is where the credential is, or what is wrong."""

    chip: Chip
    detail: str = ""
    # Whether it is worth asking for its models.
    usable: bool = False


class Opened(NamedTuple):
    """A blank address or model leaves the route's own."""

    credential: Credential
    base_url: str = ""
    model: str = ""


class Field(NamedTuple):
    """A key of the provider's block that setting it up asks for."""

    key: str
    label: str
    placeholder: str


class Backend(ABC):
    # The environment variables that may hold its key.
    variables: tuple[str, ...] = ()
    takes_key = False
    needs_key = False
    # The issuer of its browser sign-in, if it has one.
    issuer = ""
    # Whether `transport` may choose another wire, and whether a region may stand for `base_url`.
    any_wire = False
    regional = False
    # Whether its server is one that we start, so that no gateway or client of the user's stands before it.
    in_process = False
    # Whether it picks a model when none is named, and whether its ids look like `name:tag`.
    picks_model = False
    tagged_ids = False
    # Whether `describe` can find something out without being asked, or the label of a button that asks.
    detectable = False
    check_label = ""
    refresh_label = "Refresh"
    if_no_models = ""
    # In tokens, where it is we who choose it.
    default_window: int | None = None

    @abstractmethod
    def status(self, config: Settings, provider: Account) -> Readiness:
        """Judged without the network. May wait for the keyring."""

    @abstractmethod
    def credential(self, config: Settings, provider: Account, key_header: str = "") -> Credential:
        """Raises `ProviderNotConfigured` if an address or a key is missing. `key_header` is the wire's."""

    @abstractmethod
    async def models(self, config: Settings, provider: Account, api: Api) -> list[str]: ...

    @abstractmethod
    def summary(self) -> str:
        """What it takes as a credential, for the manual."""

    async def open(
        self, config: Settings, provider: Account, model: str, key_header: str, emit: Emit
    ) -> Opened:
        """Make ready for requests."""
        credential = self.credential(config, provider, key_header)
        await credential.check()
        return Opened(credential, await self.find_address(config, provider))

    def login(self, provider: Account, owner: str, device: bool) -> "Flow":
        """The browser sign-in, which is stored under the name `owner`. With `device`, by a code."""
        raise InputError(f"`{provider.name}` has no browser sign-in.")

    async def logout(self, provider: Account) -> bool:
        """End a sign-in that is not a key. Whether there was one."""
        return False

    def key(self, config: Settings, provider: Account) -> Key | None:
        return None

    async def find_address(self, config: Settings, provider: Account) -> str:
        """The base URL, if the backend has to look it up."""
        return ""

    def destination(self, provider: Account) -> str:
        """Where its prompts go, for people."""
        return provider.address

    def identity(self, model: str) -> str:
        """What decides which model answers, besides the address and the id."""
        return ""

    def must_download(self, model: str) -> bool:
        return False

    async def sees_images(self, provider: Account, model: str, api: Api) -> bool | None:
        """None leaves it to the quirks."""
        return None

    async def window(self, provider: Account, model: str, api: Api) -> object:
        """The model's window in tokens, as its server states it, if it does."""
        return None

    def fields(self, provider: Account, default_address: str) -> list[Field]:
        return []

    def caption(self, provider: Account, state: Readiness) -> str:
        """A sentence on its credential, for a panel."""
        return "" if state.detail == NO_KEY else state.detail[:1].upper() + state.detail[1:]

    async def describe(self, config: Settings, provider: Account, api: Api) -> str:
        """What this machine has for it: see `detectable` and `check_label`. Sends no prompt."""
        return ""

    def if_refused(self, provider: Account) -> str:
        """The remedy for refused credentials, where it is not the usual one."""
        return ""
