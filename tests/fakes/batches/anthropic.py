"""Anthropic's Message Batches."""

import re
from collections import Counter

from tests.fakes.batches.common import body_of, json_lines, stamp
from tests.fakes.errors import as_json
from tests.fakes.script import Raw
from tests.fakes.seen import require

KINDS = ("processing", "succeeded", "errored", "canceled", "expired")


def id_of(batch):
    return f"msgbatch_{batch.number:024d}"


def create(service, seen):
    requests = body_of(seen)["requests"]
    lines = {request["custom_id"]: request["params"] for request in requests}
    require(lines and len(lines) == len(requests), "requests: each needs a custom_id of its own")
    require(all(re.fullmatch(r"[\w-]{1,64}", id, re.ASCII) for id in lines), "custom_id: does not match")
    require(not any({"speed", "fallbacks"} & body.keys() for body in lines.values()), "params: not allowed")
    require(service.has_room(len(lines)), "Too many batch requests are in the processing queue.", 429)
    return as_json(batch_object(service, service.add(seen, "/v1/messages", lines)))


def on_end(service, batch):
    for status, body in batch.results.values():
        if status == 200:
            body["usage"]["service_tier"] = "batch"


def result_of(batch, id):
    if id not in batch.results:
        return {"type": "canceled" if batch.state == "cancelled" else "expired"}
    status, body = batch.results[id]
    return {"type": "succeeded", "message": body} if status == 200 else {"type": "errored", "error": body}


def batch_object(service, batch):
    # The counts stay at zero until the end.
    counts = Counter(result_of(batch, id)["type"] if batch.is_over else "processing" for id in batch.lines)
    url = f"{service.server.url}/messages/batches/{id_of(batch)}/results"
    return {
        "id": id_of(batch),
        "type": "message_batch",
        "processing_status": {"running": "in_progress", "cancelling": "canceling"}.get(batch.state, "ended"),
        "request_counts": {kind: counts[kind] for kind in KINDS},
        "ended_at": stamp(batch.created) if batch.is_over else None,
        "created_at": stamp(batch.created),
        "expires_at": stamp(batch.created + 86_400),
        "archived_at": None,
        "cancel_initiated_at": stamp(batch.created) if batch.state.startswith("cancel") else None,
        "results_url": url if batch.is_over else None,
    }


def poll(service, seen, id):
    return as_json(batch_object(service, service.looked_at(service.find(id))))


def results(service, seen, id):
    require((batch := service.find(id)).is_over, "The batch has no results yet.")
    entries = [{"custom_id": id, "result": result_of(batch, id)} for id in batch.lines]
    return Raw(json_lines(entries), content_type="application/x-jsonl")


def cancel(service, seen, id):
    require(not (batch := service.find(id)).is_over, "The batch has ended.")
    batch.state = "cancelling"
    return as_json(batch_object(service, batch))


def delete(service, seen, id):
    require((batch := service.find(id)).is_over, "A batch must have ended to be deleted.")
    batch.is_deleted = True
    return as_json({"id": id, "message_batch_id": id, "type": "message_batch_deleted"})


def list_batches(service, seen):
    page, has_more = service.page(seen.query.get("after_id"), seen.query.get("limit", 20))
    ids = [*map(id_of, page)] or [None]
    data = [batch_object(service, batch) for batch in page]
    return as_json({"data": data, "has_more": has_more, "first_id": ids[0], "last_id": ids[-1]})


ROUTES = {
    ("POST", "/v1/messages/batches"): create,
    ("GET", "/v1/messages/batches"): list_batches,
    ("GET", "/v1/messages/batches/([^/]+)"): poll,
    ("GET", "/v1/messages/batches/([^/]+)/results"): results,
    ("POST", "/v1/messages/batches/([^/]+)/cancel"): cancel,
    ("DELETE", "/v1/messages/batches/([^/]+)"): delete,
}
