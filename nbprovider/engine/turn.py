"""One model turn, live: the one retry layer, and the fallback chain."""

import asyncio
from collections import Counter
from dataclasses import replace

from nbprovider.engine import leniency
from nbprovider.engine.attempt import Attempt
from nbprovider.engine.outgoing import http_request
from nbprovider.engine.policy import next_step, wait_before
from nbprovider.engine.routing import Routing
from nbprovider.errors import ConfigError, EmptyResponse, InputError, ProviderError
from nbprovider.events import Emit, Notice, Waiting
from nbprovider.messages import Reasoning
from nbprovider.providers.access import check_access, check_default, open_route
from nbprovider.providers.config import MAX_CHAIN, Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import Route, follows_active, keep_active, kept_active, resolve
from nbprovider.providers.settling import settle
from nbprovider.reply import Reply
from nbprovider.request import Request
from nbprovider.wire.failures import NO_USER_QUERY
from nbprovider.wire.history import without_tool_turns

_UNBOUND_THINKING = ("bound to a different conversation", "invalid `signature`", "invalid_encrypted_content")


class _GaveUp(Exception):
    """This model failed, and the next may be tried."""

    def __init__(self, error: ProviderError) -> None:
        self.error = error


async def take_turn(request: Request, routing: Routing, emit: Emit) -> Reply:
    config = load_config()
    route = resolve(config, routing.settled_on or routing.model)
    if kept_active(config) is None and follows_active(config, routing.settled_on or routing.model):
        await check_access(config, route)
        keep_active(config, route._replace(model=route.provider.default_model).id)
    elif request.purpose != "smoke" and route.provider.name != config.default_provider:
        check_default(config)

    try:
        return await _ask(config, route, request, routing, emit)
    except _GaveUp as failure:
        error = failure.error
    walks = routing.model is None if routing.fallback is None else routing.fallback
    if not walks or routing.settled_on or not config.chain:
        raise error
    return await _walk(config, route, error, request, routing, emit)


async def _walk(
    config: Config, first: Route, error: ProviderError, request: Request, routing: Routing, emit: Emit
) -> Reply:
    note = f"fallback, because {first.id} failed: {_briefly(error)}"
    if len(config.chain) > MAX_CHAIN:
        emit(Notice(f"Only the first {MAX_CHAIN} models of the fallback chain are used."))
    tried = {first.id}
    for entry in config.chain[:MAX_CHAIN]:
        try:
            route = chain_route(config, entry)
            if route.id in tried:
                continue
            await check_access(config, route)
        except ConfigError as problem:
            cause = f"{error.cause}\nThe fallback `{entry}` cannot be used: {problem.cause}"
            raise ConfigError(cause, problem.remedy) from None
        tried.add(route.id)
        emit(Notice(f"{error.cause} — falling back to {route.id}."))
        try:
            reply = await _ask(config, route, request, routing, emit)
        except _GaveUp as failure:
            error = failure.error
        except InputError as refusal:
            emit(Notice(f"Skipped: {refusal.cause}"))
        else:
            reply.notes = (note, *reply.notes)
            return reply
    raise error


def chain_route(config: Config, entry: str) -> Route:
    """A bare model would mean another one each time the Active provider changed."""
    if "/" not in entry and entry not in config.aliases and config.provider(entry) is None:
        raise ConfigError(f"`{entry}` names no provider.", "Write a fallback as `provider/model`.")
    return resolve(config, entry)


async def _ask(config: Config, route: Route, request: Request, routing: Routing, emit: Emit) -> Reply:
    request = settle(request, route)
    images = any(turn.attachments for turn in request.messages)
    route, credential = await open_route(config, route, emit, images=images)
    settle(request, route)
    allowed = config.max_retries and config.max_retries + (
        routing.pacer.extra_retries if routing.pacer else 0
    )
    retries: Counter[bool] = Counter()
    while True:
        route = leniency.as_learned(route)
        attempt = Attempt(route, credential, emit)
        try:
            reply = await attempt.run(request, routing)
        except ProviderError as failure:
            # It may be kept and raised elsewhere, and the attempt's frames hold the response unmasked.
            error = failure.with_traceback(None)
        else:
            if route.provider.fast_mode and not route.quirks.fast_field:
                reply.notes += ("this model has no fast mode",)
            return reply

        shown = attempt.shown and routing.pacer is None
        if not shown and (mended := _mended(request, route, error, emit)):
            request = mended
            continue
        # Empty responses have a budget of their own.
        empty = isinstance(error, EmptyResponse)
        retries[empty] += 1
        step = next_step(error, route.quirks, retries_left=retries[empty] <= allowed, shown=shown)
        if step != "retry":
            raise _GaveUp(error) if step == "fall_back" else error
        seconds = wait_before(retries[empty], error)
        asked = f"; it asks for {error.retry_after:,.0f} s" if (error.retry_after or 0) > seconds else ""
        emit(Waiting(route.id, _briefly(error) + asked, seconds))
        await (routing.pacer.pause(error, seconds) if routing.pacer else asyncio.sleep(seconds))


def _briefly(error: ProviderError) -> str:
    message = " ".join(error.message.split())
    return f"{error.status or ''} {message[:80]}{'…' * (len(message) > 80)}".strip()


def _mended(request: Request, route: Route, error: ProviderError, emit: Emit) -> Request | None:
    """The request to send at once instead, if the refusal is one that we can cure."""
    if leniency.learn(route, error):
        changed = http_request(request, leniency.as_learned(route)).body != http_request(request, route).body
        return request if changed else None
    message = error.message.lower()
    if any(phrase in message for phrase in _UNBOUND_THINKING):
        signed = any(
            isinstance(part, Reasoning) for turn in request.messages if turn.origin for part in turn.parts
        )
        foreign = tuple(replace(turn, origin=None) for turn in request.messages)
        return replace(request, messages=foreign) if signed else None
    if NO_USER_QUERY in message and request.tools:
        emit(Notice(f"{route.id} cannot read tool results, so it gets them as text, without the tools."))
        return replace(request, tools=(), messages=without_tool_turns(request.messages))
    return None
