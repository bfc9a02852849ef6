"""Looking at batches, and cancelling one, apart from any job."""

import time
from typing import cast

from nbprovider.bulk.batch.lifecycle import Lifecycle, is_gone
from nbprovider.bulk.batch.remote import Remote, server_of
from nbprovider.costs.call_records import call_from_text
from nbprovider.errors import ConfigError, InputError, NbProviderError, ProviderError
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve, route_for
from nbprovider.report import Confirmation, NextStep, Report, ReportTable
from nbprovider.store import batches as journal
from nbprovider.store.batches import Batch
from nbprovider.wire.target import WireName

_COLUMNS = ("Batch", "Model", "Submitted", "Notebook", "Finished", "State")


async def report() -> Report:
    if not await journal.every():
        return ["No batch has been submitted lately.", NextStep("`%%llm --each DATA --batch` submits one.")]
    rows = []
    notes: dict[str, None] = {}
    async with journal.exclusively():
        await journal.forget_old()
        for batch in await journal.every():
            notes |= dict.fromkeys(await _bring_up_to_date(batch))
            if batch.id or not batch.is_over:
                rows.append(await _row(batch))
    advice = "Run a batch's cell again to get its rows. `%llm batches cancel ID` cancels one."
    return [ReportTable(_COLUMNS, rows[::-1]), *notes, NextStep(advice)]


async def cancel(name: str) -> Report:
    async with journal.exclusively():
        batch = next((batch for batch in await journal.every() if name in (batch.name, batch.label)), None)
        if batch is None:
            raise InputError("No batch of that id was submitted from here.", "`%llm batches` lists them.")
        lifecycle = _lifecycle(batch)
        try:
            await lifecycle.advance(batch)
        except ProviderError as error:
            if not is_gone(error):
                raise
        else:
            if batch.is_over:
                return [f"Batch {batch.name} is over already: {batch.state}."]
            if batch.id:
                await lifecycle.remote.cancel(batch.id)
                return [
                    Confirmation(f"Batch {batch.name} is being cancelled, which can take ten minutes."),
                    "The rows that it has finished are billed, and its job will use them.",
                ]
        await lifecycle.write_off(batch)
    return [
        Confirmation(
            f"Batch {batch.name} is given up, since `{lifecycle.remote.name}` does not show it as ours."
        ),
        "If it is running, only the provider's console can cancel it. The ledger counts it at the most that "
        "it can cost, and its rows can be bought again.",
    ]


async def _bring_up_to_date(batch: Batch) -> list[str]:
    """Gives what the user should know."""
    if batch.stage == "closed":
        return []
    try:
        await (lifecycle := _lifecycle(batch)).advance(batch)
    except NbProviderError as error:
        return [f"Batch {batch.name} is shown as it was last seen. {error.cause}"] if batch.id else []
    return list(lifecycle.notes)


async def _row(batch: Batch) -> tuple[str, ...]:
    state = batch.shown_state
    if batch.is_over and (waiting := len(await journal.keys_of(batch, taken_too=False))):
        state += f"; {waiting:,} saved for its job"
    notebook = (call_from_text(batch.call).notebook or "").replace("\\", "/").rpartition("/")[2]
    submitted = time.strftime("%Y-%m-%d %H:%M", time.localtime(batch.created))
    return batch.name, batch.model, submitted, notebook, f"{batch.finished:,} of {batch.rows:,}", state


def _lifecycle(batch: Batch) -> Lifecycle:
    """On the wire that it was submitted on, whatever the provider's is now."""
    config = load_config()
    now = resolve(config, batch.model)
    provider = now.provider._replace(transport=cast(WireName, batch.wire), model_transports={})
    if server_of(route := route_for(provider, now.model)) != batch.server:
        raise ConfigError(
            f"`{provider.name}` had another address when batch {batch.name} was submitted.",
            "Give it that address again, to collect or cancel the batch.",
        )
    return Lifecycle(Remote(config, route))
