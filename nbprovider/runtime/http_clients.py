"""The HTTP clients that the user has given, by provider.

A client cannot follow its process into a worker. The environment tells the worker whose requests needed one,
so that it refuses them instead of sending them another way.
"""

import os
import sys
from typing import Any

from nbprovider.errors import ConfigError, InputError
from nbprovider.redaction import mask

EVERY_PROVIDER = "*"
_VARIABLE = "NBPROVIDER_HTTP_CLIENTS"
# httpx2 is a fork with the same interface, on which the vendors' SDKs are built.
_LIBRARIES = ("httpx", "httpx2")

# None stands for a client that was left behind in the parent process.
_clients: dict[str, Any] = dict.fromkeys(os.environ.get(_VARIABLE, "").split())


def set_client(provider: str, client: Any) -> None:
    if client is None:
        _clients.pop(provider, None)
    else:
        import logging

        logging.getLogger(library_of(client).__name__).addFilter(_mask_record)
        _clients[provider] = client
    if _clients:
        os.environ[_VARIABLE] = " ".join(_clients)
    else:
        os.environ.pop(_VARIABLE, None)


def client_for(provider: str) -> Any:
    """None if its requests go the usual way."""
    name = provider if provider in _clients else EVERY_PROVIDER
    if name in _clients and _clients[name] is None:
        argument = "" if name == EVERY_PROVIDER else f", provider={name!r}"
        raise ConfigError(
            f"The parent process gave `{provider}` an HTTP client, which a worker cannot share.",
            f"Call `nbprovider.set_http_client(client{argument})` here too, with a new client or None.",
        )
    return _clients.get(name)


def has_own_client(provider: str) -> bool:
    """Whether one was given for it by name."""
    return provider in _clients


def custom_transports(client: Any) -> str:
    """The names of those that are not the library's own way to the network. Any of them may be a mock."""
    # httpx has no public way to ask. Should these names go, every client counts as custom.
    mounted = filter(None, getattr(client, "_mounts", {}).values())
    kinds = {type(transport) for transport in (getattr(client, "_transport", client), *mounted)}
    return ", ".join(sorted(kind.__name__ for kind in kinds - {library_of(client).AsyncHTTPTransport}))


def library_of(client: object) -> Any:
    """The module whose AsyncClient it is. Neither is imported here, as neither need be installed."""
    for library in filter(None, map(sys.modules.get, _LIBRARIES)):
        if isinstance(client, library.AsyncClient):
            return library
    kind = type(client)
    raise InputError(
        f"The HTTP client must be an httpx.AsyncClient, not {kind.__module__}.{kind.__name__}.",
        "Make one with `httpx.AsyncClient(...)`; it takes the same options as `httpx.Client`.",
    )


def _mask_record(record: Any) -> bool:
    """The client logs each address, and a gateway's may hold a key."""
    if (masked := mask(message := record.getMessage())) != message:
        record.msg, record.args = masked, ()
    return True


def _leave_clients_behind() -> None:
    _clients.update(dict.fromkeys(_clients))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_clients_behind)
