"""A provider's failure, classified once, while its status and body are at hand."""

import html
import json
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from nbprovider import errors
from nbprovider.redaction import MASK, mask
from nbprovider.wire.target import Host

_MAX_SCANNED = 65_536
_DEEPEST_UPSTREAM = 3

_BAD_KEY = re.compile(
    "incorrect api key|pass a valid api key|api key not valid|invalid_api_key|api_key_invalid"
)
_USAGE_LIMIT = re.compile("gousagelimiterror|go_usage_limit|usage_limit_reached|usage_not_included")
# A cap that the account's owner set, which hosts and gateways report under any status.
_CAP_REACHED = re.compile(
    r"(reached|exceeded) your (\w+ ){0,3}(usage|spend\w*) (limit|cap)|key limit exceeded"
    "|budget_exceeded|exceededbudget|budget has been exceeded"
)
# It comes with the same message and short wait as a quota by the minute.
_DAILY_QUOTA = re.compile(r'"quotaId":\s*"\w*PerDay')
_TOO_DEAR = re.compile("can only afford|weight_exceeds_budget")
# More than a whole minute's allowance, so that no wait helps.
_OVER_RATE = re.compile(r"request too large|limit:? (\d{1,12}), requested:? ~?(\d{1,12})")
_GENERATION_FAILED = re.compile(
    "tool_use_failed|json_validate_failed|output_parse_failed|failed_generation|schema_enforcement_failed"
    "|malformed_(model_output|tool_use|function_call)|error parsing tool call|failed to parse tool call"
    "|invalid sequence as part of tooluse"
)
_NO_CREDIT = re.compile(
    "insufficient_quota|billing_hard_limit_reached|billing_not_active|billing_error|credit_balance_exhausted"
    "|organization_usage_limit_exceeded|spend_limit_(exceeded|reached)|credit balance is too low"
    "|used all available credits|payment_required|creditserror"
    "|insufficient[ _](account )?(balance|credit|funds)|exceeded_current_quota"
)
_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size|too_many_prompt_tokens|prompt is too long|input is too long"
    "|exceeds the (context window|context length|available context size)|maximum context length"
    "|maximum prompt length is|input token count|input tokens exceeded|reduce the length of the messages"
    "|greater than the context length|context size has been exceeded"
    "|exceeded max context length|too_many_tokens|contextwindowexceeded|longer than the maximum model length"
    "|context (length )?overflow|context length (is|of) only|exceeds? context limit"
)
_STATED_WINDOW = re.compile(
    r"(?:tokens > |allowed \(|maximum (?:context|prompt|model) length (?:is|of) |available context size \("
    r"|context length (?:of only |is only |\()|limit for this model is )(\d{3,9})(?![\d,]\d)"
)
# A chat's earlier turns are summarised, so they are never what is too long.
SEND_LESS = (
    "Send less: shorten the prompt, or the values, attachments and tool results that go with it. "
    "Or use a model with a larger window."
)
NO_USER_QUERY = "no user query found"
# Some local servers answer 500 to a request that can never work.
_NEVER_WORKS = re.compile(
    f"{NO_USER_QUERY}|input is not supported|must be one of|roles must alternate|roles are supported"
    "|role not supported|jinja|add-on is not loaded|schema conversion failed|failed to parse grammar"
)
# The status that an error inside a 200 would have had, from its code or type.
_IMPLIED_STATUS = (
    (re.compile("authentication|unauthori[sz]ed"), 401),
    (re.compile("permission|accessdenied"), 403),
    (re.compile("rate_?limit|throttl|slow_down"), 429),
    (re.compile("invalid|validation|not_?found|policy|max_tokens_exceeded|bad_?request"), 400),
)
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|mil|s|m|h)", re.IGNORECASE)
_STATED_WAIT = re.compile(
    rf"(?:(?:try again|retry) (?:in|after) |please wait |retry_?delay\W{{1,8}})"
    rf"((?:{_DURATION.pattern}){{1,3}})",
    re.IGNORECASE,
)
_WAIT_FIELD = re.compile(r'"retry_?after(?:_?seconds)?":\s*"?(\d{1,6}(?:\.\d+)?)"?\s*[,}]', re.IGNORECASE)
# Services echo part of a rejected key, which no list of known keys would match.
_ECHOED_KEY = re.compile(r"\b(?:sk|xai|gsk|pplx)[-_][\w*.-]{6,}|(?<![\w*-])[\w-]{0,40}\*{3,}[\w-]{2,}")


def classify(
    provider: Host, status: int | None, headers: Mapping[str, str], body: str
) -> errors.ProviderError:
    """`status` is None for a failure inside a successful response."""
    message, codes = _read(mask(body[:_MAX_SCANNED]))
    aws_name = headers.get("x-amzn-errortype", "").partition(":")[0].lower()
    evidence = f"{codes} {aws_name} {message}".lower()
    effective = status or _implied_status(f"{codes} {aws_name}".lower())
    retry_after = _retry_after(headers, f"{message} {body[:_MAX_SCANNED]}")
    kind = _kind(effective, evidence, told_to_wait=retry_after not in (None, math.inf))
    if kind is errors.RateLimited and _DAILY_QUOTA.search(body[:_MAX_SCANNED]):
        kind = errors.UsageLimitReached
    if headers.get("x-should-retry") == "true" and kind is errors.RequestRejected:
        kind = errors.Unavailable
    if 300 <= effective < 400:
        # A query or a user name may hold a secret.
        message = "redirected to " + re.sub(
            r"\?.*|(?<=//)[^/?]*@", "", headers.get("location", "another address")
        )
    error = kind(
        provider.name,
        status,
        _ECHOED_KEY.sub(MASK, message) or "no reason was given",
        _remedy(kind, provider, effective, evidence, body),
        retry_after=retry_after,
    )
    if isinstance(error, errors.ContextOverflow) and (stated := _STATED_WINDOW.search(evidence)):
        error.window = int(stated[1])
    return error


def readable(text: str) -> str:
    """Short plain text from what may be an HTML page."""
    text = mask(text[:_MAX_SCANNED])
    if re.match(r"\s*<[!?a-zA-Z]", text):
        text = re.sub(r"(?is)<(script|style)\b.*?(</\1>|$)|<[^>]*(>|$)", " ", text)
        text = html.unescape(text)
    text = " ".join(text.split())
    return text if len(text) <= 300 else text[:300] + "…"


def _kind(status: int, evidence: str, *, told_to_wait: bool) -> type[errors.ProviderError]:
    if _CAP_REACHED.search(evidence):
        return errors.UsageLimitReached
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(evidence)):
        return errors.AuthenticationFailed
    if _USAGE_LIMIT.search(evidence) or (status == 429 and "policy" in evidence and "budget" in evidence):
        return errors.UsageLimitReached
    if status == 402 and not _TOO_DEAR.search(evidence) and (told_to_wait or "in_flight" in evidence):
        return errors.RateLimited
    if status == 402 or _NO_CREDIT.search(evidence):
        return errors.QuotaExhausted
    if status == 429:
        return errors.ContextOverflow if _is_over_rate(evidence) else errors.RateLimited
    if status == 413 or _OVERFLOW.search(evidence):
        return errors.ContextOverflow
    if _GENERATION_FAILED.search(evidence):
        return errors.GenerationFailed
    passing = status in (408, 409) or "modeltimeoutexception" in evidence
    if passing or (status >= 500 and not _NEVER_WORKS.search(evidence)):
        return errors.Unavailable
    return errors.RequestRejected


def _is_over_rate(evidence: str) -> bool:
    found = _OVER_RATE.search(evidence)
    return found is not None and (found[1] is None or int(found[2]) > int(found[1]))


def _remedy(kind: type, provider: Host, status: int, evidence: str, body: str) -> str:
    name = provider.name
    if kind is errors.UsageLimitReached:
        reset = re.search(r'"resets_at":\s*(\d{9,10})\b', body)
        until = time.strftime(" until %Y-%m-%d %H:%M", time.localtime(int(reset[1]))) if reset else ""
        return f"The plan's allowance is spent{until}. Wait, raise its limit, or use another provider."
    if _TOO_DEAR.search(evidence):
        return "The credit left does not cover the longest answer. Lower --max-tokens, or add credit."
    if _is_over_rate(evidence):
        return "This alone is over the account's rate limit. Send less, or lower --max-tokens."
    if kind is errors.GenerationFailed:
        return "Run it again, make the tools or the type simpler, or use a stronger model."
    if "anthropic-workspace-id" in evidence:
        return (
            f'Add `headers = {{ anthropic-workspace-id = "wrkspc_..." }}` to the block of `{name}` in '
            "config.toml, or use a key that was made for one workspace."
        )
    if kind is errors.QuotaExhausted or _NO_CREDIT.search(evidence):
        return "The account is out of credits. Add some, or use another provider."
    if kind is errors.AuthenticationFailed and provider.if_credentials_refused:
        return provider.if_credentials_refused
    if kind is errors.AuthenticationFailed:
        cause = "access was refused for the reason above, or the" if status == 403 else "the"
        return f"{cause.capitalize()} credentials are wrong: `%llm login {name}` replaces them."
    if kind is errors.ContextOverflow:
        return SEND_LESS
    if kind is errors.RateLimited:
        return "Wait a little, or give `%llm fallback` another model."
    if kind is errors.Unavailable:
        return "Run it again later, or give `%llm fallback` another model."
    if 300 <= status < 400:
        return "Redirects are not followed. If you trust that address, make it the `base_url`."
    if status == 404 or re.search(
        "model_not_found|model identifier|invalid model|on-demand throughput", evidence
    ):
        return (
            provider.if_model_missing
            or f"Check the model's id (`%llm models {name}` lists them, `%llm use` picks one) and `base_url`."
        )
    return "Change what the message names, or use another model."


def _read(body: str, depth: int = 0) -> tuple[str, str]:
    """Every reason that the body states, and its codes. A router's earlier attempts decide nothing."""
    try:
        root = json.loads(body)
    except (ValueError, RecursionError):
        return readable(body), ""
    root = root[0] if isinstance(root, list) and root else root
    if not isinstance(root, dict):
        return readable(body), ""
    error: Any = root.get("error")
    inner = error if isinstance(error, dict) else {}
    candidates = (inner.get("message"), error, *map(root.get, ("detail", "message", "Message", "msg")))
    stated = [text for text in candidates if isinstance(text, str) and text]
    # Web frameworks put the status's name in `error`, and the reason in `message`.
    message = ": ".join(dict.fromkeys(stated)) if isinstance(error, str) else next(iter(stated), "")
    message = message or _broken_rules(root) or readable(body)
    metadata = inner.get("metadata")
    levels = (root, inner, inner.get("details"), metadata, inner.get("innererror"))
    keys = ("code", "type", "status", "status_code", "error_code", "error_type", "param", "reason")
    codes = [level.get(key) for level in levels if isinstance(level, dict) for key in keys]
    text = " ".join(str(code) for code in codes if isinstance(code, str | int))
    if "failed_generation" in inner:
        text += " failed_generation"
    # Some hosts put the reason where the name of a field belongs.
    if isinstance(param := inner.get("param"), str) and param.count(" ") > 1 and param not in message:
        message += f": {param}"
    if isinstance(metadata, dict) and (raw := metadata.get("raw")) and depth < _DEEPEST_UPSTREAM:
        reason, upstream_codes = _read(raw if isinstance(raw, str) else json.dumps(raw), depth + 1)
        message += f": {metadata.get('provider_name') or 'upstream'}: {reason}"
        text += f" {upstream_codes}"
    return message.encode(errors="replace").decode(), text


def _broken_rules(root: dict[str, Any]) -> str:
    """The complaints of a server that validates with pydantic, without the input that they quote."""
    holder = root["message"] if isinstance(root.get("message"), dict) else root
    try:
        rules = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in holder["detail"]]
    except (LookupError, TypeError):
        return ""
    return "; ".join(dict.fromkeys(rules))


def _implied_status(codes: str) -> int:
    if number := re.search(r"(?<!\S)[45]\d\d(?!\S)", codes):
        return int(number[0])
    return next((status for pattern, status in _IMPLIED_STATUS if pattern.search(codes)), 500)


def _retry_after(headers: Mapping[str, str], words: str) -> float | None:
    """Seconds to wait: infinite if the service says not to retry, None if it says nothing."""
    if headers.get("x-should-retry") == "false":
        return math.inf
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"-?\d{1,12}(\.\d+)?", value := headers.get(name, "").strip()):
            return max(0.0, float(value) * unit)
    if date := headers.get("retry-after"):
        from email.utils import mktime_tz, parsedate_tz

        if (parsed := parsedate_tz(date)) and 1970 <= parsed[0] <= 9999:
            return max(0.0, mktime_tz(parsed) - time.time())
    if hint := _STATED_WAIT.search(words):
        return seconds_in(hint[1])
    return float(field[1]) if (field := _WAIT_FIELD.search(words)) else None


def seconds_in(duration: str) -> float:
    """Of a text such as `1m30s`, or 0."""
    return sum(float(n) * _SECONDS[unit.lower()] for n, unit in _DURATION.findall(duration))
