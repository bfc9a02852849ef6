"""What a tool prints and plots, gathered so that the model sees what a person would."""

import contextlib
import functools
import importlib
import re
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from nbprovider.context import figures, images
from nbprovider.context.described import count
from nbprovider.errors import InputError
from nbprovider.messages import Attachment
from nbprovider.redaction import mask

MAX_FIGURES = 8
_HEAD_CHARACTERS, _TAIL_CHARACTERS = 12_000, 4_000
# More is kept than is sent, so that a key at the edge of a cut is still recognised.
_MARGIN = 4_096
_RUNAWAY_CHARACTERS = 20_000_000
_PYPLOT = "matplotlib.pyplot"
# In a default repr. It differs on each run, so the next request would miss its stored answer.
_OBJECT_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")

_current: ContextVar["Capture | None"] = ContextVar("nbprovider_capture", default=None)


class RunawayOutput(BaseException):
    """Not an Exception, so that the code that is printing does not catch it."""


class Capture:
    """With `private`, the output goes nowhere else, and runaway printing is stopped."""

    def __init__(self, *, private: bool = False) -> None:
        self.private = private
        self._head = ""
        self._tail: deque[str] = deque(maxlen=_TAIL_CHARACTERS + _MARGIN)
        self._printed = 0
        self.pictures: list[Attachment] = []
        self._unsent_figures = 0
        # By id. Holding the figures keeps their ids from being used again.
        self._seen: dict[int, Any] = {}
        self.left_figures_open = False

    @property
    def text(self) -> str:
        head, tail = self._head, "".join(self._tail)
        if self._printed == len(head) + len(tail):
            text = head + tail
        else:
            omitted = count(self._printed - _HEAD_CHARACTERS - _TAIL_CHARACTERS, "character")
            text = f"{mask(head)[:_HEAD_CHARACTERS]}\n[… {omitted} cut …]\n{mask(tail)[-_TAIL_CHARACTERS:]}"
        if self._unsent_figures:
            text += f"\n[{count(self._unsent_figures, 'more figure')} not shown: the limit is {MAX_FIGURES}.]"
        return _OBJECT_ADDRESS.sub("", text).strip("\n")

    def write(self, text: str) -> None:
        room = _HEAD_CHARACTERS + _MARGIN - len(self._head)
        self._head += text[:room]
        self._tail.extend(text[max(room, len(text) - _TAIL_CHARACTERS - _MARGIN) :])
        self._printed += len(text)
        if self.private and self._printed > _RUNAWAY_CHARACTERS:
            raise RunawayOutput(f"stopped after printing {_RUNAWAY_CHARACTERS:,} characters")

    def add_picture(self, value: object) -> bool:
        """Whether the value is a figure or an image. A blank figure adds nothing."""
        try:
            if not (data := figures.image_of(value, "figure")):
                return False
        except InputError:
            return True
        known = {picture.data for picture in self.pictures}
        drawn = images.describe_image(data, f"figure {len(self.pictures) + 1}").attachments
        self.pictures += [picture for picture in drawn if picture.data not in known]
        return True

    @contextlib.contextmanager
    def watching(self, names: Iterable[str]) -> Iterator[None]:
        """`names` are those that the code uses, which tell whether it is about to import pyplot."""
        if any(name.partition(".")[0] == "matplotlib" for name in names):
            with contextlib.suppress(ImportError):
                importlib.import_module(_PYPLOT)
        self._seen = {id(figure): figure for figure in _open_figures()}
        before = set(self._seen)
        token = _current.set(self)
        try:
            with _hooks:
                yield
        finally:
            _current.reset(token)
            if new := [figure for figure in _open_figures() if id(figure) not in before]:
                self.left_figures_open = True
                self._put_away(new, keep=sys.exc_info()[0] is not KeyboardInterrupt)

    def take_figures(self) -> None:
        """Those that are open, and new since the watch began."""
        for figure in _open_figures():
            if id(figure) in self._seen:
                continue
            self._seen[id(figure)] = figure
            if len(self.pictures) < MAX_FIGURES:
                self.add_picture(figure)
            else:
                self._unsent_figures += 1
            if self.private:
                sys.modules[_PYPLOT].close(figure)

    def _put_away(self, new: list[Any], *, keep: bool) -> None:
        """Left open, a figure would take the next call's lines too, and be shown only when the cell ends."""
        pyplot = sys.modules[_PYPLOT]
        try:
            if keep:
                self.take_figures()
        finally:
            if self.private:
                for figure in new:
                    pyplot.close(figure)
            elif "inline" in pyplot.get_backend():
                pyplot.show()


def _open_figures() -> list[Any]:
    if not (pyplot := sys.modules.get(_PYPLOT)) or not (numbers := pyplot.get_fignums()):
        return []
    current = pyplot.gcf()
    found = [pyplot.figure(number) for number in numbers]
    pyplot.figure(current)
    return found


class _Tee:
    """A stream that also feeds the capture of whoever writes. Other threads and tasks pass through."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        if capture := _current.get():
            capture.write(text)
        return len(text) if capture and capture.private else int(self.stream.write(text) or 0)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _show_warning(show: Callable[..., None], message: object, category: type, *place: Any) -> None:
    """The model is not told the file, which names the user's folders and differs in each kernel."""
    if capture := _current.get():
        capture.write(f"{category.__name__}: {message}\n")
    if not (capture and capture.private):
        token = _current.set(None)
        try:
            show(message, category, *place)
        finally:
            _current.reset(token)


class _Hooks:
    """In place for as long as any capture is. `pyplot.show` would close figures before they were seen."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users > 1:
                return
            self._undo.enter_context(contextlib.redirect_stdout(_Tee(sys.stdout)))
            self._undo.enter_context(contextlib.redirect_stderr(_Tee(sys.stderr)))
            self._undo.callback(vars(warnings).update, showwarning=warnings.showwarning)
            warnings.showwarning = functools.partial(_show_warning, warnings.showwarning)
            if pyplot := sys.modules.get(_PYPLOT):
                real_show = pyplot.show

                def show(*arguments: Any, **keywords: Any) -> Any:
                    if capture := _current.get():
                        capture.take_figures()
                    return None if capture and capture.private else real_show(*arguments, **keywords)

                vars(pyplot)["show"] = show
                self._undo.callback(vars(pyplot).update, show=real_show)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_hooks = _Hooks()
