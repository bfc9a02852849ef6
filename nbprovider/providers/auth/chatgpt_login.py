"""ChatGPT's two ways to sign in: a browser redirect, and a code typed in on any device."""

import asyncio
import contextlib

from nbprovider.errors import LoginFailed, Unavailable, Unreachable
from nbprovider.providers.auth import callback, oauth
from nbprovider.providers.auth.chatgpt_tokens import CLIENT_ID, TOKEN_PATH, Tokens, locked, secret_name
from nbprovider.providers.auth.login import START_AGAIN, Login, LoginState, WrongAnswer

# Registered with the issuer, so no other will do.
CALLBACK_PORT = 1455
_DEVICE_SECONDS = 900.0
_POLL_SECONDS = 5.0
_SHORTEST_POLL_SECONDS = 1.0
_ENABLE_DEVICE = (
    '"Enable device code authorization for Codex" must be on in ChatGPT, under Settings, Security '
    "(a workspace may need its admin)."
)


async def sign_in(issuer: oauth.Issuer, device: bool, login: Login) -> LoginState:
    if device:
        return await _by_device(issuer, login, "")
    with contextlib.suppress(callback.PortInUse):
        return await _by_browser(issuer, login)
    return await _by_device(issuer, login, f"Port {CALLBACK_PORT} is in use, so this sign-in uses a code. ")


async def _by_browser(issuer: oauth.Issuer, login: Login) -> LoginState:
    verifier, state = oauth.new_verifier(), oauth.random_text(32)
    async with callback.listen(CALLBACK_PORT, "/auth/callback", login.answers.put_nowait) as redirect_uri:
        query = {
            "response_type": "code",
            "client_id": CLIENT_ID,
            "redirect_uri": redirect_uri,
            "scope": "openid profile email offline_access",
            **oauth.challenge(verifier),
            "id_token_add_organizations": "true",
            "codex_cli_simplified_flow": "true",
            "state": state,
            "originator": oauth.APP_NAME,
        }
        url = oauth.with_query(issuer.url("/oauth/authorize"), query)
        return await login.redeem_answer(
            url,
            oauth.BROWSER_INSTRUCTIONS,
            oauth.BROWSER_SECONDS,
            lambda answer: _redeem(issuer, login, oauth.read_code(answer, state), verifier, redirect_uri),
        )


async def _by_device(issuer: oauth.Issuer, login: Login, why: str) -> LoginState:
    grant = await issuer.post("/api/accounts/deviceauth/usercode", {"client_id": CLIENT_ID})
    if grant.status == 404:
        raise LoginFailed(f"{why}Sign-in by code is not enabled.", _ENABLE_DEVICE)
    grant.require_ok(f"{why}ChatGPT gave no code")
    user_code = grant.text("user_code") or grant.text("usercode")
    device = {"device_auth_id": grant.secret("device_auth_id"), "user_code": user_code}
    if not all(device.values()) or not user_code.isprintable():
        raise LoginFailed("ChatGPT's reply holds no code.", START_AGAIN)
    message = f"{why}Open the link and enter the code. Never share the code. {_ENABLE_DEVICE}"
    seconds = oauth.seconds_at(grant.body, "expires_in") or _DEVICE_SECONDS
    async with login.waiting("awaiting_device", issuer.url("/codex/device"), message, seconds, user_code):
        approval = await _poll(issuer, device, oauth.seconds_at(grant.body, "interval"))
    code, verifier = approval.secret("authorization_code"), approval.secret("code_verifier")
    return await _redeem(issuer, login, code, verifier, issuer.url("/deviceauth/callback"))


async def _poll(issuer: oauth.Issuer, device: dict[str, str], interval: float | None) -> oauth.Answer:
    interval = _POLL_SECONDS if interval is None else max(interval, _SHORTEST_POLL_SECONDS)
    while True:
        await asyncio.sleep(interval)
        try:
            answer = await issuer.post("/api/accounts/deviceauth/token", device)
        except (Unavailable, Unreachable):
            continue  # The code is still good, until its own time runs out.
        pending = answer.status in (403, 404) or answer.error_code == "deviceauth_authorization_pending"
        if answer.error_code == "slow_down" or answer.status == 429:
            interval += _POLL_SECONDS
        elif not (pending or answer.passing_fault):
            answer.require_ok("The sign-in was not approved")
            return answer


async def _redeem(issuer: oauth.Issuer, login: Login, code: str, verifier: str, redirect: str) -> LoginState:
    fields = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": redirect,
        "client_id": CLIENT_ID,
        "code_verifier": verifier,
    }
    answer = await issuer.post(TOKEN_PATH, fields, form=True)
    answer.require_ok("ChatGPT did not accept the code, which may have expired", WrongAnswer)
    tokens = Tokens().updated(answer)
    if not tokens.complete:
        raise LoginFailed("ChatGPT's reply lacks a token, the account or the expiry.", START_AGAIN)

    def save() -> str | None:
        with locked(issuer.provider):
            return login.save(secret_name(issuer.provider), tokens.to_json())

    place = await asyncio.to_thread(save)
    who = f" as {tokens.shown_email}" if tokens.shown_email else ""
    message = f"Signed in{who}. The sign-in is saved in {place}."
    return LoginState("connected", email=tokens.shown_email or None, message=message)
