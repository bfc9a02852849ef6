"""Model discovery. An entry of `server.models` is an id, or a dict with an `id` and fields to override."""

import re

from tests.fakes import models
from tests.fakes.seen import Refusal, require
from tests.fakes.wires.ollama_chat import context_length

GEOGRAPHY = re.compile(r"(global|us|eu|apac|jp|au|ca|in|us-gov)\.")
THINKING_TYPES = ("adaptive", "enabled", "disabled", "between_tools")


def listing(server, seen):
    host, path = server.host.name, seen.path
    entries = [{"id": model} if isinstance(model, str) else model for model in server.models]
    match seen.method, path.rpartition("/")[2]:
        case "GET", "foundation-models" if host == "bedrock":
            return _foundation_models(entries, seen.query)
        case "GET", "inference-profiles" if host == "bedrock":
            return _inference_profiles(entries, seen.query, server.page_size)
        case "GET", "tags" if host == "ollama" and _at_ollama_root(path):
            return {
                "models": [{"name": e["id"], "model": e["id"], "size": 1} | _overrides(e) for e in entries]
            }
        case "POST", "show" if host == "ollama" and _at_ollama_root(path):
            require(seen.json.get("model"), "model is required")
            info = {"general.architecture": "llama", "llama.context_length": context_length(server)}
            return {"details": {"family": "llama"}, "model_info": info, "capabilities": server.capabilities}
        case "GET", "models" if host == "chatgpt":
            require(seen.query.get("client_version"), "client_version is required")
            return {"models": [_codex_model(entry, rank) for rank, entry in enumerate(entries)]}
        case "GET", "models" if "anthropic-version" in seen.headers:
            return _anthropic_page(entries, seen.query, server.page_size)
        case "GET", "models" if host == "gemini" and "/openai/" not in path:
            return _gemini_page(entries, seen.query, server.page_size)
        case "GET", "models" if _lists_here(host, path):
            prefix = "models/" if host == "gemini" else ""
            data = [
                {"object": "model", "created": 0, "owned_by": host} | e | {"id": prefix + e["id"]}
                for e in entries
            ]
            return data if host == "together" else {"object": "list", "data": data}
    raise Refusal(f"No route for {seen.method} {path} on {host}.", 404)


def _at_ollama_root(path):
    return path.rpartition("/")[0].endswith("/api") and "/v1/" not in path


def _lists_here(host, path):
    if host == "opencode":
        return not path.endswith("/openai/v1/models")
    return path.endswith("/v1/models") if host == "perplexity" else host != "bedrock"


def _overrides(entry):
    return {key: value for key, value in entry.items() if key != "id"}


def _codex_model(entry, rank):
    gpt = models.gpt(entry["id"])
    return {
        "slug": entry["id"],
        "display_name": entry["id"],
        "visibility": "list",
        "priority": rank,
        "default_reasoning_level": "medium",
        "supported_reasoning_levels": [{"effort": effort} for effort in (gpt.efforts if gpt else ())],
        "minimal_client_version": "0.0.1",
    } | _overrides(entry)


def _gemini_page(entries, query, page_size):
    start = int(query.get("pageToken", "0").strip("+/="))
    end = start + min(int(query.get("pageSize", 50)), page_size)
    usual = {"inputTokenLimit": 1_048_576, "supportedGenerationMethods": ["generateContent", "countTokens"]}
    page = [{"name": f"models/{entry['id']}"} | usual | _overrides(entry) for entry in entries[start:end]]
    return {"models": page} | ({"nextPageToken": f"+/{end}=="} if end < len(entries) else {})


def _anthropic_page(entries, query, page_size):
    limit, ids = int(query.get("limit", 20)), [entry["id"] for entry in entries]
    require(1 <= limit <= 1000, "limit: must be from 1 to 1000")
    require("after_id" not in query or query["after_id"] in ids, "after_id: no such model")
    start = ids.index(query["after_id"]) + 1 if "after_id" in query else 0
    page = entries[start : start + min(limit, page_size)]
    return {
        "data": [_anthropic_model(entry) for entry in page],
        "has_more": start + len(page) < len(entries),
        "first_id": page[0]["id"] if page else None,
        "last_id": page[-1]["id"] if page else None,
    }


def _anthropic_model(entry):
    claude = models.claude(entry["id"])
    return {
        "type": "model",
        "display_name": entry["id"],
        "created_at": "2026-01-01T00:00:00Z",
        "lifecycle": "active",
        "retires_at": None,
        "max_tokens": claude and claude.max_output,
        "max_input_tokens": claude and claude.window,
        "capabilities": claude and _capabilities(claude),
    } | entry


def _capabilities(claude):
    def support(names, supported):
        return {name: {"supported": name in supported} for name in names}

    present = ("batch", "citations", "image_input", "pdf_input", "structured_outputs")
    return support((*present, "async_tools", "code_execution", "context_management"), present) | {
        "server_tools": {"supported": False} | support(("code_execution", "web_search"), ()),
        "effort": {"supported": bool(claude.efforts)} | support(models.EFFORTS, claude.efforts),
        "thinking": {"supported": True, "types": support(THINKING_TYPES, claude.thinking_types)},
    }


def _model_arn(model_id, region):
    return f"arn:aws:bedrock:{region}::foundation-model/{model_id}"


def _bare(model_id):
    prefix = GEOGRAPHY.match(model_id)
    return model_id[prefix.end() :] if prefix else model_id


def _foundation_models(entries, query):
    """An id with a geography stands for a profile, and for a model that is reached only through one."""
    summaries = {}
    for entry in entries:
        model_id = _bare(entry["id"])
        summary = summaries.setdefault(
            model_id,
            {
                "modelId": model_id,
                "modelArn": _model_arn(model_id, "us-east-1"),
                "modelName": model_id,
                "outputModalities": ["TEXT"],
                "responseStreamingSupported": True,
                "inferenceTypesSupported": [],
                "modelLifecycle": {"status": "ACTIVE"},
            },
        )
        summary["inferenceTypesSupported"].append(
            "ON_DEMAND" if model_id == entry["id"] else "INFERENCE_PROFILE"
        )
        summary.update(_overrides(entry))
    filters = {"byOutputModality": "outputModalities", "byInferenceType": "inferenceTypesSupported"}
    wanted = {field: query[name] for name, field in filters.items() if name in query}
    return {"modelSummaries": [s for s in summaries.values() if all(v in s[f] for f, v in wanted.items())]}


def _inference_profiles(entries, query, page_size):
    limit = int(query.get("maxResults", 100))
    require(1 <= limit <= 1000, "maxResults must be from 1 to 1000")
    profiles = [
        {
            "inferenceProfileId": entry["id"],
            "inferenceProfileName": entry["id"],
            "inferenceProfileArn": f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{entry['id']}",
            "status": "ACTIVE",
            "type": "SYSTEM_DEFINED",
            "models": [{"modelArn": _model_arn(_bare(entry["id"]), "us-west-2")}],
        }
        for entry in entries
        if GEOGRAPHY.match(entry["id"]) and query.get("type") != "APPLICATION"
    ]
    # The token needs escaping, as real ones do.
    start = int(query.get("nextToken", "0").strip("+/="))
    end = start + min(limit, page_size)
    following = {"nextToken": f"+/{end}=="} if end < len(profiles) else {}
    return {"inferenceProfileSummaries": profiles[start:end]} | following
