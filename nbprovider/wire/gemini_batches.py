"""Gemini's batch mode, with the requests inline: that leaves no file at the provider."""

from collections.abc import Sequence
from datetime import datetime
from urllib.parse import quote

from nbprovider.messages import Json
from nbprovider.wire.batches import BatchApi, BatchRequest, Result, Standing, in_path
from nbprovider.wire.encoding import to_bytes
from nbprovider.wire.gemini_content import models_url

_OVER = ("succeeded", "failed", "cancelled", "expired")
# Errors in a batch have gRPC's codes. These are their HTTP statuses.
_STATUSES = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 16: 401}
_CANCELLED = 1


class Api(BatchApi):
    most_bytes = 19_000_000

    @property
    def _root(self) -> str:
        return models_url(self.route.base_url).removesuffix("/models")

    def line(self, id: str, body: bytes) -> bytes:
        return b'{"request":%b,"metadata":{"key":%b}}' % (body, to_bytes(id))

    def create(self, label: str, lines: Sequence[bytes], file: str) -> BatchRequest:
        shape = b'{"batch":{"displayName":%b,"inputConfig":{"requests":{"requests":[%b]}}}}'
        url = f"{self._root}/models/{in_path(self.route.model.removeprefix('models/'))}:batchGenerateContent"
        return BatchRequest("POST", url, shape % (to_bytes(label), b",".join(lines)))

    def poll(self, id: str) -> BatchRequest:
        return BatchRequest("GET", f"{self._root}/batches/{in_path(id)}")

    def cancel(self, id: str) -> BatchRequest:
        return BatchRequest("POST", f"{self.poll(id).url}:cancel", b"{}")

    def read_standing(self, body: Json) -> Standing:
        batch = body["metadata"]
        state, counts = batch["state"].rpartition("_")[2].lower(), batch.get("batchStats", {})
        output = batch.get("output", {}) | body.get("response", {})
        return Standing(
            body["name"].removeprefix("batches/"),
            state,
            state in _OVER,
            state == "cancelled",
            total=int(counts.get("requestCount", 0)),
            answered=int(counts.get("successfulRequestCount", 0)),
            failed=int(counts.get("failedRequestCount", 0)),
            created=datetime.fromisoformat(batch["createTime"]).timestamp(),
            marks=(batch.get("displayName", ""),),
            outputs=(output["responsesFile"],) if "responsesFile" in output else (),
            inline=output.get("inlinedResponses", {}).get("inlinedResponses", ()),
            error=self._failed("", body.get("error") or {}).error if state == "failed" else None,
        )

    def list_batches(self, after: str) -> BatchRequest:
        page = after and f"&pageToken={quote(after, safe='')}"
        return BatchRequest("GET", f"{self._root}/batches?pageSize=100{page}")

    def read_listing(self, body: Json) -> tuple[list[Standing], str]:
        return [*map(self.read_standing, body.get("operations", ()))], body.get("nextPageToken", "")

    def download(self, output: str) -> BatchRequest:
        host, _, version = self._root.rpartition("/")
        name = in_path(output.removeprefix("files/"))
        return BatchRequest("GET", f"{host}/download/{version}/files/{name}:download?alt=media")

    def read_result(self, line: Json) -> Result:
        id = line.get("key") or line["metadata"]["key"]
        if line.get("response"):
            return Result(id, line["response"])
        error = line.get("error") or {}
        return Result(id) if error.get("code") == _CANCELLED else self._failed(id, error)

    def _failed(self, id: str, error: Json) -> Result:
        return Result(id, error=self.failure(_STATUSES.get(error.get("code", 0)), error and {"error": error}))
