"""OpenAI's files and batches."""

import email
import email.policy
import json
import os

from tests.fakes.batches.common import body_of, json_lines
from tests.fakes.errors import as_json
from tests.fakes.script import Raw
from tests.fakes.seen import require

ENDPOINTS = ("/v1/responses", "/v1/chat/completions")
TIMES = ("in_progress", "finalizing", "completed", "failed", "expired", "cancelling", "cancelled")
QUEUE_FULL = (
    "Enqueued token limit reached. Please try again once some in_progress batches have been completed."
)


def id_of(batch):
    return f"batch_{batch.number:032x}"


def add_file(service, name, purpose, data):
    service.files[id := f"file-{os.urandom(8).hex()}"] = name, purpose, data
    return id


def file_object(service, id, status="processed"):
    require(id in service.files, f"No such File object: {id}", 404)
    name, purpose, data = service.files[id]
    return {
        "object": "file",
        "id": id,
        "purpose": purpose,
        "filename": name,
        "bytes": len(data),
        "created_at": 1,
        "expires_at": 2,
        "status": status,
        "status_details": None,
    }


def upload(service, seen):
    head = f"Content-Type: {seen.headers['content-type']}\r\n\r\n".encode()
    form = email.message_from_bytes(head + seen.body, policy=email.policy.HTTP)
    parts = {part.get_param("name", header="content-disposition"): part for part in form.iter_parts()}
    require(not form.defects and {"file", "purpose"} <= parts.keys(), "`file` and `purpose` are required.")
    name = parts["file"].get_filename()
    require(parts["purpose"].get_payload() == "batch", "Invalid purpose.")
    require(name.endswith(".jsonl"), "Invalid file format for Batch API. Must be .jsonl")
    id = add_file(service, name, "batch", parts["file"].get_payload(decode=True))
    return as_json(
        file_object(service, id, "pending" if service.server.host.name == "azure" else "processed")
    )


def content(service, seen, id):
    file_object(service, id)
    return Raw(service.files[id][2], content_type="application/octet-stream")


def delete_file(service, seen, id):
    file_object(service, id)
    del service.files[id]
    return as_json({"object": "file", "id": id, "deleted": True})


def list_files(service, seen):
    wanted = [id for id, file in service.files.items() if seen.query.get("purpose") in (None, file[1])]
    return as_json({"object": "list", "data": [file_object(service, id) for id in wanted], "has_more": False})


def create(service, seen):
    body = body_of(seen)
    known = [path.removeprefix("/v1") if service.server.host.name == "azure" else path for path in ENDPOINTS]
    require(body["endpoint"] in known, f"Invalid endpoint: {body['endpoint']}")
    require(body["completion_window"] == "24h", "Invalid completion_window.")
    require(body["input_file_id"] in service.files, "The input file does not exist.")
    entries = [json.loads(line) for line in service.files[body["input_file_id"]][2].splitlines()]
    lines = {entry["custom_id"]: entry["body"] for entry in entries}
    faults = {
        ("duplicate_custom_id", "The custom_id is a duplicate."): len(lines) < len(entries),
        ("mismatched_url", "The URL does not match the batch endpoint."): any(
            (entry["method"], entry["url"]) != ("POST", body["endpoint"]) for entry in entries
        ),
        ("token_limit_exceeded", QUEUE_FULL): not service.has_room(len(lines)),
    }
    batch = service.add(seen, body["endpoint"], lines, **body)
    # A bad file shows only later.
    created = batch_object(batch)
    if fault := next((fault for fault, is_so in faults.items() if is_so), None):
        fail(batch, *fault)
    return as_json(created)


def fail(batch, code, message):
    error = {"code": code, "message": message, "param": None, "line": None}
    batch.state, batch.facts["errors"] = "failed", {"object": "list", "data": [error]}


def on_end(service, batch):
    files = {"output_file_id": [], "error_file_id": []}
    for id in batch.lines:
        status, body = batch.results.get(id, (None, None))
        response = None if status is None else {"status_code": status, "request_id": "req", "body": body}
        error = None if response else {"code": f"batch_{batch.state}", "message": "It was not executed."}
        entry = {"id": "batch_req_1", "custom_id": id, "response": response, "error": error}
        files["output_file_id" if status == 200 else "error_file_id"].append(entry)
    for name, entries in files.items():
        if entries:
            batch.facts[name] = add_file(service, f"{name}.jsonl", "batch_output", json_lines(entries))


def batch_object(batch):
    is_new = batch.state == "running" and not batch.polls
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": id_of(batch),
        "object": "batch",
        **dict.fromkeys(("model", "errors", "output_file_id", "error_file_id", "metadata")),
        **dict.fromkeys(f"{name}_at" for name in TIMES),
        "status": "validating" if is_new else batch.state.replace("running", "in_progress"),
        "created_at": int(batch.created),
        "expires_at": int(batch.created) + 86_400,
        "request_counts": {
            "total": 0 if is_new or batch.state == "failed" else len(batch.lines),
            "completed": batch.answered,
            "failed": len(batch.results) - batch.answered,
        },
        "usage": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0, **details},
        **batch.facts,
    }


def cancel(service, seen, id):
    require(not (batch := service.find(id)).is_over, "Cannot cancel a batch that is over.", 409)
    batch.state = "cancelling"
    return as_json(batch_object(batch))


def list_batches(service, seen):
    page, has_more = service.page(seen.query.get("after"), seen.query.get("limit", 20))
    return as_json({"object": "list", "data": [*map(batch_object, page)], "has_more": has_more})


ROUTES = {
    ("POST", "/files"): upload,
    ("GET", "/files"): list_files,
    ("GET", "/files/([^/]+)"): lambda service, seen, id: as_json(file_object(service, id)),
    ("GET", "/files/([^/]+)/content"): content,
    ("DELETE", "/files/([^/]+)"): delete_file,
    ("POST", "/batches"): create,
    ("GET", "/batches"): list_batches,
    ("GET", "/batches/([^/]+)"): lambda service, seen, id: as_json(
        batch_object(service.looked_at(service.find(id)))
    ),
    ("POST", "/batches/([^/]+)/cancel"): cancel,
}
