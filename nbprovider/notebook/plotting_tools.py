"""Tools whose pyplot figures appear beside the call that drew them."""

import contextlib
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from IPython.display import display

from nbprovider.messages import Json
from nbprovider.tools.tool import Tool
from nbprovider.tools.toolbox import flatten


class _PlottingTool(Tool):
    def bind(self, arguments: Json) -> Callable[[], Any]:
        work = super().bind(arguments)

        def call() -> Any:
            with _showing_new_figures():
                value = work()
            return _awaited(value) if inspect.isawaitable(value) else value

        return call


def showing_figures(tools: list[Any]) -> list[Any]:
    distinct = {id(item): item for item in flatten(tools)}.values()
    return [_PlottingTool(item) if callable(item) else item for item in distinct]


async def _awaited(value: Awaitable[Any]) -> Any:
    with _showing_new_figures():
        return await value


@contextlib.contextmanager
def _showing_new_figures() -> Iterator[None]:
    """Left open, a figure would take the next call's lines too, and be shown only when the cell ends."""
    before = _open_figures()
    try:
        yield
    finally:
        for number in sorted(_open_figures() - before):
            pyplot = sys.modules["matplotlib.pyplot"]
            figure = pyplot.figure(number)
            display(figure)
            pyplot.close(figure)


def _open_figures() -> set[int]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return set(pyplot.get_fignums()) if pyplot else set()
