"""Stop is an exception that can land between any two steps, and some code must not be cut."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType

_swallowed: list[BaseException] = []


@contextlib.contextmanager
def uninterrupted(unless: Callable[[FrameType | None], bool] = lambda frame: False) -> Iterator[list[int]]:
    """Holds Stop back until the block ends, `unless` it lands in a frame that can take it.

    Gives the Stops that are being held, so that a long block can end early.
    """
    handler = signal.getsignal(signal.SIGINT)
    held: list[int] = []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield held
        return
    signal.signal(
        signal.SIGINT, lambda number, frame: handler(number, frame) if unless(frame) else held.append(number)
    )
    try:
        yield held
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(signal.SIGINT, None)


@contextlib.contextmanager
def keeping_swallowed_stops() -> Iterator[Callable[[], None]]:
    """Python prints a Stop that lands in a finaliser, and carries on.

    Here it is kept, and raised at the block's end, or sooner by the function given.
    """
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    report = sys.unraisablehook

    def keep(lost: "sys.UnraisableHookArgs") -> None:
        if isinstance(lost.exc_value, KeyboardInterrupt):
            _swallowed.append(lost.exc_value)
        else:
            report(lost)

    try:
        sys.unraisablehook = keep
        yield _raise_swallowed
    finally:
        sys.unraisablehook = report
        _raise_swallowed()


def _raise_swallowed() -> None:
    if _swallowed:
        stop = _swallowed[0]
        _swallowed.clear()
        raise stop
