"""A program that runs one job after another, and kills each at a later step, twice, before letting it end.

It dies once the step has taken effect, and before it hears so. A step is any request to the provider, or any
write to the store or the ledger.
"""

import importlib
import itertools
import json
import os
import signal

import nbprovider
import nbprovider.runtime.exchange
from nbprovider.bulk.batch.remote import Remote
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.store.database import writer
from tests.bulk.batch.support import hurry


def set_attribute(path, value):
    module, _, name = path.rpartition(".")
    setattr(importlib.import_module(module), name, value)


def die_at(step):
    steps = itertools.count()

    def watched(work):
        async def around(*arguments):
            result = await work(*arguments)
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return around

    Remote._body, writer.use, ledger_file.change = map(
        watched, (Remote._body, writer.use, ledger_file.change)
    )


def survives(rows, step):
    if not (child := os.fork()):
        die_at(step)
        print(json.dumps([rows, nbprovider.map("@row", rows, batch=True, progress=False)]), flush=True)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code == 0


if __name__ == "__main__":
    hurry(set_attribute)
    # What each child would otherwise load for itself.
    for module in ("nbprovider.bulk.mapping", "filelock", "keyring"):
        importlib.import_module(module)
    for step in itertools.count():
        rows = [f"{step}{letter}" for letter in "ab"]
        if survives(rows, step):
            break
        assert survives(rows, step // 2) or survives(rows, None)
