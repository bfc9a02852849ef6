"""Each service's error body."""

import json

from tests.fakes.script import Raw

STREAM_ERROR = "The model failed while answering."
ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
BEDROCK_TYPES = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}
GOOGLE_TYPES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
}
OPENCODE_TYPES = {401: "AuthError", 402: "CreditsError", 429: "RateLimitError"}


def openai(status, message, code):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    if status == 429:
        code = kind = code or "rate_limit_exceeded"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def anthropic(status, message, code):
    kind = ANTHROPIC_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    error = {"type": kind, "message": message}
    if code and code.endswith("_error"):
        error["type"] = code
    elif code:
        error["details"] = {"error_code": code}
    return {"type": "error", "error": error, "request_id": "req_fake"}


def codex(status, message, code):
    return openai(status, message, code) if code or status != 400 else {"detail": message}


def openrouter(status, message, code):
    return {"error": {"code": status, "message": message, "metadata": {"error_type": code} if code else {}}}


def opencode(status, message, code):
    return {
        "type": "error",
        "error": {"type": code or OPENCODE_TYPES.get(status, "error"), "message": message},
    }


def xai(status, message, code):
    return {"code": code or "The request could not be served", "error": message}


def google(status, message, code):
    kind = code or GOOGLE_TYPES.get(status, "UNAVAILABLE")
    return {"error": {"code": status, "message": message, "status": kind}}


def gemini(status, message, code):
    return [google(status, message, code)]


def mistral(status, message, code):
    if status == 422:
        message = {"detail": [{"type": code, "loc": ["body"], "msg": message}]}
    return {"object": "error", "message": message, "type": "invalid_request_error", "code": code}


def ollama(status, message, code):
    return {"error": message}


def bedrock(status, message, code):
    return {"message": message}


def as_json(value, status=200, headers=None):
    return Raw(json.dumps(value).encode(), status, "application/json", headers or {})


def render(fail, host, seen):
    shape = host.error_shape
    if shape is openai and (seen.wire == "anthropic_messages" or "anthropic-version" in seen.headers):
        shape = anthropic
    elif seen.wire == "bedrock_converse":
        shape = bedrock
    elif shape is gemini and "x-goog-api-key" in seen.headers:
        shape = google
    elif seen.path.endswith(("/api/chat", "/api/show", "/api/tags")):
        shape = ollama
    headers = {}
    if shape is bedrock:
        named = fail.code and fail.code.endswith("Exception")
        kind = fail.code if named else BEDROCK_TYPES.get(fail.status, "InternalServerException")
        headers["x-amzn-errortype"] = f"{kind}:com.amazon.bedrock"
    return as_json(shape(fail.status, fail.message, fail.code), fail.status, headers | fail.headers)
