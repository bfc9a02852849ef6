"""Gemini's batch mode, with inline requests."""

from tests.fakes.batches.common import body_of, stamp
from tests.fakes.errors import as_json
from tests.fakes.seen import require

TYPE = "type.googleapis.com/google.ai.generativelanguage.v1main.GenerateContentBatch"
STATES = {"completed": "SUCCEEDED", "cancelling": "RUNNING"}
CODES = {400: 3, 404: 5, 429: 8, 500: 13, 503: 14}


def id_of(batch):
    return f"{batch.number:036d}"


def create(service, seen, model):
    require(len(seen.body) <= 20_000_000, "Request payload size exceeds the limit.")
    batch = body_of(seen)["batch"]
    entries = batch["inputConfig"]["requests"]["requests"]
    require(all(entry.keys() <= {"request", "metadata"} for entry in entries), "Unknown name in a request.")
    require(service.has_room(len(entries)), "Resource has been exhausted.", 429)
    lines = {
        at: {k: v for k, v in entry["request"].items() if k != "model"} for at, entry in enumerate(entries)
    }
    labels = {"displayName": batch["displayName"]} if "displayName" in batch else {}
    facts = {"model": f"models/{model}", "labels": labels, "entries": entries}
    return as_json(operation(service.add(seen, f"/v1beta/models/{model}:generateContent", lines, **facts)))


def on_end(service, batch):
    responses = []
    for at, (status, body) in reversed(batch.results.items()):
        error = {"code": CODES.get(status), "message": body.get("error", {}).get("message")}
        metadata = {name: value for name, value in batch.facts["entries"][at].items() if name == "metadata"}
        responses.append(({"response": body} if status == 200 else {"error": error}) | metadata)
    batch.facts["output"] = {"inlinedResponses": {"inlinedResponses": responses}} if responses else {}


def operation(batch):
    name, failed = f"batches/{id_of(batch)}", len(batch.results) - batch.answered
    counts = {
        "requestCount": len(batch.lines),
        "pendingRequestCount": len(batch.lines) - len(batch.results),
        "successfulRequestCount": batch.answered,
        "failedRequestCount": failed,
    }
    is_new = batch.state == "running" and not batch.polls
    metadata = {
        "@type": TYPE,
        "model": batch.facts["model"],
        **batch.facts["labels"],
        **dict.fromkeys(("createTime", "updateTime", *["endTime"] * batch.is_over), stamp(batch.created)),
        "batchStats": {kind: str(count) for kind, count in counts.items() if count},
        "state": f"BATCH_STATE_{'PENDING' if is_new else STATES.get(batch.state, batch.state.upper())}",
        "name": name,
    }
    if not (output := batch.facts.get("output")):
        return {"name": name, "metadata": metadata} | ({"done": True} if batch.is_over else {})
    response = {"@type": f"{TYPE}Output", **output}
    return {"name": name, "metadata": metadata | {"output": output}, "done": True, "response": response}


def cancel(service, seen, id):
    if not (batch := service.find(id)).is_over:
        batch.state = "cancelling"
    return as_json({})


def delete(service, seen, id):
    service.find(id).is_deleted = True
    return as_json({})


def list_batches(service, seen):
    page, has_more = service.page(seen.query.get("pageToken"), seen.query.get("pageSize", 50))
    listing = {"operations": [*map(operation, page)], "nextPageToken": has_more and id_of(page[-1])}
    return as_json({name: value for name, value in listing.items() if value})


ROUTES = {
    ("POST", "/models/([^/]+):batchGenerateContent"): create,
    ("GET", "/batches"): list_batches,
    ("GET", "/batches/([^/:]+)"): lambda service, seen, id: as_json(
        operation(service.looked_at(service.find(id)))
    ),
    ("POST", "/batches/([^/:]+):cancel"): cancel,
    ("DELETE", "/batches/([^/:]+)"): delete,
}
