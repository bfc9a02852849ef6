"""AWS credentials for Bedrock: a Bedrock API key, or the SDK's credential chain and SigV4."""

import contextlib
import logging
import os
import shlex
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from nbprovider import redaction
from nbprovider.errors import ConfigError, NbProviderError, ProviderNotConfigured, Unavailable, Unreachable
from nbprovider.providers.address import parse_address
from nbprovider.providers.auth.shared_call import shared_call
from nbprovider.runtime.http import HttpRequest
from nbprovider.runtime.proxies import is_loopback

Service = Literal["bedrock-runtime", "bedrock"]

_SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token")
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
# A session keeps what it first read from these, so a new one sees a new key or login that it would miss.
_READ_AGAIN = ("env", "shared-credentials-file", "config-file", "sso")
# At DEBUG level these write out tokens, and the replies that hold new keys.
_TALKATIVE_LOGGERS = ("botocore.auth", "botocore.endpoint", "botocore.parsers")

_handling_keys: ContextVar[bool] = ContextVar("handling_keys", default=False)


@dataclass(frozen=True, slots=True)
class _Found:
    """What the chain gave under `settings`. `source` can renew itself; `keys` is its last value."""

    settings: Hashable = field(repr=False)
    source: Any = field(repr=False)
    keys: Any = field(repr=False)

    def due(self, within_seconds: int | None = None) -> bool:
        """By default, within the SDK's own margin before expiry."""
        return hasattr(self.source, "refresh_needed") and self.source.refresh_needed(within_seconds)


class AwsCredential:
    """`notebook_session` is boto3's default session. If `unsigned`, the user's client signs in."""

    def __init__(
        self,
        provider: str,
        profile: str | None,
        region: str,
        bearer_key: str | None,
        *,
        notebook_session: Any = None,
        ca_bundle: str = "",
        unsigned: bool = False,
    ) -> None:
        self._provider, self._profile, self._region = provider, profile, region
        self._bearer_key, self._notebook_session = bearer_key, notebook_session
        self._ca_bundle, self._signs = ca_bundle, not (bearer_key or unsigned)
        self._found: _Found | None = None
        self._endpoints: dict[Service, tuple[Hashable, str]] = {}
        redaction.remember(bearer_key or "")

    async def check(self) -> None:
        if self._signs:
            await self._current()

    async def authorize(self, request: HttpRequest) -> None:
        request.ca_bundle = self._ca_bundle
        if self._bearer_key:
            _require_encryption(request.url)
            request.headers["authorization"] = f"Bearer {self._bearer_key}"
        elif self._signs:
            _sign(request, (await self._current()).keys, self._region)

    async def renew(self, rejected: HttpRequest) -> bool:
        if not self._signs:
            return False
        found = await shared_call(self._search, _settings())
        return f"Credential={found.keys.access_key}/" not in rejected.headers.get("authorization", "")

    async def endpoint(self, service: Service) -> str:
        """The service's base URL, with no trailing slash."""
        settings = _settings()
        known = self._endpoints.get(service)
        if known is None or known[0] != settings:
            known = self._endpoints[service] = settings, await shared_call(self._resolve_endpoint, service)
        return known[1]

    async def describe(self) -> str:
        """Load the credentials afresh and say what they are. Bedrock is not called."""
        if self._bearer_key:
            return f"A Bedrock API key is set, for region {self._region}."
        found = await shared_call(self._search, _settings())
        profile = f"profile {self._profile}, " if self._profile else ""
        return (
            f"AWS credentials found: access key ending in {found.keys.access_key[-4:]} "
            f"({profile}source {found.source.method}, region {self._region})."
        )

    async def _current(self) -> _Found:
        found, settings = self._found, _settings()
        if found is None or found.settings != settings:
            return await shared_call(self._search, settings)
        return await shared_call(self._renew, settings) if found.due() else found

    def _renew(self, settings: Hashable) -> _Found:
        # The SDK remembers failures and may hand out expired keys. A new search sees a new SSO
        # login, or else gives the error that names the remedy.
        with contextlib.suppress(NbProviderError), self._explained():
            if self._found and not (found := self._freeze(settings, self._found.source)).due(0):
                return found
        return self._search(settings)

    def _search(self, settings: Hashable) -> _Found:
        self._found = None
        with self._explained():
            source = self._source()
            if source is None:
                raise ProviderNotConfigured(
                    self._provider,
                    f"{self._provider} found no AWS credentials.",
                    f"Run `{self._command('sso login')}` or `{self._command('configure')}`, "
                    "set `aws_profile`, or put a Bedrock API key in AWS_BEARER_TOKEN_BEDROCK.",
                )
            return self._freeze(settings, source)

    def _source(self) -> Any:
        if (session := self._notebook_session) is None:
            return self._session(self._profile).get_credentials()
        source = session.get_credentials()
        if source is None or source.method not in _READ_AGAIN:
            return source
        # Naming a profile would hide the keys in the environment.
        return self._session(None if source.method == "env" else session.profile_name).get_credentials()

    def _freeze(self, settings: Hashable, source: Any) -> _Found:
        # The SDK would wait for the code on a terminal that a notebook's user cannot see.
        if source.method == "assume-role" and source.refresh_needed() and self._asks_for_mfa():
            raise ProviderNotConfigured(
                self._provider,
                f"The AWS profile of {self._provider} asks for an MFA code.",
                f"Run `{self._command('configure export-credentials --format env')}` in a terminal "
                "and use those variables instead of the profile.",
            )
        keys = source.get_frozen_credentials()
        redaction.remember(keys.secret_key)
        redaction.remember(keys.token or "")
        self._found = found = _Found(settings, source, keys)
        return found

    def _resolve_endpoint(self, service: Service) -> str:
        with self._explained():
            import botocore.config

            unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
            session = self._session(self._profile_in_use())
            with contextlib.closing(session.client(service, config=unsigned)) as client:
                return parse_address(client.meta.endpoint_url).url

    def _session(self, profile: str | None) -> Any:
        import boto3

        return boto3.Session(profile_name=profile, region_name=self._region)

    def _asks_for_mfa(self) -> bool:
        import botocore.session

        return "mfa_serial" in botocore.session.Session(profile=self._profile_in_use()).get_scoped_config()

    def _profile_in_use(self) -> str | None:
        if self._notebook_session and self._notebook_session.profile_name != "default":
            return str(self._notebook_session.profile_name)
        return self._profile or os.environ.get("AWS_PROFILE") or None

    def _command(self, words: str) -> str:
        profile = self._profile_in_use()
        return f"aws {words} --profile {shlex.quote(profile)}" if profile else f"aws {words}"

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with _unlogged():
                yield
        except NbProviderError:
            raise
        except Exception as error:  # The chain also runs programs and parses files, and lets their errors by.
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> NbProviderError:
        from botocore import exceptions as aws

        cause = f"{self._provider} cannot use its AWS settings: {str(error).strip()}"
        match error:
            case aws.SSOError() | aws.TokenRetrievalError():
                cause = f"The AWS SSO login of {self._provider} is missing or has expired."
                remedy = f"Run `{self._command('sso login')}` in a terminal, then run this again."
            case aws.ConnectionError() | aws.HTTPClientError():
                return Unreachable(self._provider, None, str(error), "Check the region, any VPN and proxy.")
            case aws.ClientError() if (status := _status(error)) == 429 or status >= 500:
                return Unavailable(self._provider, status, str(error), "Run it again.")
            case aws.ProfileNotFound():
                remedy = "Set `aws_profile` or AWS_PROFILE to one that `aws configure list-profiles` shows."
            case aws.InvalidRegionError():
                remedy = "Set `aws_region` or AWS_REGION to a region such as us-east-1."
            case aws.MissingDependencyException():
                remedy = 'Run `pip install "botocore[crt]"`, and restart the kernel.'
            # Older SDKs lack this class.
            case _ if isinstance(error, getattr(aws, "LoginError", ())):
                remedy = f"Run `{self._command('login')}` in a terminal, then run this again."
            case _:
                remedy = f"Check them with `{self._command('sts get-caller-identity')}`."
        return ProviderNotConfigured(self._provider, cause, remedy)


def _status(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _settings() -> Hashable:
    """Changes when an AWS variable or file does."""
    _restore_home()
    settings: list[Hashable] = [(name, os.environ[name]) for name in os.environ if name.startswith("AWS_")]
    for variable, default in _FILES.items():
        with contextlib.suppress(OSError, RuntimeError):
            status = Path(os.environ.get(variable, default)).expanduser().stat()
            settings.append((status.st_mtime_ns, status.st_ino, status.st_size))
    return tuple(settings)


def _restore_home() -> None:
    """With an empty HOME the SDK looks in `/.aws`, and credential programs need one too."""
    if not os.environ.get("HOME") and not os.environ.get("USERPROFILE"):
        os.environ.pop("HOME", None)
        with contextlib.suppress(RuntimeError):
            os.environ["HOME"] = str(Path.home())


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """The user's own calls to the SDK are logged as before."""
    for name in _TALKATIVE_LOGGERS:
        logging.getLogger(name).addFilter(_may_be_logged)
    before = _handling_keys.set(True)
    try:
        yield
    finally:
        _handling_keys.reset(before)


def _may_be_logged(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG or not _handling_keys.get()


@_unlogged()
def _sign(request: HttpRequest, keys: Any, region: str) -> None:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    for name in _SIGNATURE_HEADERS:
        request.headers.pop(name, None)
    signed = AWSRequest(request.method, request.url, data=request.body, headers=request.headers)
    SigV4Auth(keys, "bedrock", region).add_auth(signed)
    request.headers.update({name.lower(): value for name, value in signed.headers.items()})


def _require_encryption(url: str) -> None:
    address = urlsplit(url)
    if address.scheme != "https" and not is_loopback(address.hostname or ""):
        raise ConfigError(
            f"A Bedrock API key is not sent unencrypted, and {address.hostname} is set to plain HTTP.",
            "Use https in `base_url` or the AWS endpoint override.",
        )
