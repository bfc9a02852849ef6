"""OpenAI's batch API, which other hosts copy: a file of requests in, and two files of results out."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from nbprovider.messages import Json
from nbprovider.wire.batches import BatchApi, BatchRequest, Result, Standing, in_path
from nbprovider.wire.encoding import to_bytes
from nbprovider.wire.wires import wire_named

_OVER = ("completed", "failed", "expired", "cancelled")
_NOT_REACHED = ("batch_expired", "batch_cancelled")


class Api(BatchApi):
    @property
    def _endpoint(self) -> str:
        return f"{self.route.quirks.batch_path_prefix}{cast(Any, wire_named(self.route.wire)).PATH}"

    def line(self, id: str, body: bytes) -> bytes:
        head = to_bytes({"custom_id": id, "method": "POST", "url": self._endpoint})
        return b'%b,"body":%b}' % (head[:-1], body)

    def upload(self, label: str, lines: Sequence[bytes]) -> BatchRequest:
        form = (
            f'--{label}\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
            f'--{label}\r\nContent-Disposition: form-data; name="file"; filename="{label}.jsonl"\r\n'
            "Content-Type: application/jsonl\r\n\r\n"
        )
        body = b"%b%b\n\r\n--%b--\r\n" % (form.encode(), b"\n".join(lines), label.encode())
        return BatchRequest("POST", self._url("files"), body, f"multipart/form-data; boundary={label}")

    def read_upload(self, body: Json) -> tuple[str, BatchRequest | None]:
        again = BatchRequest("GET", self._url("files", body["id"]))
        return body["id"], again if body.get("status") in ("pending", "running") else None

    def list_uploads(self) -> BatchRequest:
        return BatchRequest("GET", self._url("files") + "?purpose=batch")

    def uploads_labelled(self, label: str, listing: Json) -> list[str]:
        return [file["id"] for file in listing["data"] if file.get("filename") == f"{label}.jsonl"]

    def create(self, label: str, lines: Sequence[bytes], file: str) -> BatchRequest:
        body = {"input_file_id": file, "endpoint": self._endpoint, "completion_window": "24h"}
        return BatchRequest("POST", self._url("batches"), to_bytes(body | {"metadata": {"label": label}}))

    def poll(self, id: str) -> BatchRequest:
        return BatchRequest("GET", self._url("batches", id))

    def read_standing(self, body: Json) -> Standing:
        state, counts = body["status"].lower(), body.get("request_counts") or {}
        errors = (body.get("errors") or {}).get("data") or [None]
        marks = (body.get("metadata") or {}).get("label"), body["input_file_id"]
        return Standing(
            body["id"],
            state,
            state in _OVER,
            state == "cancelled",
            total=int(counts.get("total") or 0),
            answered=int(counts.get("completed") or 0),
            failed=int(counts.get("failed") or 0),
            created=float(body["created_at"]),
            marks=tuple(filter(None, marks)),
            outputs=tuple(filter(None, map(body.get, ("output_file_id", "error_file_id")))),
            error=self.failure(400, errors[0] and {"error": errors[0]}) if state == "failed" else None,
            is_queue_full=any(error and error.get("code") == "token_limit_exceeded" for error in errors),
        )

    def list_batches(self, after: str) -> BatchRequest:
        return BatchRequest(
            "GET", self._url("batches") + "?limit=100" + (after and f"&after={in_path(after)}")
        )

    def download(self, output: str) -> BatchRequest:
        return BatchRequest("GET", self._url("files", output, "content"))

    def read_result(self, line: Json) -> Result:
        id, response, error = line["custom_id"], line.get("response") or {}, line.get("error")
        status, body = response.get("status_code"), response.get("body")
        if status == 200 and body:
            return Result(id, body)
        if isinstance(error, dict) and error.get("code") in _NOT_REACHED:
            return Result(id)
        return Result(id, error=self.failure(status or None, body or (error and {"error": error})))

    def deletions(self, id: str, files: Sequence[str]) -> Iterator[BatchRequest]:
        return (BatchRequest("DELETE", self._url("files", file)) for file in files)

    def _url(self, *path: str) -> str:
        return "/".join([self.route.base_url, *map(in_path, path)])
