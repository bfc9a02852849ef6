"""On whose behalf work is done."""

import functools
import os
import sys
from contextvars import ContextVar
from pathlib import Path

from nbprovider.runtime.workers import settings

# A label for the cell that is running, such as `In[12]`. It follows the work to the loop thread.
current_cell: ContextVar[str | None] = ContextVar("nbprovider_cell", default=None)


def current_notebook() -> str | None:
    """The path of the kernel's notebook, or else of the script that is running."""
    return settings.get("notebook") or _started_for()


@functools.cache
def _started_for() -> str | None:
    script = Path(sys.argv[0] if sys.argv else "")
    is_script = script.suffix == ".py" and script.stem not in ("__main__", "ipykernel_launcher")
    return str(script.absolute()) if is_script else os.environ.get("JPY_SESSION_NAME")
