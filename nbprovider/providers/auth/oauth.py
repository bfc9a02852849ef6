"""What the OAuth sign-ins share: PKCE, reading a redirect, and talking to an issuer."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode

from nbprovider import redaction
from nbprovider.errors import LoginFailed
from nbprovider.providers.auth.login import START_AGAIN, WrongAnswer
from nbprovider.runtime.fetch import fetch
from nbprovider.runtime.http import HttpRequest
from nbprovider.runtime.http_clients import client_for

APP_NAME = "nbprovider"
BROWSER_SECONDS = 600.0
BROWSER_INSTRUCTIONS = (
    "Open the link and approve the sign-in. If the browser then cannot load the localhost page, "
    "as happens with a remote kernel, paste that page's address here."
)
_SHOWN_CHARACTERS = 300


def random_text(size: int) -> str:
    return _base64url(os.urandom(size))


def new_verifier() -> str:
    verifier = random_text(64)
    redaction.remember(verifier)
    return verifier


def challenge(verifier: str) -> dict[str, str]:
    """The PKCE fields of an authorisation URL."""
    digest = hashlib.sha256(verifier.encode()).digest()
    return {"code_challenge": _base64url(digest), "code_challenge_method": "S256"}


def with_query(url: str, query: Mapping[str, str]) -> str:
    return f"{url}?{urlencode(query, quote_via=quote)}"


def read_code(answer: str, state: str | None) -> str:
    """The code in a redirect address, whose `state` must match if there is one; or a bare code."""
    # A terminal breaks a long address into lines.
    answer = "".join(answer.split())
    if re.search(r"\?|^/|://|(^|&)(code|state)=", answer):
        query = dict(parse_qsl(answer.partition("#")[0].split("?", 1)[-1]))
        if state is not None and query.get("state") != state:
            raise WrongAnswer("The redirect is not from this sign-in: its state does not match.", START_AGAIN)
        if "error" in query:
            reason = ": ".join(filter(None, (query["error"], query.get("error_description"))))
            raise LoginFailed(f"The sign-in was refused ({_short(reason)}).", START_AGAIN)
        code = query.get("code", "")
    else:
        code = unquote(answer)
    if not is_token(code):
        raise WrongAnswer("The address or text holds no sign-in code.", START_AGAIN)
    redaction.remember(code)
    return code


def is_token(text: str) -> bool:
    """Whether it can go in a header as it is."""
    return bool(re.fullmatch(r"[!-~]+", text))


def text_at(document: object, *path: str) -> str:
    """The string at that path of a JSON document, or an empty one."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, str) else ""


def seconds_at(document: object, key: str) -> float | None:
    """A duration or a time, which issuers send as a number or as a string."""
    value = str(document.get(key)) if isinstance(document, dict) else ""
    return float(value) if re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", value) else None


@dataclass(frozen=True, slots=True)
class Answer:
    """An issuer's reply."""

    status: int
    body: object = field(repr=False)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def passing_fault(self) -> bool:
        return self.status in (408, 409, 429) or self.status >= 500

    @property
    def error_code(self) -> str:
        return (text_at(self.body, "error", "code") or text_at(self.body, "error")).lower()

    @property
    def reason(self) -> str:
        """Only the error's own fields, since the rest of a body may hold tokens."""
        detail = text_at(self.body, "error", "message") or text_at(self.body, "error_description")
        return _short(detail or self.error_code or "no reason given")

    def text(self, name: str) -> str:
        return text_at(self.body, name)

    def secret(self, name: str) -> str:
        """A field that is masked from now on. Empty if it is missing or unusable."""
        value = self.text(name)
        redaction.remember(value)
        return value if is_token(value) else ""

    def require_ok(self, failure: str, kind: type[LoginFailed] = LoginFailed) -> None:
        if not self.ok:
            raise kind(f"{failure} ({self.status}: {self.reason}).", START_AGAIN)


@dataclass(frozen=True, slots=True)
class Issuer:
    provider: str
    root: str

    def url(self, path: str) -> str:
        return self.root.rstrip("/") + path

    async def post(
        self, path: str, fields: Mapping[str, str], *, form: bool = False, timeout: float = 30.0
    ) -> Answer:
        kind = "application/x-www-form-urlencoded" if form else "application/json"
        body = urlencode(fields) if form else json.dumps(fields)
        headers = {"content-type": kind, "accept": "application/json"}
        request = HttpRequest("POST", self.url(path), headers, body.encode(), client_for(self.provider))
        response = await fetch(request, self.provider, timeout)
        return Answer(response.status, response.json())


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _short(text: str) -> str:
    # Masked first, as a secret that was cut in two would no longer be recognised.
    return " ".join(redaction.mask(text).split())[:_SHOWN_CHARACTERS].rstrip(".")
