"""The stored record of a ChatGPT sign-in, and its renewal. These functions block."""

import base64
import contextlib
import json
import time
from dataclasses import asdict, dataclass, replace

from nbprovider import redaction
from nbprovider.errors import AuthenticationFailed, ProviderNotConfigured, Unavailable
from nbprovider.providers import locking, secrets
from nbprovider.providers.auth.oauth import Answer, Issuer, is_token, seconds_at, text_at
from nbprovider.runtime import bridge
from nbprovider.runtime.paths import config_folder

CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"
TOKEN_PATH = "/oauth/token"
_AUTH_CLAIM = "https://api.openai.com/auth"
_PROFILE_CLAIM = "https://api.openai.com/profile"
_SPENT = ("refresh_token_expired", "refresh_token_reused", "refresh_token_invalidated")
# Longer than the slowest refresh that another process can be making.
_LOCK_SECONDS = 90.0


@dataclass(frozen=True, slots=True, repr=False)
class Tokens:
    access_token: str = ""
    refresh_token: str = ""
    id_token: str = ""
    expires_at: float = 0.0
    account_id: str = ""
    email: str = ""
    # The issuer would not renew it. It is kept and tried again, in case the refusal was a mistake.
    refused: bool = False

    def __post_init__(self) -> None:
        for secret in (self.access_token, self.refresh_token, self.id_token, self.account_id):
            redaction.remember(secret)

    @property
    def complete(self) -> bool:
        needed = self.access_token, self.refresh_token, self.id_token, self.account_id
        return all(map(is_token, needed)) and self.expires_at > 0

    @property
    def shown_email(self) -> str:
        """Enough to tell accounts apart. Outputs are saved, and notebooks are shared."""
        name, at, domain = self.email.rpartition("@")
        return f"{name[:1]}…@{domain}" if at else ""

    def expires_within(self, seconds: float) -> bool:
        return self.expires_at <= time.time() + seconds

    def updated(self, answer: Answer) -> "Tokens":
        """With what the token endpoint sent. Whatever it left out stays as it was."""
        access_token = answer.secret("access_token") or self.access_token
        id_token = answer.secret("id_token") or self.id_token
        access, identity = _claims(access_token), _claims(id_token)
        lifetime = seconds_at(answer.body, "expires_in")
        expires_at = seconds_at(access, "exp") or seconds_at(identity, "exp") or self.expires_at
        account_id = _account_id(identity) or _account_id(access)
        return Tokens(
            access_token,
            answer.secret("refresh_token") or self.refresh_token,
            id_token,
            expires_at if lifetime is None else time.time() + lifetime,
            account_id if is_token(account_id) else self.account_id,
            _email(identity) or _email(access) or self.email,
        )

    def to_json(self) -> str:
        return json.dumps({name: value for name, value in asdict(self).items() if value is not False})


# By the refresh token that they replace: tokens that were issued, but could not be saved yet.
_unsaved: dict[str, Tokens] = {}


def secret_name(provider: str) -> str:
    return f"{provider}.login"


def load(provider: str) -> Tokens:
    secret = secrets.read(secret_name(provider))
    if secret is None:
        raise ProviderNotConfigured(provider, f"You are not signed in to {provider}.", _sign_in(provider))
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        if (tokens := Tokens(**json.loads(secret.value))).complete:
            return tokens
    raise ProviderNotConfigured(provider, f"The saved sign-in to {provider} is damaged.", _sign_in(provider))


def signed_in_as(provider: str) -> str | None:
    """The account's shortened email, "" if it has none, or None with no usable sign-in."""
    try:
        tokens = load(provider)
    except ProviderNotConfigured:
        return None
    return None if tokens.refused else tokens.shown_email


def refresh(issuer: Issuer, stale: str) -> Tokens:
    """Saved tokens whose access token is not `stale`, unless the issuer hands that one out again."""
    name = secret_name(issuer.provider)
    with locked(issuer.provider):
        tokens = load(issuer.provider)
        if tokens.access_token != stale and not tokens.expires_within(0):
            return tokens
        spent = tokens.refresh_token
        if spent not in _unsaved:
            # A refresh token works once, so learn of a locked keyring or a full disk before using it.
            secrets.write(name, tokens.to_json())
            try:
                _unsaved[spent] = tokens.updated(bridge.spawn(_ask_for_tokens(issuer, spent)).result())
            except AuthenticationFailed:
                secrets.write(name, replace(tokens, refused=True).to_json())
                raise
        secrets.write(name, _unsaved[spent].to_json())
        return _unsaved.pop(spent)


def locked(provider: str) -> contextlib.AbstractContextManager[None]:
    """Keep other threads and kernels from changing the record."""
    return locking.locked(config_folder() / f"secret.{secret_name(provider)}", _LOCK_SECONDS)


async def _ask_for_tokens(issuer: Issuer, refresh_token: str) -> Answer:
    fields = {"grant_type": "refresh_token", "refresh_token": refresh_token, "client_id": CLIENT_ID}
    answer = await issuer.post(TOKEN_PATH, fields, form=True)
    if answer.ok and isinstance(answer.body, dict):
        return answer
    message = f"the sign-in could not be renewed ({answer.reason})"
    if (answer.ok or answer.passing_fault) and answer.error_code not in _SPENT:
        raise Unavailable(issuer.provider, answer.status, message, "Run it again.")
    raise AuthenticationFailed(issuer.provider, answer.status, message, _sign_in(issuer.provider))


def _sign_in(provider: str) -> str:
    return f"Sign in with `%llm login {provider}`."


def _claims(token: str) -> object:
    """A JWT's claims. They come straight from the issuer, so the signature is not checked."""
    try:
        return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError, RecursionError):
        return None


def _claim(claims: object, group: str, name: str) -> str:
    return text_at(claims, group, name) or text_at(claims, f"{group}.{name}")


def _account_id(claims: object) -> str:
    return _claim(claims, _AUTH_CLAIM, "chatgpt_account_id")


def _email(claims: object) -> str:
    email = text_at(claims, "email") or _claim(claims, _PROFILE_CLAIM, "email")
    return email if email.isprintable() else ""
