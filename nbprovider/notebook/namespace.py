"""From a `%%llm` line to the keywords of the Python API, by way of the user's variables."""

import sys
import typing
from collections import ChainMap
from typing import TYPE_CHECKING, Any, cast

from nbprovider.engine.options import BulkOptions
from nbprovider.errors import InputError
from nbprovider.messages import ToolCall
from nbprovider.notebook.cell_options import CellOptions
from nbprovider.notebook.render.outputs import shows_html
from nbprovider.notebook.session import Session

if TYPE_CHECKING:
    from nbprovider.context.described import Described

_LONGEST_APPROVAL_LINE = 200
# So that `-t Literal[...]` works without an import.
_TYPING_NAMES = {name: getattr(typing, name) for name in ("Annotated", "Any", "Literal", "Optional", "Union")}


def options_for(session: Session, line: CellOptions) -> BulkOptions:
    options: dict[str, Any] = dict(line.keywords, model=line.model)
    options["params"] = dict(options.get("params", ()))
    if not line.raw:
        given = {name: evaluate(session, text, f"--let {name}") for name, text in options.get("let", ())}
        options["let"] = ChainMap(given, session.shell.user_ns)
    if "type" in options:
        options["type"] = evaluate(session, options["type"], "--type")
    if "tools" in options:
        options["tools"] = [_tool(session, name) for name in options["tools"]]
        if shows_html(session.shell):
            from nbprovider.notebook.plotting_tools import showing_figures

            options["tools"] = showing_figures(options["tools"])
    if "approve" in options:
        if not session.can_ask_user:
            raise _nobody_to_ask()
        options["approve"] = _approve
    return cast(BulkOptions, options)


def unused_lets(line: CellOptions, body: str) -> "list[Described]":
    """Context with no text: a note for each `--let` name that nothing refers to."""
    if "let" not in line.keywords:
        return []
    from nbprovider.context.described import Described
    from nbprovider.context.template import Template

    used = (*Template(body).names, *Template(line.keywords.get("system", "")).names)
    notes = (
        f"--let {name} was not sent: nothing refers to @{name}."
        for name, _ in line.keywords["let"]
        if name not in used
    )
    return [Described("", (), note) for note in notes]


def evaluate(session: Session, expression: str, option: str) -> Any:
    """The value of an expression that the user wrote on the magic line."""
    namespace = session.shell.user_ns
    try:
        return eval(expression, _TYPING_NAMES | namespace if option == "--type" else namespace)
    except Exception as error:
        remedy = (
            "Run the cell that defines it."
            if isinstance(error, NameError)
            else "It must be a Python expression."
        )
        if option.startswith("--let") and isinstance(error, NameError | SyntaxError):
            remedy += f" For plain text, quote twice: {option}=\"'text'\"."
        raise InputError(f"{option}: {type(error).__name__}: {str(error)[:300]}", remedy) from None


def _tool(session: Session, name: str) -> Any:
    mcp = sys.modules.get("nbprovider.tools.mcp")
    servers = mcp.servers() if mcp else {}
    if name in servers:
        return servers[name]
    value = session.shell.user_ns.get(name)
    # These are also common names for data.
    if name in ("files", "web") and not callable(value):
        return name
    if name.isidentifier() and value is None:
        from nbprovider.spelling import nearest

        functions = [key for key, found in session.shell.user_ns.items() if callable(found)]
        match = nearest(name, (*functions, *servers, "files", "web"))
        remedy = f"Did you mean `{match}`?" if match else "Run the cell that defines it, or `%llm mcp add`."
        raise InputError(f"Unknown tool `{name}`.", remedy)
    return evaluate(session, name, "--tool")


def _approve(call: ToolCall) -> bool:
    # `repr` writes out control characters, so the model cannot disguise what it asks for.
    arguments = ", ".join(f"{repr(name)[1:-1]}={value!r}" for name, value in (call.arguments or {}).items())
    if len(arguments) > _LONGEST_APPROVAL_LINE:
        print(_in_full(call), flush=True)
        arguments = "the arguments above"
    try:
        return input(f"Run {call.name}({arguments})? [y/N] ").strip().lower() in ("y", "yes")
    except (EOFError, NotImplementedError):
        raise _nobody_to_ask() from None


def _in_full(call: ToolCall) -> str:
    """Text keeps its lines, behind a margin that sets it apart from ours."""
    lines = [f"{call.name} is called with:"]
    for name, value in (call.arguments or {}).items():
        if isinstance(value, str) and "\n" in value:
            lines += [f"  {name}:", *(f"    | {line}" for line in value.split("\n"))]
        else:
            lines.append(f"  {name}: {value!r}")
    return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


def _nobody_to_ask() -> InputError:
    return InputError(
        "--approve needs someone to answer, and nobody can here.", "Run it by hand, or leave it out."
    )
