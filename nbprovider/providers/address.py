"""A provider's address as people write it, taken apart so that a password or key in it is never shown."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from nbprovider import redaction
from nbprovider.providers.secrets import PREFIX

_ENDPOINT = re.compile(r"(/chat/completions|/responses|/messages|/models|/api/chat|/api/tags)?/*$")
# Azure's names for a key, and a run of letters and digits too long to be a name or a version.
_SECRET_FIELD = re.compile(r"(?i)(code|sig|signature)=|.*=.*[a-z0-9]{24}")


class Address(NamedTuple):
    """`url` is safe to show, and is what the wires add their paths to. The rest is as written."""

    url: str
    # `user:password`, or a token alone.
    login: str = ""
    query: str = ""

    def __repr__(self) -> str:
        return f"Address({self.url!r})"

    @property
    def text(self) -> str:
        login, query = self.login and f"{self.login}@", self.query and f"?{self.query}"
        return self.url.replace("://", f"://{login}", 1) + query

    @property
    def shown(self) -> "Address":
        return self.with_secrets(lambda _, value: value if value.startswith(PREFIX) else redaction.MASK)

    @property
    def secrets(self) -> dict[str, str]:
        """By part, each secret or `secret:NAME`."""
        user, colon, password = self.login.partition(":")
        whole = not (colon and password) or (f"{user}:" == PREFIX and PREFIX not in password)
        found = {"password": self.login.removesuffix(":") if whole else password} if self.login else {}
        return found | {name: value for name, value in self._pairs() if _is_secret(name, value)}

    @property
    def plaintext_secrets(self) -> list[str]:
        return [value for value in self.secrets.values() if not value.startswith(PREFIX)]

    @property
    def plain_query(self) -> str:
        """The fields that are no secrets, by which a gateway may pick the model."""
        return "&".join(f"{name}={value}" for name, value in self._pairs() if not _is_secret(name, value))

    def with_secrets(self, replace: Callable[[str, str], str]) -> "Address":
        """With `replace(part, secret)` in the place of each."""
        login = self.login
        if login:
            before, password, after = login.rpartition(self.secrets["password"])
            login = before + replace("password", password) + after
        pairs = (pair.partition("=") for pair in self.query.split("&"))
        query = "&".join(
            name + equals + (replace(name, value) if _is_secret(name, value) else value)
            for name, equals, value in pairs
        )
        return Address(self.url, login, query)

    def remember_secrets(self) -> None:
        # A short password cannot be masked alone without damage to other text, but can beside its user.
        for secret in (*self.plaintext_secrets, "" if PREFIX in self.login else self.login):
            redaction.remember(secret)
            redaction.remember(unquote(secret))

    def _pairs(self) -> list[tuple[str, str]]:
        return [pair.partition("=")[::2] for pair in self.query.split("&") if pair]


@functools.lru_cache(maxsize=128)
def parse_address(text: str) -> Address:
    """Drops a trailing slash or endpoint. The ValueError completes a sentence and quotes nothing."""
    text = text.strip()
    if re.match(r"\w+://[^/?#@]*:[^/?#@]*[/?#].*(?<!/)@", text):
        raise ValueError("must have `/`, `?` and `#` in a password written as %2F, %3F and %23")
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", text):
        raise ValueError("must be an address that starts with http:// or https://")
    if parts.fragment:
        raise ValueError("must hold no `#`")
    login, _, place = parts.netloc.rpartition("@")
    url = f"{parts.scheme}://{place}{_ENDPOINT.sub('', parts.path, count=1)}"
    return Address(url, "" if login == ":" else login, parts.query)


@functools.lru_cache(maxsize=32)
def from_variable(text: str, default_port: int | None, root_path: str) -> Address:
    """A variable may leave out the scheme, if there is a `default_port`, and may leave out `root_path`."""
    text = text.strip().strip("\"'")
    if default_port and "://" not in text:
        login, at, rest = text.rpartition("@")
        place, slash, path = rest.partition("/")
        place = f"[{place}]" if place.count(":") > 1 and "[" not in place else place
        place = f"localhost{place}" if place.startswith(":") else place
        port = "" if re.search(r":\d+$", place) else f":{default_port}"
        text = f"http://{login}{at}{place}{port}{slash}{path}"
    address = parse_address(text)
    if root_path and root_path.split("/")[1] not in urlsplit(address.url).path.split("/"):
        return address._replace(url=address.url + root_path)
    return address


def _is_secret(name: str, value: str) -> bool:
    named = redaction.is_credential_header(name) or _SECRET_FIELD.match(f"{name}={value}")
    return bool(value and (named or value.startswith(PREFIX) or redaction.has_key_shape(value)))
