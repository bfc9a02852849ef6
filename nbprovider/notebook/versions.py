"""What differs between the kernels that hosts ship: IPython 7.34 in Colab, 8 in SageMaker, and 9."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from IPython.core import completer

Undo = Callable[[], object]

# In a terminal these print a cell's result and its traceback, which are recorded by other means.
_NOT_THE_CELL = {"IPython.core.displayhook", "IPython.core.interactiveshell", "IPython.terminal.prompts"}


class Offer(NamedTuple):
    """The text before the cursor that would be replaced, and all that could stand there."""

    fragment: str
    texts: Sequence[str]


def add_completer(shell: Any, offer: Callable[[str], Offer | None]) -> Undo:
    """`offer` is given the cell up to the cursor. What it offers replaces IPython's own completions."""
    add = _add_matcher if hasattr(completer, "context_matcher") else _wrap_completions
    return add(shell.Completer, offer)


def _add_matcher(host: Any, offer: Callable[[str], Offer | None]) -> Undo:
    @completer.context_matcher(identifier="nbprovider")  # type: ignore[untyped-decorator]
    def match(context: completer.CompletionContext) -> Any:
        above = context.full_text.split("\n")[: context.cursor_line]
        fragment, texts = offer("\n".join([*above, context.text_until_cursor])) or ("", ())
        completions = [completer.SimpleCompletion(text, type="keyword") for text in texts]
        return {"completions": completions, "matched_fragment": fragment, "suppress": bool(texts)}

    host.custom_matchers.append(match)
    return lambda: host.custom_matchers.remove(match)


def _wrap_completions(host: Any, offer: Callable[[str], Offer | None]) -> Undo:
    """Before 8.6 a matcher sees one line, and cannot say how much of it to replace."""
    original = host.completions

    def completions(cell: str, cursor: int) -> Iterator[completer.Completion]:
        fragment, texts = offer(cell[:cursor]) or ("", ())
        for text in texts:
            yield completer.Completion(cursor - len(fragment), cursor, text, type="keyword")
        if not texts:
            yield from original(cell, cursor)

    host.completions = completions
    return lambda: setattr(host, "completions", original)


def record_prints(printed: list[str]) -> Undo:
    """Add to `printed` what is written from now on, unless IPython is keeping it.

    From 9.1 it does, by wrapping `write`, but not for a cell with top-level `await`.
    """
    if getattr(sys.stdout.write, "__module__", None) == "IPython.core.interactiveshell":
        return lambda: None
    undos = [_tee(stream, printed) for stream in (sys.stdout, sys.stderr)]
    return lambda: [undo() for undo in reversed(undos)]


def _tee(stream: Any, printed: list[str]) -> Undo:
    # The stream itself must stay: ipykernel looks at its class, and loggers hold on to it.
    original, is_recording = stream.write, True

    def write(text: str) -> Any:
        written = original(text)
        frame = inspect.currentframe()
        caller = frame and frame.f_back and frame.f_back.f_globals.get("__name__")
        if is_recording and caller not in _NOT_THE_CELL:
            printed.append(text)
        return written

    def undo() -> None:
        nonlocal is_recording
        is_recording = False
        # The cell may have wrapped it in turn, as experiment trackers do.
        if stream.write is write:
            stream.write = original

    with contextlib.suppress(AttributeError):
        stream.write = write
    return undo


def watch_displays(publisher: Any, hook: Callable[[dict[str, Any]], object]) -> Undo:
    """Pass `hook` each message that displays, updates or clears an output of a kernel's cell."""
    clear = publisher.clear_output

    def clear_output(wait: bool = False) -> None:
        hook({"msg_type": "clear_output", "content": {"wait": wait}})
        clear(wait)

    def undo() -> None:
        publisher.unregister_hook(hook)
        vars(publisher).pop("clear_output", None)

    publisher.register_hook(hook)
    # Older ones clear without telling their hooks.
    if sys.modules["ipykernel"].version_info < (6, 29):
        publisher.clear_output = clear_output
    return undo


def kept_outputs(shell: Any, count: int | None, *, displays: bool) -> Iterator[dict[str, Any]]:
    """What IPython's history has of a cell's outputs, as MIME bundles. Before 9.1, only a result's text."""
    history = shell.history_manager
    outputs = getattr(history, "outputs", {}).get(count, ())
    for output in outputs:
        if "stream" in output.bundle:
            yield {"text/plain": "".join(output.bundle["stream"])}
        elif displays or output.output_type != "display_data":
            yield output.bundle
    if not outputs and count in history.output_hist_reprs:
        yield {"text/plain": history.output_hist_reprs[count]}


def kept_error(shell: Any, count: int | None) -> str:
    """`Name: message`, if the cell failed. Before 9.1, always blank."""
    error = getattr(shell.history_manager, "exceptions", {}).get(count)
    return f"{error['ename']}: {error['evalue']}" if error else ""


def is_top_level(function_name: str) -> bool:
    """Before 8.5, a cell's own frame is named for its line."""
    return function_name == "<module>" or function_name.startswith("<cell line:")
