"""Imports aiohttp without the work that it wastes, which is an eighth of a first call.

Its import reads the system's certificate authorities twice: once for a TLS context that verifies, and once
for one that verifies nothing and so never consults them. Only that second reading is skipped.
"""

import ssl
import threading

_load_authorities = ssl.SSLContext.set_default_verify_paths
_importer = threading.get_ident()


def _load_unless_unused(context: ssl.SSLContext) -> None:
    if context.verify_mode != ssl.CERT_NONE or threading.get_ident() != _importer:
        _load_authorities(context)


ssl.SSLContext.set_default_verify_paths = _load_unless_unused  # type: ignore[assignment, method-assign]
try:
    import aiohttp  # noqa: F401
finally:
    ssl.SSLContext.set_default_verify_paths = _load_authorities  # type: ignore[method-assign]
