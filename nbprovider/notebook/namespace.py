"""From a `%%llm` line to the keywords of the Python API, by way of the user's variables."""

import sys
import typing
from collections import ChainMap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from nbprovider.engine.conversation import Turn, inherited_scratch, inherits_python
from nbprovider.engine.options import BulkOptions, Options
from nbprovider.engine.prompting import names_python
from nbprovider.errors import InputError
from nbprovider.messages import BUILT_IN_TOOLS
from nbprovider.notebook.cell_options import CellOptions
from nbprovider.notebook.session import Session

if TYPE_CHECKING:
    from nbprovider.context.described import Described
    from nbprovider.tools.python import PythonTool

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
    if "approve" in options:
        from nbprovider.notebook.consent import Consent, nobody_to_ask

        if not session.can_ask_user:
            raise nobody_to_ask()
        options["approve"] = Consent(for_code=True, for_other_tools=True)
    return cast(BulkOptions, options)


def unused_lets(line: CellOptions, body: str, earlier: Sequence[Turn] = ()) -> "list[Described]":
    """Context with no text: a note for each `--let` name that nothing refers to. Code can use any."""
    if "let" not in line.keywords or names_python(line.keywords.get("tools")) or inherits_python(earlier):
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
    if name in BUILT_IN_TOOLS and not callable(value):
        return name
    if name.isidentifier() and value is None:
        from nbprovider.spelling import nearest

        functions = [key for key, found in session.shell.user_ns.items() if callable(found)]
        match = nearest(name, (*functions, *servers, *BUILT_IN_TOOLS))
        remedy = f"Did you mean `{match}`?" if match else "Run the cell that defines it, or `%llm mcp add`."
        raise InputError(f"Unknown tool `{name}`.", remedy)
    return evaluate(session, name, "--tool")


def python_for(
    session: Session, line: CellOptions, options: Options, earlier: Sequence[Turn]
) -> "PythonTool | None":
    """The tool, if the line names it or the chat has had it. Its consent is put in `options`."""
    if not (names_python(options.get("tools")) or (inherits_python(earlier) and not line.vs)):
        if line.yes:
            raise InputError("--yes needs --tool python, in this cell or an earlier one of its chat.")
        return None
    from nbprovider.notebook.consent import Consent
    from nbprovider.tools.python import PythonTool

    if not (line.yes or line.dry_run or session.can_ask_user):
        raise InputError(
            "The model's code is shown and asked for, and nobody can answer here. Nothing was sent.",
            "Run the cell by hand, or add --yes to run whatever the model writes.",
        )
    options["approve"] = Consent(for_code=not line.yes, for_other_tools="approve" in line.keywords)
    shell, given = session.shell, options.get("let") or session.shell.user_ns
    # IPython's own names, which include its `exit`; and the answer of this cell's last run.
    variables = {
        name: value
        for name, value in given.items()
        if shell.user_ns_hidden.get(name, given) is not value and name != line.output
    }
    return PythonTool(variables, inherited_scratch(earlier), home=shell.user_ns)
