"""The batches that bulk runs have submitted."""

from nbprovider.commands.table import command
from nbprovider.report import Report
from nbprovider.runtime import bridge


@command("batches")
def batches() -> Report:
    """Submitted batches and their state. Saves the results of those that are over."""
    from nbprovider.bulk.batch import overview

    return bridge.run(overview.report)


@command("batches cancel ID")
def cancel_batch(id: str) -> Report:
    """Cancel a batch. The rows that it has finished are billed, and kept."""
    from nbprovider.bulk.batch import overview

    return bridge.run(lambda: overview.cancel(id))
