"""The one thread that changes a panel, so that nothing it waits for holds up the kernel."""

import queue
import threading
from collections.abc import Callable

_IDLE_SECONDS = 0.5

Work = Callable[[], object]


class Worker:
    """Work runs in order. `when_idle` runs twice a second while there is none."""

    def __init__(self, when_idle: Work, on_error: Callable[[Exception], object]) -> None:
        self._when_idle, self._on_error = when_idle, on_error
        self._queue: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="nbprovider-panel", daemon=True)

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True

    def submit(self, work: Work) -> None:
        self._queue.put(work)

    def _run(self) -> None:
        while not self._stopped:
            try:
                work = self._queue.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                work = self._when_idle
            try:
                work()
            except Exception as error:  # Nobody waits for this thread, so the panel would only go quiet.
                self._on_error(error)
