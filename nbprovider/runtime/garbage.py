"""Python looks for garbage each time a few hundred objects have been made and kept.

Calls in flight keep thousands, and looking through them again and again is a fifth of a busy job's time.
"""

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_BETWEEN_LOOKS = 50_000

_entered = 0
_usual = gc.get_threshold()


@contextlib.contextmanager
def collected_less_often() -> Iterator[None]:
    """On the loop thread. The setting is the whole process's, so the last to leave puts it back."""
    global _entered, _usual
    if not _entered:
        _usual = gc.get_threshold()
        # Zero means never.
        gc.set_threshold(_usual[0] and max(_usual[0], _OBJECTS_BETWEEN_LOOKS))
    _entered += 1
    try:
        yield
    finally:
        _entered -= 1
        if not _entered:
            gc.set_threshold(*_usual)
