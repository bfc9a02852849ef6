import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import boto3
import botocore.auth
import botocore.credentials
import botocore.session
import botocore.tokens
import pytest

from nbprovider import ask, redaction
from nbprovider.errors import ConfigError, ProviderNotConfigured
from nbprovider.providers.auth import aws
from nbprovider.providers.backends.aws import region
from nbprovider.providers.provider import Provider
from nbprovider.runtime import bridge
from nbprovider.runtime.http import HttpRequest
from tests.support.needs import need

START_URL = "https://sso.invalid/start"
ROLE = "sso_account_id = 123456789012\nsso_role_name = Analyst\n"
PORTAL = f"sso_start_url = {START_URL}\nsso_region = us-east-1\n"
SSO_PROFILES = {
    "team": f"[profile work]\n{ROLE}sso_session = team\n[sso-session team]\n{PORTAL}",
    START_URL: f"[profile work]\n{ROLE}{PORTAL}",
}


class Portal(BaseHTTPRequestHandler):
    """AWS's SSO portal: trades the token of the current login for role credentials."""

    def do_GET(self):
        server = self.server
        accepted = self.headers["x-amz-sso_bearer_token"] == server.token
        server.grants += accepted
        role = {
            "accessKeyId": f"ASIAROLE{server.grants:04}",
            "secretAccessKey": "role-secret-key",
            "sessionToken": "role-session-token",
            "expiration": int((time.time() + server.lifetime) * 1000),
        }
        self.send_response(200 if accepted else 401)
        if not accepted:
            self.send_header("x-amzn-errortype", "UnauthorizedException")
        self.end_headers()
        self.wfile.write(json.dumps({"roleCredentials": role} if accepted else {}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def account_home(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for provider in (botocore.credentials.SSOProvider, botocore.tokens.SSOTokenProvider):
        monkeypatch.setattr(provider, "_SSO_TOKEN_CACHE_DIR", str(home / ".aws/sso/cache"))


@pytest.fixture
def portal(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Portal) as server:
        server.token, server.grants, server.lifetime = "first", 0, 3600
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def sso_login(home, cache_key, token, hours=8):
    """What `aws sso login` leaves behind."""
    path = home / ".aws/sso/cache" / f"{hashlib.sha1(cache_key.encode()).hexdigest()}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    expiry = datetime.now(UTC) + timedelta(hours=hours)
    path.write_text(json.dumps({"accessToken": token, "expiresAt": expiry.isoformat()}))


def set_keys(monkeypatch, key_id="AKIAEXAMPLE1234", token=""):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", key_id)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret-access-key")
    monkeypatch.setenv("AWS_SESSION_TOKEN", token)


def credential(profile=None, region="us-east-1", bearer_key=None):
    return aws.AwsCredential("bedrock", profile, region, bearer_key)


def authorized(credential, request=None):
    request = request or HttpRequest("POST", "https://bedrock.invalid/")
    bridge.run(lambda: credential.authorize(request))
    return request


def key_id(credential):
    return authorized(credential).headers["authorization"].split("Credential=")[1].split("/")[0]


@pytest.mark.parametrize("token", ["", "session-token"])
def test_the_signature_equals_boto3s(monkeypatch, token):
    class Captured(Exception):
        pass

    def capture(request, **_):
        raise Captured(request)

    set_keys(monkeypatch, token=token)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: datetime(2027, 1, 2))
    model = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.amazon.nova-pro-v1:0"
    client = boto3.Session().client("bedrock-runtime", region_name="eu-west-1")
    client.meta.events.register("before-send", capture)
    with pytest.raises(Captured) as caught:
        client.converse_stream(modelId=model, messages=[{"role": "user", "content": [{"text": "é"}]}])
    (theirs,) = caught.value.args

    ours = credential(region="eu-west-1")
    base = bridge.run(lambda: ours.endpoint("bedrock-runtime"))
    url = f"{base}/model/{quote(model, safe='')}/converse-stream"
    request = HttpRequest("POST", url, {"content-type": "application/json"}, theirs.body)
    for _ in range(2):
        assert authorized(ours, request).headers["authorization"] == theirs.headers["Authorization"].decode()
    assert request.headers.get("x-amz-security-token", "") == token
    assert redaction.mask("secret-access-key") == redaction.MASK


def test_changed_variables_and_files_are_noticed(monkeypatch, home):
    bedrock = credential()
    with pytest.raises(ProviderNotConfigured, match="no AWS credentials"):
        bridge.run(bedrock.check)
    for name in ("AKIAFILE", "AKIAEDITED"):
        text = f"[default]\naws_access_key_id = {name}\naws_secret_access_key = s\n"
        (home / "aws-credentials").write_text(text)
        assert key_id(bedrock) == name
    rejected = authorized(bedrock)
    assert not bridge.run(lambda: bedrock.renew(rejected))
    set_keys(monkeypatch, "AKIAVARIABLE")
    assert key_id(bedrock) == "AKIAVARIABLE"
    assert bridge.run(lambda: bedrock.renew(rejected))


def test_describe_shows_four_characters(monkeypatch):
    set_keys(monkeypatch)
    assert "ending in 1234 (source env, region us-east-1)" in bridge.run(credential().describe)


@pytest.mark.parametrize("cache_key", SSO_PROFILES)
def test_sso_from_no_login_to_signing_with_no_thread(home, portal, monkeypatch, cache_key):
    (home / "aws-config").write_text(SSO_PROFILES[cache_key])
    bedrock = credential("work")
    for login in (None, ("first", -1), ("revoked", 8)):
        if login:
            sso_login(home, cache_key, *login)
        with pytest.raises(ProviderNotConfigured, match="aws sso login --profile work"):
            bridge.run(bedrock.check)
    sso_login(home, cache_key, "first")
    assert key_id(bedrock) == "ASIAROLE0001"
    monkeypatch.delattr(aws, "shared_call")
    assert key_id(bedrock) == "ASIAROLE0001"


def test_role_credentials_are_renewed_before_expiry(home, portal):
    (home / "aws-config").write_text(SSO_PROFILES["team"])
    sso_login(home, "team", "first")
    bedrock, portal.lifetime = credential("work"), 30
    first = key_id(bedrock)
    portal.lifetime = 3600
    assert key_id(bedrock) != first


def test_a_login_that_ends_while_in_use_names_the_command_and_a_new_one_is_seen(home, portal):
    (home / "aws-config").write_text(SSO_PROFILES["team"])
    sso_login(home, "team", "first")
    bedrock, portal.lifetime = credential("work"), 2
    first = key_id(bedrock)
    portal.token, portal.lifetime = "second", 3600
    time.sleep(2)
    with pytest.raises(ProviderNotConfigured, match="aws sso login --profile work"):
        key_id(bedrock)
    sso_login(home, "team", "second")
    assert key_id(bedrock) != first


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("", "list-profiles"),
        ("[profile work", "Unable to parse"),
        ("[profile work]\ncredential_process = no-such-program-here", "get-caller-identity --profile work"),
        (
            "[profile work]\nrole_arn = arn:aws:iam::1:role/r\nsource_profile = base\nmfa_serial = m\n"
            "[profile base]\naws_access_key_id = a\naws_secret_access_key = s",
            "MFA",
        ),
    ],
)
def test_unusable_profiles_name_a_remedy(home, portal, config, words):
    (home / "aws-config").write_text(config)
    with pytest.raises(ProviderNotConfigured, match=words):
        bridge.run(credential("work").check)


@pytest.mark.parametrize("setting", [{"HOME": ""}, {}])
def test_an_empty_or_missing_home_comes_from_the_account(home, portal, setting):
    need(os.name == "posix", "Windows does not use HOME")
    sso_login(home, "team", "first")
    (home / ".aws/config").write_text(SSO_PROFILES["team"])
    script = f"""
import pwd, types
pwd.getpwuid = lambda _: types.SimpleNamespace(pw_dir={str(home)!r})
from nbprovider.providers.auth.aws import AwsCredential
from nbprovider.runtime import bridge
print(bridge.run(AwsCredential("bedrock", "work", "us-east-1", None).describe))
"""
    kept = {name: value for name, value in os.environ.items() if name not in ("HOME", "AWS_CONFIG_FILE")}
    assert b"ending in 0001" in subprocess.check_output([sys.executable, "-c", script], env=kept | setting)


def test_a_bearer_key_needs_no_chain_and_is_never_sent_unencrypted():
    bedrock = credential(bearer_key="bedrock-api-key")
    bridge.run(bedrock.check)
    assert authorized(bedrock).headers == {"authorization": "Bearer bedrock-api-key"}
    assert "API key" in bridge.run(bedrock.describe)
    with pytest.raises(ConfigError, match="unencrypted"):
        authorized(bedrock, HttpRequest("POST", "http://bedrock.invalid/"))


def test_endpoints_follow_partitions_and_overrides(monkeypatch):
    china = credential(region="cn-north-1")
    assert bridge.run(lambda: china.endpoint("bedrock")) == "https://bedrock.cn-north-1.amazonaws.com.cn"
    monkeypatch.setenv("AWS_ENDPOINT_URL", "https://all.invalid/")
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "https://runtime.invalid")
    assert bridge.run(lambda: china.endpoint("bedrock")) == "https://all.invalid"
    assert bridge.run(lambda: china.endpoint("bedrock-runtime")) == "https://runtime.invalid"
    with pytest.raises(ProviderNotConfigured, match="aws_region"):
        bridge.run(lambda: credential(region="US East").endpoint("bedrock"))


def test_debug_logging_holds_no_key_or_token_and_still_follows_the_users_own_calls(home, portal, caplog):
    (home / "aws-config").write_text(SSO_PROFILES["team"])
    portal.token = "sso-access-token"
    sso_login(home, "team", portal.token)
    caplog.set_level("DEBUG")
    secrets = (portal.token, "role-secret-key", "role-session-token")
    authorized(credential("work"))
    assert not any(secret in caplog.text for secret in secrets)
    boto3.Session(profile_name="work").get_credentials().get_frozen_credentials()
    assert all(secret in caplog.text for secret in secrets)


def signer(server):
    ask("hi")
    key, _, place, *_ = server.requests[-1].headers["authorization"].split("Credential=")[1].split("/")
    return key, place


def test_the_notebooks_default_session_signs_unless_the_block_names_a_profile(connect, home, monkeypatch):
    server = connect("bedrock")
    key, secret = server.aws_keys
    set_keys(monkeypatch, "AKIAWRONG")
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    boto3.setup_default_session(aws_access_key_id=key, aws_secret_access_key=secret, region_name="eu-west-3")
    assert signer(server) == (key, "eu-west-3")

    server.aws_keys = "AKIAWORK", "work-secret"
    keys = "aws_access_key_id = AKIAWORK\naws_secret_access_key = work-secret\n"
    (home / "aws-config").write_text(f"[profile work]\nregion = ap-south-1\n{keys}[default]\n{keys}")
    monkeypatch.delenv("AWS_REGION")
    for profile, place in (("work", "ap-south-1"), ("default", "us-east-1")):
        boto3.setup_default_session(profile_name=profile)
        assert signer(server) == ("AKIAWORK", place)

    boto3.setup_default_session(aws_access_key_id=key, aws_secret_access_key=secret, region_name="eu-west-3")
    connect.document["provider"][0]["aws_profile"] = "work"
    connect.configure()
    assert signer(server) == ("AKIAWORK", "ap-south-1")


def test_a_session_that_boto3_made_for_itself_changes_nothing(connect, home, monkeypatch):
    server = connect("bedrock")
    (home / "aws-config").write_text("[default]\nregion = us-west-1\n")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    boto3.client("sts").close()
    assert region(Provider("bedrock", "bedrock")) == "eu-west-1"
    set_keys(monkeypatch, "AKIAPASTEDLATER")
    server.aws_keys = "AKIAPASTEDLATER", "secret-access-key"
    assert signer(server) == ("AKIAPASTEDLATER", "eu-west-1")


def test_a_default_session_with_its_own_renewal_is_renewed(connect):
    server, grants = connect("bedrock"), []

    def assume_role():
        grants.append(f"ASIAOWN{len(grants)}")
        server.aws_keys = grants[-1], "own-secret"
        expiry = (datetime.now(UTC) + timedelta(seconds=60)).isoformat()
        return {"access_key": grants[-1], "secret_key": "own-secret", "token": "t", "expiry_time": expiry}

    class OwnRole(botocore.credentials.CredentialProvider):
        def load(self):
            return botocore.credentials.DeferredRefreshableCredentials(assume_role, "own-role")

    core = botocore.session.Session()
    core.register_component("credential_provider", botocore.credentials.CredentialResolver([OwnRole()]))
    boto3.setup_default_session(botocore_session=core)
    assert signer(server)[0] != signer(server)[0] == grants[-1]
