import asyncio
import contextlib

from nbprovider import amap
from nbprovider.bulk.batch import overview
from nbprovider.report import report_text
from nbprovider.runtime import bridge
from nbprovider.store import batches as journal

EVERY_API = {name: {"type": name} for name in ("openai", "anthropic", "gemini")}


def hurry(set_attribute):
    set_attribute("nbprovider.bulk.batch.buyer.FIRST_POLL_SECONDS", 0.005)
    set_attribute("nbprovider.bulk.batch.buyer.LONGEST_POLL_SECONDS", 0.02)
    set_attribute("nbprovider.bulk.batch.lifecycle.LISTING_LAG_SECONDS", 0.03)
    set_attribute("nbprovider.bulk.batch.remote.FILE_WAIT_SECONDS", 0)


def echoed(rows):
    return [f"<{row}>" for row in rows]


def billed(server):
    return sorted(seen.prompt for seen in (*server.batches.billed, *server.requests))


def is_create(seen):
    return seen.method == "POST" and seen.path.endswith(("/batches", ":batchGenerateContent"))


def left_at_provider(server):
    """OpenAI's record of a batch cannot be deleted, and holds no row."""
    return list(server.batches.files) if server.host.name == "openai" else server.batches.listed()


def leave_running(server, rows, prompt="@row", **options):
    """Stops the job while it waits, and gives its batch."""
    service, earlier = server.batches, len(server.batches.all)
    service.polls_needed = None

    async def stop_it():
        job = asyncio.create_task(amap(prompt, rows, batch=True, **options))
        while not (job.done() or any(batch.polls for batch in service.all[earlier:])):
            await asyncio.sleep(0.005)
        job.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await job

    asyncio.run(asyncio.wait_for(stop_it(), 20))
    service.polls_needed = 1
    return service.all[-1]


def listing():
    return report_text(*bridge.run(overview.report))


def recorded():
    return bridge.run(journal.every)
