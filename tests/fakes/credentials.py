"""Keys, AWS signatures, and the headers that a host demands with them."""

import hashlib
import hmac
import re
from urllib.parse import quote

from tests.fakes.seen import require

SIGV4 = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")
CODEX_HEADERS = ("chatgpt-account-id", "originator")


def authenticate(server, seen):
    host = server.host
    if (server.key is None and server.aws_keys is None) or not host.key_headers:
        return
    if host.name == "bedrock" and (signed := SIGV4.fullmatch(seen.headers.get("authorization", ""))):
        _check_signature(server.aws_keys, seen, *signed.groups())
        return
    names = host.key_headers
    if "anthropic-version" in seen.headers and "anthropic_messages" in host.wires:
        names = (*names, "x-api-key")
    if seen.wire == "gemini_content" or (
        host.name == "gemini" and not seen.wire and "/openai/" not in seen.path
    ):
        names = ("x-goog-api-key",)
    tokens = [token for name in names if (token := _token(seen.headers, name))]
    accepts = server.key if callable(server.key) else lambda token: token == server.key
    status, message, code = host.bad_key
    # Like the real ones, some messages echo the key, which the product must redact.
    require(any(map(accepts, tokens)), message.format(key=tokens[0] if tokens else ""), status, code)


def _token(headers, name):
    value = headers.get(name, "")
    if name != "authorization":
        return value
    scheme, _, token = value.partition(" ")
    return token if scheme == "Bearer" else ""


def _check_signature(keys, seen, key_id, scope, names, signature):
    unknown = "The security token included in the request is invalid."
    require(keys and key_id == keys[0], unknown, 403, "UnrecognizedClientException")
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in seen.query.items())
    canonical = [
        seen.method,
        quote(seen.path),
        "&".join(f"{name}={value}" for name, value in query),
        *(f"{name}:{' '.join(seen.headers.get(name, '').split())}" for name in names.split(";")),
        "",
        names,
        hashlib.sha256(seen.body).hexdigest(),
    ]
    hashed = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    stamp = seen.headers.get("x-amz-date", "")
    key = f"AWS4{keys[1]}".encode()
    for part in (stamp[:8], scope.split("/")[1], "bedrock", "aws4_request"):
        key = hmac.digest(key, part.encode(), "sha256")
    expected = hmac.digest(key, f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{hashed}".encode(), "sha256").hex()
    mismatch = "The request signature we calculated does not match the signature you provided."
    require(signature == expected and "host" in names.split(";"), mismatch, 403, "InvalidSignatureException")


def check_headers(host, seen):
    headers = seen.headers
    require(headers.get("authorization") not in ("", "Bearer"), "The Authorization header holds no key.")
    if seen.wire and seen.wire != "ollama_chat":
        is_json = headers.get("content-type", "").startswith("application/json")
        require(is_json, "Content-Type must be application/json.")
    if host.name == "opencode":
        require(headers.get("x-opencode-session"), "x-opencode-session is required.", code="MissingSessionID")
    if host.name == "chatgpt":
        for name in CODEX_HEADERS:
            require(headers.get(name), f"The {name} header is required")
    if host.name == "anthropic" or seen.wire == "anthropic_messages":
        known = headers.get("anthropic-version") in ("2023-06-01", "2026-10-21")
        require(known, "anthropic-version: header is required, and must be a known version")
