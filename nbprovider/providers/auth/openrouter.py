"""Signing in to OpenRouter by PKCE. The result is an ordinary API key."""

import asyncio
import functools

from nbprovider.errors import LoginFailed
from nbprovider.providers.auth import callback, oauth
from nbprovider.providers.auth.login import START_AGAIN, Login, LoginState, WrongAnswer

_PASTE_INSTRUCTIONS = "Open the link and approve the sign-in, then paste the code that the page shows here."


async def sign_in(issuer: oauth.Issuer, device: bool, login: Login) -> LoginState:
    """With `device` nothing listens on this machine, and the user pastes a code."""
    if device:
        return await _get_key(issuer, login, {"key_label": oauth.APP_NAME}, _PASTE_INSTRUCTIONS)
    # OpenRouter has no `state`, so a path that cannot be guessed does its job.
    path = f"/callback/{oauth.random_text(16)}"
    async with callback.listen(0, path, login.answers.put_nowait) as redirect_uri:
        return await _get_key(issuer, login, {"callback_url": redirect_uri}, oauth.BROWSER_INSTRUCTIONS)


async def _get_key(issuer: oauth.Issuer, login: Login, query: dict[str, str], message: str) -> LoginState:
    verifier = oauth.new_verifier()
    url = oauth.with_query(issuer.url("/auth"), query | oauth.challenge(verifier))
    redeem = functools.partial(_redeem, issuer, login, verifier)
    return await login.redeem_answer(url, message, oauth.BROWSER_SECONDS, redeem)


async def _redeem(issuer: oauth.Issuer, login: Login, verifier: str, text: str) -> LoginState:
    code = oauth.read_code(text, state=None)
    answer = await issuer.post(
        "/api/v1/auth/keys", {"code": code, "code_verifier": verifier, "code_challenge_method": "S256"}
    )
    answer.require_ok("OpenRouter did not accept the code, which may have expired", WrongAnswer)
    key = answer.secret("key")
    if not key:
        raise LoginFailed("OpenRouter's reply holds no key.", START_AGAIN)
    place = await asyncio.to_thread(login.save, f"{issuer.provider}.api_key", key)
    return LoginState("connected", message=f"Signed in. The key is saved in {place}.")
