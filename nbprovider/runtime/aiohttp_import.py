"""Imports aiohttp without the work that it wastes, which is a quarter of a first call.

Its import makes two TLS contexts, and reads the system's certificate authorities for each. We use neither,
but other code in the process may, so each reads them when it is first used.
"""

import functools
import ssl
import threading
from typing import Any

_load_authorities = ssl.SSLContext.set_default_verify_paths
_importer = threading.get_ident()
_USES = ("wrap_bio", "wrap_socket")


def _load_on_first_use(context: ssl.SSLContext) -> None:
    def load_and_use(use: str, *arguments: Any, **options: Any) -> Any:
        _load_authorities(context)
        for name in _USES:
            vars(context).pop(name, None)
        return getattr(context, use)(*arguments, **options)

    if threading.get_ident() == _importer:
        vars(context).update({name: functools.partial(load_and_use, name) for name in _USES})
    else:
        _load_authorities(context)


ssl.SSLContext.set_default_verify_paths = _load_on_first_use  # type: ignore[assignment, method-assign]
try:
    import aiohttp  # noqa: F401
finally:
    ssl.SSLContext.set_default_verify_paths = _load_authorities  # type: ignore[method-assign]
