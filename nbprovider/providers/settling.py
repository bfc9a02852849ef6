"""A request's options settled for one model: each is sent, or refused with the reason."""

from dataclasses import replace

from nbprovider.errors import InputError
from nbprovider.messages import Attachment
from nbprovider.providers.catalog import PROFILES
from nbprovider.providers.routes import Route, route_for_search
from nbprovider.request import CachePolicy, Request
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.target import efforts_on, tools_while_reasoning_on


def settle(request: Request, route: Route) -> Request:
    """The request with the provider's saved settings filled in, where this model can take them."""
    provider, quirks = route.provider, route.quirks
    saved_fast = provider.fast_mode and quirks.fast_field is not None and not request.tier
    settled = replace(
        request,
        max_tokens=request.max_tokens or (provider.max_tokens if quirks.takes_max_tokens else None),
        effort=request.effort or (provider.effort if provider.effort in efforts_of(route) else None),
        fast=saved_fast if request.fast is None else request.fast,
        cache=request.cache or _default_policy(request, provider.cache),
    )
    if reason := _refusal(settled, route):
        raise InputError(f"{route.id} {reason[0]}.", reason[1])
    return settled


def efforts_of(route: Route) -> tuple[str, ...]:
    """The levels to offer. Where the catalog does not know them, any level but `adaptive` is sent."""
    known = efforts_on(route.wire, route.quirks)
    return ("none", "minimal", "low", "medium", "high", "xhigh", "max") if known is None else known


def _default_policy(request: Request, saved: CachePolicy | None) -> CachePolicy:
    """A call that nothing follows should not pay to cache its own question."""
    if saved == "off" or request.chat is not None or len(request.messages) > 1:
        return saved or "auto"
    return "system"


def _refusal(request: Request, route: Route) -> tuple[str, str] | None:
    quirks, effort = route.quirks, request.effort
    reasoning = quirks.reasons_by_default if effort is None else effort != "none"
    if effort and effort not in (levels := efforts_of(route)):
        remedy = f"It takes: {', '.join(levels)}." if levels else "Leave out --effort."
        return f"has no effort `{effort}`", remedy
    if request.fast and not quirks.fast_field:
        return "has no fast mode", "Leave out --fast. OpenAI, ChatGPT and some Claude models have it."
    if request.tier and request.fast:
        return f"cannot be both fast and on the {request.tier} tier", "Leave out one of the two."
    if request.tier == "flex" and not quirks.flex_tier:
        return "has no flex tier", "Leave out --tier. OpenAI and Gemini have it."
    if request.max_tokens and not quirks.takes_max_tokens:
        return "takes no output limit", "Leave out --max-tokens."
    if request.temperature is not None:
        if quirks.temperature == "never":
            return "takes no temperature", "Leave out --temperature."
        if quirks.temperature == "without_reasoning" and reasoning:
            return "takes no temperature while it reasons", "Add --effort none, or leave out --temperature."
    if request.tools and reasoning and not tools_while_reasoning_on(route.wire, quirks):
        return "cannot call tools over Chat Completions while it reasons", 'Use transport = "responses".'
    if request.web and (reason := _search_refusal(route_for_search(route))):
        return reason
    for message in request.messages:
        for attachment in message.attachments if message.role == "user" else ():
            if kind := _unreadable_kind(attachment, quirks):
                remedy = "Use a model that can. If an earlier turn holds it, add --once or run `%llm reset`."
                return f"cannot take {kind}, and `{attachment.name}` is one", remedy
    return None


def _search_refusal(route: Route) -> tuple[str, str] | None:
    if not route.quirks.search_tool:
        able = ", ".join(profile.id for profile in PROFILES.values() if profile.search_wires)
        return "has no web search", f"Leave out --tool web, or use a model of: {able}."
    if (wires := route.provider.profile.search_wires) and route.wire not in wires:
        return (
            f"has no web search over {route.wire}",
            f"Run `%llm set {route.provider.name} transport={wires[0]}`.",
        )
    return None


def _unreadable_kind(attachment: Attachment, quirks: Quirks) -> str:
    if attachment.is_image:
        return "" if quirks.images else "images"
    return "audio or video files" if attachment.is_recording and not quirks.recordings else ""
