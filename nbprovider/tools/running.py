"""Runs the calls of one model turn, each where its tool belongs."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nbprovider.errors import InputError
from nbprovider.events import Emit, ToolFinished, ToolProposed, ToolRunning
from nbprovider.messages import Json, ToolCall, ToolResult
from nbprovider.runtime.bridge import on_caller
from nbprovider.tools.capture import Capture
from nbprovider.tools.mcp import McpTool
from nbprovider.tools.results import Outcome, raised, returned, to_result, with_output
from nbprovider.tools.tool import Tool
from nbprovider.typed import lenient_json
from nbprovider.typed.validation import Invalid

Approve = Callable[[ToolCall], bool | Awaitable[bool]]

_DECLINED = Outcome("The user declined this call, so it was not run.", is_error=True)
_HELD_BACK = "Not run, because another call in this turn was invalid. Make this call again."


@dataclass(frozen=True, slots=True)
class _Ready:
    """A call whose arguments are valid."""

    position: int
    tool: Tool | McpTool
    work: Callable[[], Any]


def read_arguments(call: ToolCall) -> Json:
    """Raises ValueError if they are beyond repair."""
    if call.arguments is not None:
        return call.arguments
    value = lenient_json.parse(call.malformed.strip() or "{}").value
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


class Batch:
    """Sync tools run first, one by one. Then async and MCP tools run, all at once."""

    def __init__(self, calls: Sequence[ToolCall], emit: Emit, approve: Approve | None) -> None:
        self._calls, self._emit, self._approve = calls, emit, approve
        self._results: dict[int, ToolResult] = {}

    async def run(self, tools: Mapping[str, Tool | McpTool]) -> list[ToolResult]:
        checked = [_check(position, call, tools) for position, call in enumerate(self._calls)]
        ready = [step for step in checked if isinstance(step, _Ready)]
        if len(ready) == len(checked):
            await self._run_all(ready)
        else:
            for position, step in enumerate(checked):
                self._refuse(position, Outcome(step if isinstance(step, str) else _HELD_BACK, is_error=True))
        return [self._results[position] for position in range(len(checked))]

    async def _run_all(self, ready: list[_Ready]) -> None:
        together = []
        for step in ready:
            if isinstance(step.tool, McpTool) or step.tool.is_async:
                together.append(step)
            elif await self._approved(step):
                self._start(step.position)
                self._finish(step.position, await on_caller(functools.partial(_call, step)))

        together = [step for step in together if await self._approved(step)]
        for step in together:
            self._start(step.position)
        remote = [self._run_remote(step) for step in together if isinstance(step.tool, McpTool)]
        await asyncio.gather(*remote, self._run_async([s for s in together if isinstance(s.tool, Tool)]))

    async def _run_remote(self, step: _Ready) -> None:
        try:
            outcome = await step.work()
        except Exception as error:
            outcome = raised(error)
        self._finish(step.position, outcome)

    async def _run_async(self, steps: list[_Ready]) -> None:
        # One errand for all, because a blocked caller does its errands one at a time.
        async def call_all() -> list[Outcome]:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(_settle(step.work, step, Capture())) for step in steps]
            return [task.result() for task in tasks]

        if steps:
            for step, outcome in zip(steps, await on_caller(call_all), strict=True):
                self._finish(step.position, outcome)

    async def _approved(self, step: _Ready) -> bool:
        if not self._approve:
            return True
        self._emit(ToolProposed(call := self._calls[step.position]))
        verdict = await on_caller(functools.partial(self._approve, call))
        # As from `input()`, where "no" would count as true.
        if isinstance(verdict, str):
            raise InputError(
                "`approve` returned text, so the call was not run.",
                'Return True or False, as in `input("Run it? ") == "y"`.',
            )
        if verdict:
            return True
        self._finish(step.position, _DECLINED)
        return False

    def _refuse(self, position: int, outcome: Outcome) -> None:
        self._start(position)
        self._finish(position, outcome)

    def _start(self, position: int) -> None:
        self._emit(ToolRunning(self._calls[position]))

    def _finish(self, position: int, outcome: Outcome) -> None:
        call = self._calls[position]
        self._results[position] = result = to_result(call, outcome, self._emit)
        self._emit(ToolFinished(call, result, declined=outcome is _DECLINED))


def _check(position: int, call: ToolCall, tools: Mapping[str, Tool | McpTool]) -> _Ready | str:
    """The call, or why it cannot run."""
    tool = tools.get(call.name)
    if tool is None:
        return f"There is no tool named {call.name!r}. The tools are: {', '.join(tools) or 'none'}."
    try:
        arguments = read_arguments(call)
    except ValueError as error:
        return f"Not run, because the arguments cannot be read: {error}. Send one JSON object."
    try:
        return _Ready(position, tool, tool.bind(arguments))
    except Invalid as error:
        return f"Not run, because the arguments are invalid: {error}"
    except Exception as error:
        return f"Not run, because checking the arguments raised {raised(error).text}"


def _call(step: _Ready) -> Outcome | Awaitable[Outcome]:
    if isinstance(step.tool, Tool) and step.tool.reports_own_output:
        return returned(step.work(), step.tool.spec.name)
    capture = Capture()
    try:
        with capture.watching(_names_used(step.tool)):
            value = step.work()
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        return with_output(raised(error), capture)
    # A lambda or a decorator can hide an async function.
    if inspect.isawaitable(value):
        return _settle(lambda: value, step, capture)
    return with_output(returned(value, step.tool.spec.name), capture)


async def _settle(work: Callable[[], Awaitable[Any]], step: _Ready, capture: Capture) -> Outcome:
    try:
        with capture.watching(_names_used(step.tool)):
            value = await work()
    except (Exception, SystemExit) as error:
        return with_output(raised(error), capture)
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        # Nobody stopped the turn: the tool awaited something that had been cancelled.
        return raised(error)
    return with_output(returned(value, step.tool.spec.name), capture)


def _names_used(tool: Tool | McpTool) -> tuple[str, ...]:
    code = getattr(getattr(tool, "function", None), "__code__", None)
    return code.co_names if code else ()
