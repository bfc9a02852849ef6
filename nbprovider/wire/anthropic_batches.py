"""Anthropic's Message Batches. One has no label, so only the ids of its results tell whose it is."""

from collections.abc import Sequence
from datetime import datetime

from nbprovider.messages import Json
from nbprovider.wire.batches import BatchApi, BatchRequest, Result, Standing, in_path
from nbprovider.wire.encoding import to_bytes


class Api(BatchApi):
    @property
    def _url(self) -> str:
        return f"{self.route.base_url.removesuffix('/v1')}/v1/messages/batches"

    def line(self, id: str, body: bytes) -> bytes:
        return b'{"custom_id":%b,"params":%b}' % (to_bytes(id), body)

    def create(self, label: str, lines: Sequence[bytes], file: str) -> BatchRequest:
        return BatchRequest("POST", self._url, b'{"requests":[%b]}' % b",".join(lines))

    def poll(self, id: str) -> BatchRequest:
        return BatchRequest("GET", f"{self._url}/{in_path(id)}")

    def read_standing(self, body: Json) -> Standing:
        state, counts = body["processing_status"], body["request_counts"]
        return Standing(
            body["id"],
            state,
            state == "ended",
            bool(body.get("cancel_initiated_at")),
            sum(counts.values()),
            counts["succeeded"],
            counts["errored"],
            created=datetime.fromisoformat(body["created_at"]).timestamp(),
            outputs=() if body.get("archived_at") else (body["id"],),
        )

    def list_batches(self, after: str) -> BatchRequest:
        return BatchRequest("GET", f"{self._url}?limit=100" + (after and f"&after_id={in_path(after)}"))

    def download(self, output: str) -> BatchRequest:
        return BatchRequest("GET", f"{self.poll(output).url}/results")

    def read_result(self, line: Json) -> Result:
        id, result = line["custom_id"], line["result"]
        if result["type"] == "succeeded":
            return Result(id, result["message"])
        if result["type"] in ("canceled", "expired"):
            return Result(id)
        return Result(id, error=self.failure(None, result.get("error")))
