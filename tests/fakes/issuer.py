"""A strict fake of the ChatGPT and OpenRouter sign-in services, usable from a real browser."""

import base64
import contextlib
import hashlib
import json
import re
import secrets
import socket
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import filelock
import httpx

from tests.support.needs import need

CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"
PORT = 1455
REDIRECT_URI = f"http://localhost:{PORT}/auth/callback"
AUTHORIZE_QUERY = {
    "response_type": "code",
    "client_id": CLIENT_ID,
    "redirect_uri": REDIRECT_URI,
    "scope": "openid profile email offline_access",
    "code_challenge_method": "S256",
    "id_token_add_organizations": "true",
    "codex_cli_simplified_flow": "true",
    "originator": "nbprovider",
}
FORM, JSON = "application/x-www-form-urlencoded", "application/json"
BUTTONS = '<button name="verdict" value="approve">Approve</button> <button name="verdict">Deny</button>'


@contextlib.contextmanager
def callback_port():
    """Hold this around any ChatGPT browser sign-in: its port is fixed, and tests run in parallel."""
    with filelock.FileLock(Path(tempfile.gettempdir()) / f"nbprovider-tests-{PORT}.lock", timeout=240):
        need(port_is_free(PORT), f"another program listens on port {PORT}")
        yield PORT


def port_is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def jwt(claims):
    parts = (b'{"alg":"none"}', json.dumps(claims).encode(), secrets.token_bytes(16))
    return ".".join(map(_base64url, parts))


def visit(url, form=None):
    """One request, as a browser would make it."""
    with httpx.Client(trust_env=False, verify=False) as client:  # Plain HTTP: spares loading certificates.
        return client.request("POST" if form else "GET", url, data=form)


class FakeIssuer:
    def __init__(self, email="ada@example.com", account_id="account-0123456789"):
        self.email, self.account_id = email, account_id
        self.lifetime = 3600  # of the next access token, in seconds
        self.requests = []  # (path, fields)
        self.violations = []  # breaches of the protocol; any of them fails the `with` block
        self.issued = []  # every token and key, to look for in places where none may be
        self.refreshes = 0  # attempts, including refused ones
        self._scripted, self._holds = {}, {}
        self._codes, self._devices = {}, {}
        self._access, self._refresh = {}, {}
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.issuer = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self._server.shutdown()
        self._server.server_close()
        assert kind or not self.violations, self.violations

    def accepts(self, access_token):
        """Whether this is a live ChatGPT access token or OpenRouter key."""
        return self._access.get(access_token, 0) > time.time()

    def approve(self, url, verdict="approve"):
        """Press a button at `url`. Gives the redirect address, not yet visited, or the code to paste."""
        page = visit(url, {"verdict": verdict})
        return page.headers.get("location") or re.search(r"<code>(.*)</code>", page.text)[1]

    def approve_device(self, user_code, verdict="approve"):
        visit(f"{self.url}/codex/device", {"user_code": user_code, "verdict": verdict}).raise_for_status()

    def sign_in(self, provider="chatgpt", expires_in=3600):
        """Store a sign-in in the current NBPROVIDER_HOME, with no browser, and return the record."""
        from nbprovider.providers import secrets as store

        record = self._tokens(expires_in)
        del record["expires_in"]
        record |= {"expires_at": time.time() + expires_in, "account_id": self.account_id, "email": self.email}
        store.write(f"{provider}.login", json.dumps(record))
        return record

    def expire_codes(self):
        self._codes.clear()

    def revoke_access_tokens(self):
        self._access.clear()

    def script(self, path, status, body):
        """Answer the next request for `path` like this instead."""
        self._scripted.setdefault(path, []).append((status, body))

    @contextlib.contextmanager
    def holding(self, path):
        """Keep back the replies for `path` until the block ends. Yields an event, set on arrival."""
        arrived, released = self._holds[path] = threading.Event(), threading.Event()
        try:
            yield arrived
        finally:
            del self._holds[path]
            released.set()

    def serve(self, method, path, query, content_type, body):
        fields = json.loads(body) if content_type == JSON else dict(parse_qsl(body))
        with self._lock:
            self.requests.append((path, query | fields))
            try:
                if self._scripted.get(path):
                    reply = self._scripted[path].pop(0)
                else:
                    reply = self._route(method, path, query, content_type, fields)
            except AssertionError as violation:
                self.violations.append(f"{path}: {violation}")
                reply = 400, _error("invalid_request", str(violation))
        if hold := self._holds.get(path):
            hold[0].set()
            hold[1].wait()
        return reply

    def _route(self, method, path, query, content_type, fields):
        if path in ("/oauth/authorize", "/auth"):
            return self._authorize(path, query, fields if method == "POST" else None)
        if path == "/codex/device":
            return self._device_page(fields if method == "POST" else None)
        handler = {
            "/oauth/token": self._token,
            "/oauth/revoke": self._revoke,
            "/api/accounts/deviceauth/usercode": self._user_code,
            "/api/accounts/deviceauth/token": self._poll,
            "/api/v1/auth/keys": self._key,
        }.get(path)
        if handler is None:
            return 404, "Not found"
        assert (method, content_type) == ("POST", FORM if path == "/oauth/token" else JSON), "wrong encoding"
        return handler(fields)

    def _authorize(self, path, query, form):
        assert re.fullmatch(r"[\w-]{43}", query.get("code_challenge", "")), "bad code_challenge"
        if path == "/auth":
            target, echo = query.get("callback_url"), {}
            _expect(
                query,
                {"code_challenge_method": "S256"},
                "code_challenge",
                "callback_url" if target else "key_label",
            )
            assert not target or urlsplit(target).hostname == "localhost", "callback_url is not localhost"
        else:
            _expect(query, AUTHORIZE_QUERY, "code_challenge", "state")
            target, echo = REDIRECT_URI, {"state": query["state"]}
        if form is None:
            return 200, f'<h1>Sign in</h1><form method="post">{BUTTONS}</form>'
        outcome = {"error": "access_denied"}
        if form.get("verdict") == "approve":
            outcome = {"code": self._code(query["code_challenge"], target if echo else None)}
        if target:
            return 303, f"{target}?{urlencode(outcome | echo)}"
        return 200, f"<code>{outcome.get('code', '')}</code>"

    def _device_page(self, form):
        if form is None:
            return 200, f'<form method="post"><label>Code <input name="user_code"></label> {BUTTONS}</form>'
        if form.get("user_code") not in self._devices:
            return 400, "Unknown code"
        self._devices[form["user_code"]]["approved"] = form.get("verdict") == "approve"
        return 200, "You can close this tab."

    def _user_code(self, fields):
        _expect(fields, {"client_id": CLIENT_ID})
        user_code, identifier = f"{secrets.token_hex(2)}-{secrets.token_hex(2)}".upper(), self._new("device")
        self._devices[user_code] = {"id": identifier, "approved": None}
        return 200, {"device_auth_id": identifier, "user_code": user_code, "interval": "1"}

    def _poll(self, fields):
        assert fields.get("user_code") in self._devices, "unknown user_code"
        device = self._devices[fields["user_code"]]
        _expect(fields, {"device_auth_id": device["id"]}, "user_code")
        if device["approved"] is None:
            return 403, {}
        if not device["approved"]:
            return 400, _error("access_denied", "The user denied the request")
        verifier = self._new("verifier")
        code = self._code(_challenge(verifier), f"{self.url}/deviceauth/callback")
        return 200, {
            "authorization_code": code,
            "code_verifier": verifier,
            "code_challenge": _challenge(verifier),
        }

    def _token(self, fields):
        if fields.get("grant_type") == "refresh_token":
            _expect(fields, {"client_id": CLIENT_ID}, "grant_type", "refresh_token")
            self.refreshes += 1
            fault = self._refresh.get(fields["refresh_token"], "refresh_token_invalidated")
            if fault:
                return 401, _error(fault, "This refresh token no longer works")
            self._refresh[fields["refresh_token"]] = "refresh_token_reused"
        else:
            fixed = {"grant_type": "authorization_code", "client_id": CLIENT_ID}
            _expect(fields, fixed, "code", "redirect_uri", "code_verifier")
            if not self._redeem(fields):
                return 400, {"error": "invalid_grant", "error_description": "Invalid or expired code"}
        return 200, self._tokens(self.lifetime)

    def _revoke(self, fields):
        _expect(fields, {"token_type_hint": "refresh_token", "client_id": CLIENT_ID}, "token")
        self._refresh.pop(fields["token"], None)
        return 200, {}

    def _key(self, fields):
        _expect(fields, {"code_challenge_method": "S256"}, "code", "code_verifier")
        if not self._redeem(fields):
            return 403, _error(403, "Invalid code or code_verifier")
        key = self._new("sk-or-v1")
        self._access[key] = float("inf")
        return 200, {"key": key}

    def _code(self, challenge, redirect_uri):
        code = self._new("code")
        self._codes[code] = challenge, redirect_uri
        return code

    def _redeem(self, fields):
        proof = _challenge(fields["code_verifier"]), fields.get("redirect_uri")
        return self._codes.pop(fields["code"], None) == proof

    def _tokens(self, lifetime):
        expiry = int(time.time() + lifetime)
        claims = {"exp": expiry, "https://api.openai.com/auth": {"chatgpt_account_id": self.account_id}}
        access, identity, refresh = jwt(claims), jwt(claims | {"email": self.email}), self._new("rt")
        self.issued += access, identity
        self._access[access], self._refresh[refresh] = expiry, None
        return {
            "access_token": access,
            "id_token": identity,
            "refresh_token": refresh,
            "expires_in": lifetime,
        }

    def _new(self, kind):
        self.issued.append(f"{kind}-{secrets.token_hex(24)}")
        return self.issued[-1]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        query, content_type = dict(parse_qsl(address.query)), self.headers.get("content-type")
        status, body = self.server.issuer.serve(self.command, address.path, query, content_type, sent)
        page = isinstance(body, str)
        data = (body if page else json.dumps(body)).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            if status == 303:
                self.send_header("location", body)
            self.send_header("content-type", "text/html" if page else JSON)
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def _expect(fields, fixed, *free):
    assert fields.keys() == {*fixed, *free}, f"wrong fields: {sorted(fields)}"
    for name, value in fixed.items():
        assert fields[name] == value, f"wrong {name}"


def _error(code, message):
    return {"error": {"code": code, "message": message}}


def _challenge(verifier):
    return _base64url(hashlib.sha256(verifier.encode()).digest())


def _base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
