"""Python looks for garbage each time a few hundred objects have been made and kept.

Many calls in flight keep thousands, and looking through them again and again is a fifth of their cost.
"""

import contextlib
import gc
from collections.abc import Iterator

MANY_CALLS = 16
_OBJECTS_BETWEEN_LOOKS = 50_000

_calls = 0
_usual: tuple[int, int, int] | None = None


@contextlib.contextmanager
def in_flight(calls: int = 1) -> Iterator[None]:
    """On the loop thread. From when there are many until there are none, the whole process looks seldom."""
    global _calls, _usual
    _calls += calls
    if _calls >= MANY_CALLS and _usual is None:
        _usual = gc.get_threshold()
        # Zero means never.
        gc.set_threshold(_usual[0] and max(_usual[0], _OBJECTS_BETWEEN_LOOKS))
    try:
        yield
    finally:
        _calls -= calls
        if not _calls and _usual:
            gc.set_threshold(*_usual)
            _usual = None
