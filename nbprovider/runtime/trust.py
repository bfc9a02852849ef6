"""The certificate authorities that are trusted: the system's, and those that the environment names."""

import functools
import os
import ssl
import sys
from pathlib import Path

_OPENSSL_FILE = "SSL_CERT_FILE"
_VARIABLES = (_OPENSSL_FILE, "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def tls_context(ca_bundle: str = "") -> ssl.SSLContext:
    """The same object, until a variable or a file that it names changes."""
    files = tuple((path, _last_change(path)) for path in _named_files(ca_bundle))
    return _context(os.environ.get(_OPENSSL_FILE), os.environ.get("SSL_CERT_DIR"), files)


def if_untrusted(ca_bundle: str) -> str:
    """The remedy for a certificate that none of them signed."""
    named = _named_files(ca_bundle)
    for path, setting in named.items():
        if problem := _load(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), path):
            return (
                f"{path}, which {setting} names, {problem}. It should be a PEM file that holds the authority."
            )
    if named:
        places = " or ".join(f"{path}, which {setting} names" for path, setting in named.items())
        return f"Add its authority to {places}."
    return "Add its authority to the system's trust store, or name the file in SSL_CERT_FILE."


def _named_files(ca_bundle: str) -> dict[str, str]:
    """By path, the setting that names it."""
    named = {path: variable for variable in reversed(_VARIABLES) if (path := os.environ.get(variable))}
    return named | {ca_bundle: "AWS_CA_BUNDLE or the profile's `ca_bundle`"} if ca_bundle else named


def _last_change(path: str) -> int | None:
    try:
        return Path(path).expanduser().stat().st_mtime_ns
    except (OSError, RuntimeError):
        return None


@functools.lru_cache(maxsize=8)
def _context(
    openssl_file: str | None, openssl_folder: str | None, files: tuple[tuple[str, int | None], ...]
) -> ssl.SSLContext:
    # On Linux OpenSSL's store is the system's, and truststore would reload it for each connection.
    if sys.platform == "linux" or openssl_file or openssl_folder:
        context = ssl.create_default_context()
        # From 3.13 Python also judges a certificate's form, as browsers and curl do not, and many a company's
        # proxy fails that. Signatures, names and dates are checked as ever.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        already_read = openssl_file if context.cert_store_stats()["x509"] else None
    else:
        import truststore

        context, already_read = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT), None
    for path, _ in files:
        # A file that cannot be read matters only if a certificate is then refused, and is named then.
        if path != already_read:
            _load(context, path)
    return context


def _load(context: ssl.SSLContext, name: str) -> str:
    """Trust what is in a folder, a PEM file or a DER file, which Windows exports. Returns what is wrong."""
    try:
        if (path := Path(name).expanduser()).is_dir():
            context.load_verify_locations(capath=path)
        elif b"-----BEGIN" in (content := path.read_bytes()):
            context.load_verify_locations(cafile=path)
        else:
            context.load_verify_locations(cadata=content)
    except (ssl.SSLError, ValueError):
        return "holds no certificate"
    except (OSError, RuntimeError):
        return "is missing or cannot be read"
    return ""
