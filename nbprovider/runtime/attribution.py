"""On whose behalf work is done."""

from contextvars import ContextVar

# A label for the cell that is running, such as `In[12]`. It follows the work to the loop thread.
current_cell: ContextVar[str | None] = ContextVar("nbprovider_cell", default=None)
