"""Amazon Bedrock: its region, its address and its models. `auth/aws.py` holds the credentials."""

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbprovider.errors import AuthenticationFailed
from nbprovider.providers.address import parse_address
from nbprovider.providers.auth.credential import Key
from nbprovider.providers.backends.api_key import ApiKey
from nbprovider.providers.backends.base import READY, Account, Api, Field, Readiness, Settings
from nbprovider.report import Chip

if TYPE_CHECKING:
    from nbprovider.providers.auth.aws import AwsCredential

DEFAULT_REGION = "us-east-1"


class Aws(ApiKey):
    any_wire = False
    regional = True
    check_label = "Test AWS connection"
    refresh_label = "Refresh from AWS"

    def __init__(self, *variables: str) -> None:
        super().__init__(*variables, optional=True)

    def status(self, config: Settings, provider: Account) -> Readiness:
        if key := self._bearer_key(config, provider):
            return Readiness(READY, f"key from {key.source}", usable=True)
        if _signed_by_client(provider):
            return Readiness(READY, "no key: its HTTP client signs in", usable=True)
        if _notebook_session(provider):
            return Readiness(Chip("uses AWS login"), "boto3's default session", usable=True)
        profile = provider.aws_profile or os.environ.get("AWS_PROFILE")
        if profile or provider.name in config.blocks or os.environ.get("AWS_ACCESS_KEY_ID"):
            source = f"AWS profile {profile}" if profile else "the AWS credential chain"
            return Readiness(Chip("uses AWS login"), source, usable=True)
        return Readiness(Chip("needs AWS login", "warn"))

    def credential(self, config: Settings, provider: Account, key_header: str = "") -> "AwsCredential":
        key = self._bearer_key(config, provider)
        ca_bundle = os.environ.get("AWS_CA_BUNDLE") or _profile_setting(_profile(provider), "ca_bundle")
        return _credential(
            provider.name,
            # botocore reads AWS_PROFILE itself.
            provider.aws_profile or None,
            region(provider),
            key and key.value,
            notebook_session=_notebook_session(provider),
            ca_bundle=ca_bundle,
            unsigned=_signed_by_client(provider),
        )

    async def models(self, config: Settings, provider: Account, api: Api) -> list[str]:
        """On-demand text models and their inference profiles, where active. Either list may be denied."""
        root = await self._root(config, provider)
        text_models = None
        with contextlib.suppress(AuthenticationFailed):
            text_models = await _text_models(root, api)
        ids = [model for model, ways in (text_models or {}).items() if "ON_DEMAND" in ways]
        try:
            for profile in await _inference_profiles(root, api):
                models = {model["modelArn"].partition("foundation-model/")[2] for model in profile["models"]}
                if profile["status"] == "ACTIVE" and (text_models is None or models & text_models.keys()):
                    application = profile.get("type") == "APPLICATION"
                    ids.append(profile["inferenceProfileArn" if application else "inferenceProfileId"])
        except AuthenticationFailed:
            if text_models is None:
                raise
        return [model for model in ids if "embed" not in model]

    def summary(self) -> str:
        return f"the AWS chain, or `{self.variables[0]}`"

    async def find_address(self, config: Settings, provider: Account) -> str:
        return "" if provider.address else await self.credential(config, provider).endpoint("bedrock-runtime")

    def destination(self, provider: Account) -> str:
        address = provider.address or _first_set("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
        with contextlib.suppress(ValueError):
            return parse_address(address).url
        return f"AWS, region {region(provider)}"

    def fields(self, provider: Account, default_address: str) -> list[Field]:
        return [
            Field("aws_profile", "Profile", "AWS_PROFILE, or the default credential chain"),
            Field("aws_region", "Region", region(provider)),
        ]

    async def describe(self, config: Settings, provider: Account, api: Api) -> str:
        """Asks for the list of models, which is free."""
        found = await self.credential(config, provider).describe()
        try:
            await _text_models(await self._root(config, provider), api)
        except AuthenticationFailed as refusal:
            # IAM names the caller and the action, so it has accepted the signature.
            if "not authorized to perform" not in refusal.cause:
                raise
            return f"{found} AWS accepts them, but they may not list models. Test shows whether one answers."
        return f"Connected to Bedrock. {found}"

    def if_refused(self, provider: Account) -> str:
        login = "aws sso login" + (f" --profile {provider.aws_profile}" if provider.aws_profile else "")
        return f"If the credentials expired, run `{login}`. Otherwise check the IAM policy and model access."

    async def _root(self, config: Settings, provider: Account) -> str:
        return provider.address or await self.credential(config, provider).endpoint("bedrock")

    def _bearer_key(self, config: Settings, provider: Account) -> Key | None:
        key = self.key(config, provider)
        # A profile named in the block is a choice, which a variable that happens to be set must not undo.
        return None if key and provider.aws_profile and key.source in self.variables else key


def region(provider: Account) -> str:
    if provider.aws_region:
        return provider.aws_region
    of_profile = _profile_setting(_profile(provider), "region")
    if session := _notebook_session(provider):
        from botocore.exceptions import BotoCoreError

        # `boto3.client()` makes a default session too, whose region must not displace AWS_REGION.
        with contextlib.suppress(BotoCoreError):
            if session.region_name not in (None, _first_set("AWS_DEFAULT_REGION") or of_profile):
                return str(session.region_name)
    return _first_set("AWS_REGION", "AWS_DEFAULT_REGION") or of_profile or DEFAULT_REGION


def _notebook_session(provider: Account) -> Any:
    """boto3's default session, if there is one and the block names no profile."""
    return None if provider.aws_profile else getattr(sys.modules.get("boto3"), "DEFAULT_SESSION", None)


def _signed_by_client(provider: Account) -> bool:
    """A client's `auth` would replace our signature."""
    return provider.authorized_otherwise and getattr(provider.http_client, "auth", None) is not None


def _profile(provider: Account) -> str:
    if session := _notebook_session(provider):
        return str(session.profile_name)
    return provider.aws_profile or os.environ.get("AWS_PROFILE") or "default"


def _profile_setting(profile: str, key: str) -> str:
    """As AWS's own tools would read it. A broken file is reported when credentials are read."""
    try:
        path = Path(os.environ.get("AWS_CONFIG_FILE", "~/.aws/config")).expanduser()
        status = path.stat()
    except (OSError, RuntimeError):
        return ""
    return _read_profile(path, profile, (status.st_mtime_ns, status.st_ino, status.st_size)).get(key, "")


@functools.lru_cache(maxsize=16)
def _read_profile(path: Path, profile: str, version: tuple[int, ...]) -> dict[str, str]:
    import configparser

    settings = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError):
        settings.read(path, "utf-8")
    sections = filter(settings.has_section, (profile, f"profile {profile}"))
    return {key: value for section in sections for key, value in settings.items(section)}


def _first_set(*variables: str) -> str:
    return next(filter(None, map(os.environ.get, variables)), "")


@functools.lru_cache(maxsize=16)
def _credential(*identity: Any, **options: Any) -> "AwsCredential":
    """The same one each time, since it remembers what the chain found."""
    from nbprovider.providers.auth.aws import AwsCredential

    return AwsCredential(*identity, **options)


async def _text_models(root: str, api: Api) -> dict[str, Any]:
    """Each id, and the ways in which it can be called."""
    summaries = (await api(f"{root}/foundation-models", byOutputModality="TEXT"))["modelSummaries"]
    return {
        entry["modelId"]: entry.get("inferenceTypesSupported", ())
        for entry in summaries
        if entry.get("modelLifecycle", {}).get("status", "ACTIVE") == "ACTIVE"
        and "TEXT" in entry.get("outputModalities", ["TEXT"])
    }


async def _inference_profiles(root: str, api: Api) -> list[Any]:
    profiles = []
    cursor: dict[str, str] = {}
    while True:
        page = await api(f"{root}/inference-profiles", maxResults=1000, **cursor)
        profiles += page["inferenceProfileSummaries"]
        if not page.get("nextToken"):
            return profiles
        cursor = {"nextToken": page["nextToken"]}
