"""What `%llm fix` sends: the failed cell, a trimmed traceback, and an outline of its variables."""

import inspect
import linecache
import re
import traceback
from collections.abc import Iterator, Mapping
from itertools import groupby
from types import FrameType

from nbprovider.context.described import Described, count, cut, with_remarks
from nbprovider.context.outlines import outline
from nbprovider.errors import InputError
from nbprovider.notebook.cells import CellLog
from nbprovider.notebook.recent_cells import SOURCE_LIMIT
from nbprovider.notebook.versions import is_top_level

_FRAMES = 10
_CAUSES = 3
_VARIABLES = 40
_LINE_LIMIT = 300
_MESSAGE_LIMIT = 2_000
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*+")

Step = tuple[FrameType, int]


def last_failure(log: CellLog) -> Described:
    return with_remarks(_last_failure, log)


def _last_failure(log: CellLog) -> Described:
    cell, error = log.failed, log.exception
    if cell is None:
        raise InputError("There is no failed cell to fix.", "Run %llm fix after a cell raises an error.")
    trace = cut(cell.error, _MESSAGE_LIMIT) if error is None else "\n".join(_traceback(log, error))
    variables = _variables(log, cell.source, _steps(log, error) if error else [])
    sections = [
        f"<failed_cell>\n{cut(cell.source.strip(), SOURCE_LIMIT)}\n</failed_cell>",
        f"<traceback>\n{trace}\n</traceback>",
    ]
    if variables:
        sections.append("\n".join(["<variables>", *variables, "</variables>"]))
    shortened = len(cell.source) > SOURCE_LIMIT
    kind = re.split(r"[:\n]", cell.error, maxsplit=1)[0]
    held = f"The prompt holds the failed cell{' (cut)' if shortened else ''}"
    outlined = f"the types and shapes of {count(len(variables), 'variable')}"
    note = f"{held}, its {kind}, and {outlined}." if variables else f"{held} and its {kind}."
    return Described("\n".join(sections), (), note, shortened)


def _traceback(log: CellLog, error: BaseException, causes: int = _CAUSES) -> Iterator[str]:
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if cause and causes:
        yield from _traceback(log, cause, causes - 1)
        yield "That led to:"
    entries = []
    for entry, repeats in groupby(_entry(log, step) for step in _steps(log, error)):
        times = len(list(repeats))
        entries.append(entry if times == 1 else f"{entry}\n    [repeated]")
    if len(entries) > _FRAMES:
        entries[_FRAMES // 2 : -_FRAMES // 2] = ["[more calls]"]
    yield from entries
    yield _message(log, error)
    if isinstance(error, BaseExceptionGroup) and causes:
        for member in error.exceptions[:_CAUSES]:
            yield "In that group:"
            yield from _traceback(log, member, causes - 1)


def _message(log: CellLog, error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).rstrip()
    if isinstance(error, SyntaxError) and not _steps(log, error):
        text = text.replace(f'  File "{error.filename}"', "Cell", 1)
    return cut(text, _MESSAGE_LIMIT)


def _steps(log: CellLog, error: BaseException) -> list[Step]:
    """The calls in cells, the first call that each made into a library, and the one that raised."""
    steps = list(traceback.walk_tb(error.__traceback__))
    in_cell = [_is_cell(log, frame) for frame, _ in steps]
    if not any(in_cell):
        return []
    last = len(steps) - 1
    return [step for at, step in enumerate(steps) if in_cell[at] or (at and in_cell[at - 1]) or at == last]


def _is_cell(log: CellLog, frame: FrameType) -> bool:
    return frame.f_globals is log.shell.user_global_ns


def _entry(log: CellLog, step: Step) -> str:
    frame, line = step
    # A module's name says as much as its path, without the user's folders.
    place = "Cell" if _is_cell(log, frame) else frame.f_globals.get("__name__", "?")
    function = "" if is_top_level(frame.f_code.co_name) else f", in {frame.f_code.co_name}"
    return f"{place}, line {line}{function}\n    {cut(_code(step), _LINE_LIMIT)}".rstrip()


def _code(step: Step) -> str:
    return linecache.getline(step[0].f_code.co_filename, step[1] or 0).strip()


def _variables(log: CellLog, source: str, steps: list[Step]) -> list[str]:
    """Those on the failing lines come first, innermost call first."""
    namespace = log.shell.user_ns
    found: dict[str, object] = {}

    def collect(code: str, scope: Mapping[str, object], suffix: str = "") -> None:
        for name in _NAME.findall(code):
            if name in scope and not inspect.ismodule(scope[name]):
                is_ipythons = (
                    name in log.shell.user_ns_hidden and log.shell.user_ns_hidden[name] is scope[name]
                )
                if not is_ipythons:
                    found.setdefault(name + suffix, scope[name])

    for step in reversed(steps):
        frame = step[0]
        if not _is_cell(log, frame):
            continue
        if frame.f_locals is not namespace:
            code = " ".join([_code(step), *frame.f_code.co_varnames])
            collect(code, frame.f_locals, f" (in {frame.f_code.co_name})")
        collect(" ".join(_globals_on_line(step)), namespace)
    collect(source, namespace)
    return [f"{name}: {outline(value)}" for name, value in list(found.items())[:_VARIABLES]]


def _globals_on_line(step: Step) -> list[str]:
    return [name for name in _NAME.findall(_code(step)) if name in step[0].f_code.co_names]
