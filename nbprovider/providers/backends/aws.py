"""Amazon Bedrock: its region, its address and its models. `auth/aws.py` holds the credentials."""

import contextlib
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbprovider.errors import AuthenticationFailed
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
        profile = provider.aws_profile or os.environ.get("AWS_PROFILE")
        if profile or provider.name in config.blocks or os.environ.get("AWS_ACCESS_KEY_ID"):
            source = f"AWS profile {profile}" if profile else "the AWS credential chain"
            return Readiness(Chip("uses AWS login"), source, usable=True)
        return Readiness(Chip("needs AWS login", "warn"))

    def credential(self, config: Settings, provider: Account, key_header: str = "") -> "AwsCredential":
        key = self._bearer_key(config, provider)
        # botocore reads AWS_PROFILE itself.
        return _credential(provider.name, provider.aws_profile or None, region(provider), key and key.value)

    async def models(self, config: Settings, provider: Account, api: Api) -> list[str]:
        """On-demand text models and their inference profiles, where active. Either list may be denied."""
        root = provider.address or await self.credential(config, provider).endpoint("bedrock")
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
        return address or f"AWS, region {region(provider)}"

    def fields(self, provider: Account, default_address: str) -> list[Field]:
        return [
            Field("aws_profile", "Profile", "AWS_PROFILE, or the default credential chain"),
            Field("aws_region", "Region", region(provider)),
        ]

    async def describe(self, config: Settings, provider: Account) -> str:
        return await self.credential(config, provider).describe()

    def if_refused(self, provider: Account) -> str:
        login = "aws sso login" + (f" --profile {provider.aws_profile}" if provider.aws_profile else "")
        return f"If the credentials expired, run `{login}`. Otherwise check the IAM policy and model access."

    def _bearer_key(self, config: Settings, provider: Account) -> Key | None:
        key = self.key(config, provider)
        # A profile named in the block is a choice, which a variable that happens to be set must not undo.
        return None if key and provider.aws_profile and key.source in self.variables else key


def region(provider: Account) -> str:
    named = provider.aws_region or _first_set("AWS_REGION", "AWS_DEFAULT_REGION")
    return named or _profile_region(provider.aws_profile) or DEFAULT_REGION


def _profile_region(profile: str) -> str:
    """Where AWS's own tools would send the request. A broken file is reported when credentials are read."""
    import configparser

    profile = profile or os.environ.get("AWS_PROFILE") or "default"
    settings = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError, RuntimeError):
        settings.read(Path(os.environ.get("AWS_CONFIG_FILE", "~/.aws/config")).expanduser(), "utf-8")
    named = settings.get(f"profile {profile}", "region", fallback="")
    return named or settings.get(profile, "region", fallback="")


def _first_set(*variables: str) -> str:
    return next(filter(None, map(os.environ.get, variables)), "")


@functools.lru_cache(maxsize=16)
def _credential(name: str, profile: str | None, region: str, bearer_key: str | None) -> "AwsCredential":
    from nbprovider.providers.auth.aws import AwsCredential

    return AwsCredential(name, profile, region, bearer_key)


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
