"""What became of one row of a batch, and how the journal keeps that until a job takes it."""

import json
from dataclasses import replace
from typing import NamedTuple

from nbprovider import errors
from nbprovider.costs.call_records import call_from_text, call_to_text
from nbprovider.costs.holds import row_call
from nbprovider.costs.ledger import Call
from nbprovider.engine.run import unheard
from nbprovider.messages import Json, Message, Origin
from nbprovider.providers.routes import Route
from nbprovider.redaction import mask
from nbprovider.reply import Reply
from nbprovider.store.batches import Batch
from nbprovider.store.records import reply_from_json, reply_to_json
from nbprovider.wire.batches import Result
from nbprovider.wire.wires import wire_named


class RowResult(NamedTuple):
    """With neither a reply nor an error, the batch ended before it came to the row."""

    reply: Reply | None = None
    error: errors.ProviderError | None = None
    # None if it was not billed.
    call: Call | None = None


def decoded(result: Result, batch: Batch, whole: Call, route: Route) -> RowResult:
    if result.body is None:
        return RowResult(error=result.error)
    decoder = wire_named(route.wire).Decoder(route, unheard)
    decoder.output_limit = batch.budget_limit
    try:
        decoder.feed(json.dumps(result.body).encode())
        parts = decoder.finish()
    except errors.NbProviderError as failure:
        error = failure if isinstance(failure, errors.ProviderError) else decoder.unreadable(failure.cause)
        return RowResult(None, error, row_call(whole, batch.rows, route, decoder.usage, decoder.cost))
    call = row_call(whole, batch.rows, route, decoder.usage, decoder.cost)
    reply = Reply(
        Message("assistant", parts, Origin(route.provider.name, route.wire, route.model, "")),
        decoder.stop,
        route.id,
        decoder.usage,
        call.cost,
        tier="batch",
        notes=tuple(decoder.notes),
        served_model=decoder.served_model,
    )
    return RowResult(reply, None, call)


def to_json(result: RowResult) -> Json:
    reply, error, call = result
    said = reply and reply_to_json(reply)
    notes = [*reply.notes] if reply else []
    if said and (masked := mask(parts := json.dumps(said["parts"]))) != parts:
        said["parts"] = json.loads(masked)
        notes.append("a key in this answer was masked when it was stored")
    return {
        "reply": said,
        "notes": notes,
        "error": error and [type(error).__name__, error.provider, error.status, error.message, error.remedy],
        "call": call and call_to_text(call),
    }


def from_json(record: Json, batch: Batch) -> RowResult:
    call = record["call"] and call_from_text(record["call"])
    if error := record["error"]:
        return RowResult(None, getattr(errors, error[0])(*error[1:]), call)
    reply = reply_from_json(record["reply"])
    is_cut = reply.stop == "length" and batch.budget_limit is not None
    bought = replace(reply, replayed=False, cost=reply.bought_for, bought_for=None, bought_at=None)
    return RowResult(replace(bought, cut_by_budget=is_cut).noting(*record["notes"]), None, call)
