"""`%load_ext nbprovider`. It only registers hooks: everything else is imported when first used."""

import re
import sys
from collections.abc import Callable
from typing import Any, cast
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import no_var_expand

from nbprovider.notebook.session import Session
from nbprovider.notebook.versions import Offer, add_completer
from nbprovider.runtime.stopping import keeping_swallowed_stops

# By name, so that nothing is imported for it.
_SCORES = "nbprovider.bulk.scoring.scores.Scores"

# Kept when the extension is unloaded, so that reloading it loses no conversation.
_sessions: WeakKeyDictionary[InteractiveShell, Session] = WeakKeyDictionary()
_undo: WeakKeyDictionary[InteractiveShell, list[Callable[[], object]]] = WeakKeyDictionary()


def load_ipython_extension(shell: InteractiveShell) -> None:
    if shell in _undo:
        return
    session = _sessions.setdefault(shell, Session(shell))

    @no_var_expand
    def llm(line: str, cell: str | None = None) -> Any:
        """Ask a language model with `%%llm`, or run a command with `%llm`. `%llm help` says more."""
        try:
            with keeping_swallowed_stops():
                if cell is None:
                    from nbprovider.notebook.line_magic import run_command

                    return run_command(session, line)
                from nbprovider.notebook.cell_magic import run_cell

                return run_cell(session, line, session.as_typed(cell))
        except KeyboardInterrupt as stop:
            # IPython shows this in place of a traceback through our code.
            vars(stop)["_render_traceback_"] = lambda: ["KeyboardInterrupt: stopped"]
            raise

    def complete(typed: str) -> Offer | None:
        if "%llm" not in typed:
            return None
        from nbprovider.notebook.completion import complete

        return complete(session, typed)

    shell.register_magic_function(llm, "line_cell")
    shell.input_transformers_cleanup.insert(0, _keep_as_typed)
    remove_completer = add_completer(shell, complete)
    shell.events.register("pre_run_cell", session.before_cell)
    shell.events.register("post_run_cell", session.after_cell)
    html = cast(Any, shell.display_formatter).formatters["text/html"]
    html.for_type(_SCORES, _scores_html)
    session.cells.install()
    session.book_calls_to_cell(is_in_history=True)
    _undo[shell] = [
        lambda: [magics.pop("llm", None) for magics in shell.magics_manager.magics.values()],
        lambda: shell.input_transformers_cleanup.remove(_keep_as_typed),
        remove_completer,
        lambda: shell.events.unregister("pre_run_cell", session.before_cell),
        lambda: shell.events.unregister("post_run_cell", session.after_cell),
        session.cells.uninstall,
        lambda: html.pop(_SCORES, None),
    ]


def unload_ipython_extension(shell: InteractiveShell) -> None:
    for step in _undo.pop(shell, ()):
        step()
    if loop := sys.modules.get("nbprovider.runtime.loop"):
        loop.shutdown()
    if database := sys.modules.get("nbprovider.store.database"):
        database.shutdown()


def sessions() -> list[Session]:
    """Of the shells that have the extension loaded."""
    return [_sessions[shell] for shell in _undo]


def _scores_html(scores: Any) -> str:
    from nbprovider.notebook.render.report import report_html

    return report_html(*scores.report())


def _keep_as_typed(lines: list[str]) -> list[str]:
    """Call the magic before IPython strips `>>>` from a body, or reads a final `?` as a request for help."""
    start = next((i for i, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), 0)
    if not lines or not (magic := re.match(r"\s*(%%?)llm(?:\s|$)", lines[start])):
        return lines
    line, body = lines[start][magic.end() :].strip(), "".join(lines[start + 1 :])
    if magic[1] == "%%":
        return [f"get_ipython().run_cell_magic('llm', {line!r}, {body or ' '!r})\n"]
    return lines if body.strip() else [f"get_ipython().run_line_magic('llm', {line!r})\n"]


# This keeps it out of the terminal's test for a finished cell, which would end `%%llm` at its first line.
vars(_keep_as_typed)["has_side_effects"] = True
