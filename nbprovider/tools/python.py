"""`--tool python`: the model's code, run one step at a time."""

import ast
import sys
import traceback
from collections.abc import Mapping
from typing import Annotated, NoReturn

from pydantic import Field

from nbprovider.context.described import Described, cut
from nbprovider.context.literals import without_addresses
from nbprovider.messages import PYTHON_TOOL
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
_DESCRIPTION = (
    "Run Python on the user's variables. You get what it prints, the value of its last line, its figures, "
    "or a traceback. Names that you define stay for later calls. Work in short steps, and look at the data "
    "before you rely on it. The user approves each step. No magics, shell escapes or input()."
)


class PythonTool(Tool):
    """One turn's. It is no sandbox: the code can do whatever the user's could."""

    reports_own_output = True

    def __init__(self, variables: Mapping[str, object], earlier: Scratch | None = None) -> None:
        self.scratch = Scratch(variables, earlier)
        # The code that worked, and whether it left figures open.
        self._worked: list[tuple[str, bool]] = []
        self._capture = Capture(private=True)
        self._ours = {"input": _no_input, "exit": sys.exit, "quit": sys.exit, "display": self._display}

        super().__init__(self._run, name=PYTHON_TOOL, description=_DESCRIPTION)

    @property
    def introduction(self) -> Described:
        return Described(f"<variables>\n{self.scratch.listing()}\n</variables>\n")

    @property
    def cell(self) -> str:
        """The steps that worked, as one cell that gives the same results."""
        *earlier, (last, _) = self._worked or [("", False)]
        shown = [f"{code}\n{_SHOW_FIGURES}" if has_figures else code for code, has_figures in earlier]
        return "\n\n".join([*shown, last])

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
        names, done, failure = _names_in(tree), 0, ""
        try:
            self.scratch.take_copies(names)
            self.scratch.names.update(self._ours, __name__="__main__")
            with capture.watching(names):
                for statement in tree.body:
                    self._execute(statement, is_last=statement is tree.body[-1])
                    done += 1
        except (Exception, SystemExit, GeneratorExit, RunawayOutput) as error:
            failure = _short_traceback(error, code)
        except KeyboardInterrupt:
            if capture.text:
                print(printable(mask(capture.text)), flush=True)
            raise
        # What ran before a failure has had its effect, and later steps may rely on it.
        worked = _source_before(code, tree.body[done]) if done < len(tree.body) else code
        if done:
            self._worked.append((worked.strip("\n").rstrip(" ;"), capture.left_figures_open))
        text = "\n".join(filter(None, [capture.text, failure]))
        return Outcome(text, tuple(capture.pictures), is_error=bool(failure))

    def _execute(self, statement: ast.stmt, *, is_last: bool) -> None:
        if is_last and isinstance(statement, ast.Expr):
            value = eval(compile(ast.Expression(statement.value), _FILE, "eval"), self.scratch.names)
            if value is not None:
                self._display(value)
        else:
            exec(compile(ast.Module([statement], []), _FILE, "exec"), self.scratch.names)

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
