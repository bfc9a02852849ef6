"""`--tool python`: the model's code, run one step at a time."""

import ast
import sys
import traceback
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, NoReturn

from pydantic import Field

from nbprovider.context.described import Described, cut, is_a
from nbprovider.context.literals import without_addresses
from nbprovider.messages import PYTHON_TOOL, VARIABLES_TAG
from nbprovider.redaction import mask
from nbprovider.report import printable
from nbprovider.tools.capture import Capture, RunawayOutput
from nbprovider.tools.results import Outcome
from nbprovider.tools.scratch import Scratch
from nbprovider.tools.tool import Tool

# All of it is shown for consent, so it must be readable.
MAX_CODE_CHARACTERS = 20_000
_LONGEST_VALUE, _LONGEST_ERROR = 8_000, 2_000
_FILE = "<step>"
_FRAMES_SHOWN = 4
_SHOW_FIGURES = "import matplotlib.pyplot as plt\n\nplt.show()"
# Statements that can change things before they fail.
_BLOCKS = (ast.For, ast.While, ast.With, ast.If, ast.Try)
_HALF_RUN = "# This failed part of the way, and the next steps saw what it had done."
_DESCRIPTION = (
    "Run Python on the user's variables. You get what it prints, the value of its last line, its figures, "
    "or a traceback. Names that you define stay for later calls. Work in short steps, and look at the data "
    "before you rely on it. The user approves each step. No magics, shell escapes or input()."
)


class _Step(NamedTuple):
    """Code that worked."""

    as_written: str
    # A cell shows the value of its last line alone, and its figures only when it ends.
    in_mid_cell: str


class PythonTool(Tool):
    """One turn's. It is no sandbox: the code can do whatever the user's could."""

    reports_own_output = True

    def __init__(
        self, variables: Mapping[str, object], earlier: Scratch | None = None, home: object = None
    ) -> None:
        self.scratch = Scratch(variables, earlier, variables if home is None else home)
        self._worked: list[_Step] = []
        self._capture = Capture(private=True)
        self._ours = {"input": _no_input, "exit": sys.exit, "quit": sys.exit, "display": self._display}

        super().__init__(self._run, name=PYTHON_TOOL, description=_DESCRIPTION)

    @property
    def introduction(self) -> Described:
        return Described(f"{VARIABLES_TAG}{self.scratch.listing()}\n</variables>\n")

    @property
    def cell(self) -> str:
        """The steps that worked, as one cell that gives the same results."""
        earlier, last = self._worked[:-1], self._worked[-1:]
        steps = [step.in_mid_cell for step in earlier] + [step.as_written for step in last]
        return "\n\n".join(filter(None, steps))

    def finished(self) -> Scratch:
        """For the next turn."""
        self.scratch.finish(ours={*self._ours, "__name__", "__builtins__"})
        return self.scratch

    def _run(self, code: Annotated[str, Field(max_length=MAX_CODE_CHARACTERS)]) -> Outcome:
        try:
            tree = ast.parse(code, _FILE)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return Outcome(_short_traceback(error, code), is_error=True)
        capture = self._capture = Capture(private=True)
        names, done, failure, value = _names_in(tree), 0, "", None
        try:
            self.scratch.take_copies(names)
            self.scratch.names.update(self._ours, __name__="__main__")
            with capture.watching(names), self.scratch.as_main_module():
                for statement in tree.body:
                    value = self._execute(statement, is_last=statement is tree.body[-1])
                    done += 1
        except (Exception, SystemExit, GeneratorExit, RunawayOutput) as error:
            failure = _short_traceback(error, code)
        except KeyboardInterrupt:
            if capture.text:
                print(printable(mask(capture.text)), flush=True)
            raise
        # What ran before a failure has had its effect, and later steps may rely on it.
        if any(step := _step(code, tree.body, done, value, capture.left_figures_open)):
            self._worked.append(step)
        text = "\n".join(filter(None, [capture.text, failure]))
        return Outcome(text, tuple(capture.pictures), is_error=bool(failure))

    def _execute(self, statement: ast.stmt, *, is_last: bool) -> object:
        """Returns the value that was shown, if any."""
        if is_last and isinstance(statement, ast.Expr):
            value = eval(compile(ast.Expression(statement.value), _FILE, "eval"), self.scratch.names)
            if value is not None:
                self._display(value)
            return value
        exec(compile(ast.Module([statement], []), _FILE, "exec"), self.scratch.names)
        return None

    def _display(self, *values: object) -> None:
        for value in values:
            if not self._capture.add_picture(value):
                self._capture.write(cut(without_addresses(repr(value)), _LONGEST_VALUE) + "\n")


def _no_input(*_: object) -> NoReturn:
    raise RuntimeError("input() is not available here. Ask the user in your answer.")


def _names_in(tree: ast.Module) -> set[str]:
    """Strings count, as in `globals()["df"]`, and so do imported modules."""
    names: set[str] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                names.add(name)
            case ast.Constant(value=str(text)):
                names.update(text.replace(".", " ").replace("[", " ").split()[:100])
    return names


def _step(code: str, statements: list[ast.stmt], done: int, value: object, has_figures: bool) -> _Step:
    worked = _source_before(code, statements[done]) if done < len(statements) else code
    shown = worked = worked.strip("\n").rstrip(" ;")
    if value is not None and not (has_figures and _is_drawn(value)):
        last = statements[-1]
        expression = ast.get_source_segment(code, last)
        if isinstance(last, ast.Expr) and isinstance(last.value, ast.Tuple | ast.NamedExpr):
            expression = ast.unparse(last.value)
        shown = f"{_source_before(code, last)}display({expression})".strip("\n")
    elif done < len(statements) and isinstance(statements[done], _BLOCKS):
        handler = ast.ExceptHandler(ast.Name("Exception"), None, [ast.Pass()])
        guarded = ast.unparse(ast.Try([statements[done]], [handler], [], []))
        shown = f"{worked}\n{_HALF_RUN}\n{guarded}".strip("\n")
    return _Step(worked, f"{shown}\n{_SHOW_FIGURES}" if shown and has_figures else shown)


def _is_drawn(value: Any) -> bool:
    """What a plotting call returns, such as axes, a title or a list of lines."""
    if is_a(value, "numpy", "ndarray"):
        value = list(value.flat[:1])
    first = value[0] if isinstance(value, list) and value else value
    return is_a(first, "matplotlib.artist", "Artist")


def _source_before(code: str, statement: ast.stmt) -> str:
    start = min([statement, *getattr(statement, "decorator_list", ())], key=lambda node: node.lineno)
    *whole, partial = code.encode().splitlines(keepends=True)[: start.lineno]
    return b"".join([*whole, partial[: statement.col_offset]]).decode()


def _short_traceback(error: BaseException, code: str) -> str:
    """Only the model's own lines: those of libraries are long, and name the user's folders."""
    lines = code.splitlines()
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _FILE]
    # A function from an earlier step has line numbers of that step.
    told = [
        f"  line {frame.lineno}: {lines[frame.lineno - 1].strip()}"
        if frame.name == "<module>" and frame.lineno
        else f"  in {frame.name}(), line {frame.lineno}"
        for frame in frames[:1] + frames[1:][-_FRAMES_SHOWN:]
    ]
    reason = without_addresses("".join(traceback.format_exception_only(error)).strip())
    return "\n".join(["Traceback:", *told, cut(reason, _LONGEST_ERROR)])
