"""`%%llm`: parse the line, ask, show, and bind."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from nbprovider.costs.bill import Bill
from nbprovider.engine.conversation import continuing, tools_left_behind
from nbprovider.engine.formats import INSTRUCTIONS, code_blocks, content_of, is_python, joined_code
from nbprovider.engine.prompting import new_run
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer
from nbprovider.errors import InputError, MalformedOutput, NbProviderError
from nbprovider.events import Event
from nbprovider.notebook.cell_options import CellOptions, parse_cell_options
from nbprovider.notebook.cell_turn import CellTurn
from nbprovider.notebook.namespace import options_for, python_for, unused_lets
from nbprovider.notebook.render.answer import answer_view
from nbprovider.notebook.session import Session
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import follows_active
from nbprovider.reply import Reply
from nbprovider.runtime import bridge
from nbprovider.runtime.stopping import uninterrupted

if TYPE_CHECKING:
    from nbprovider.context.described import Described
    from nbprovider.tools.python import PythonTool

_FIX = (
    "The notebook cell above failed. Explain the cause in a few sentences. "
    "Then give the whole corrected cell in one fenced Python block."
)
# It asks once, and its answer is prose with a cell in it.
_NOT_FOR_FIX = {"--each", "--type", "--format"}


class Abortable(Protocol):
    def abort(self, ending: Any, spent: str, /) -> None: ...


def run_cell(session: Session, line: str, body: str) -> None:
    typed = _parse(line)
    turn = CellTurn(session, typed.chat_name, typed.above)
    context = [*_context(session, typed, turn), *unused_lets(typed, body, turn.earlier)]
    if typed.each is not None:
        from nbprovider.notebook.each import run_each

        run_each(session, typed, body, context)
    elif (reply := _ask(session, typed, turn, body, context)) and typed.format == "code":
        _offer_code(session, reply, code_blocks(reply.text))


def run_fix(session: Session, line: str) -> None:
    """`%llm fix`. It stays out of the conversations unless one is named."""
    from nbprovider.notebook.failure import last_failure
    from nbprovider.notebook.mending import mended_cell

    typed = _parse(line)
    if refused := sorted(typed.flags & _NOT_FOR_FIX):
        raise InputError(f"`%llm fix` takes no {refused[0]}.", "Leave it out, or ask in a `%%llm` cell.")
    typed.once = typed.chat is None
    remember_known_keys(load_config())
    failure, failed = last_failure(session.cells), session.cells.failed
    if failed is None or failed.id in session.runs.deleted_at:
        raise InputError(
            "The cell that failed has been deleted or cut.", "If you still have it, run it again first."
        )
    turn = CellTurn(session, typed.chat_name, typed.above)
    context = [*_context(session, typed, turn), *unused_lets(typed, _FIX, turn.earlier), failure]
    if reply := _ask(session, typed, turn, _FIX, context):
        mended = mended_cell(failed.source, code_blocks(reply.text))
        _offer_code(session, reply, [mended] if mended else [])


def _parse(line: str) -> CellOptions:
    typed = parse_cell_options(line)
    if typed.model_follows and follows_active(load_config(), typed.model):
        raise InputError(
            f"`{str(typed.model)[:40]}` would be the model, as {typed.model_follows} takes one word.",
            'Quote a value with spaces, as in -s "Be brief", or repeat the option. A model goes first.',
        )
    return typed


@contextlib.contextmanager
def aborting(view: Abortable, runs: Sequence[Run]) -> Iterator[None]:
    """Leave what was shown on screen, and say how it ended and what it cost."""
    try:
        yield
    except BaseException as error:
        view.abort("stopped" if isinstance(error, KeyboardInterrupt) else "failed", _spent(runs))
        raise


def _spent(runs: Iterable[Run]) -> str:
    return str(Bill(call for run in runs for call in run.calls))


def _ask(
    session: Session, typed: CellOptions, turn: CellTurn, body: str, context: "list[Described]"
) -> Reply | None:
    instruction = INSTRUCTIONS[typed.format or "markdown"]
    options = options_for(session, typed)
    python = python_for(session, typed, options, turn.earlier)
    run = new_run(body, options, context=context, instruction=instruction, python=python)
    run = continuing(run, turn.earlier, turn.chat, turn.compacted_at) if turn.chat else run
    run = replace(run, notes=(*turn.notes(), *run.notes))

    runs = [run]
    if typed.vs:
        from nbprovider.engine.compare import runs_beside

        runs = runs_beside(run, typed.vs)
    if typed.dry_run:
        from nbprovider.notebook.dry_run import show_dry_run

        show_dry_run(session, runs)
        return None
    if typed.vs:
        return _compare(session, typed, turn, runs)

    with _offering_steps(session, typed, python):
        return _answer(session, typed, turn, run)


def _answer(session: Session, typed: CellOptions, turn: CellTurn, run: Run) -> Reply:
    view, runs = answer_view(session.shell, _display_format(typed), turn.outputs), [run]
    with aborting(view, runs):
        reply = bridge.follow(functools.partial(answer, run), view.show)
    # The variable, the history and the screen change together.
    with turn.saving(runs), uninterrupted():
        if typed.output and _is_answer(reply):
            session.shell.user_ns[typed.output] = _value(typed, reply)
        view.finish(reply, notes=[*turn.footer_notes(reply), *tools_left_behind(run, turn.earlier)])
        turn.record(run, reply, _display_format(typed))
    if typed.output and not _is_answer(reply):
        raise MalformedOutput(
            f"{reply.model} gave no answer to bind, so `{typed.output}` is unchanged.",
            f"The footer says why. Run the cell again{' with --fresh' * bool(run.store)}, reword it, "
            "or raise --max-tokens.",
        )
    return reply


def _compare(session: Session, typed: CellOptions, turn: CellTurn, runs: list[Run]) -> Reply | None:
    from nbprovider.engine.compare import answer_all, check_all, distinct
    from nbprovider.notebook.render.columns import columns_view

    view = columns_view(
        session.shell, bridge.run(lambda: check_all(runs)), _display_format(typed), turn.outputs
    )

    def show(batch: list[tuple[int, Event | NbProviderError]]) -> None:
        view.show([(index, item) for index, item in batch if not isinstance(item, NbProviderError)])
        for index, item in batch:
            if isinstance(item, NbProviderError):
                view.fail(index, item)

    with aborting(view, runs):
        first, *_ = results = bridge.follow(functools.partial(answer_all, runs), show)
        replies = [result for result in results if isinstance(result, Reply)]
        if isinstance(first, NbProviderError) and not replies:
            raise first
    with turn.saving(runs), uninterrupted():
        if typed.output:
            answers = list(filter(_is_answer, replies))
            names = distinct([reply.model for reply in answers])
            values = [_value(typed, reply) for reply in answers]
            session.shell.user_ns[typed.output] = dict(zip(names, values, strict=True))
        lost = _spent(run for run, end in zip(runs, results, strict=True) if not isinstance(end, Reply))
        notes = [f"failed: {lost}"] if lost else []
        if isinstance(first, NbProviderError):
            view.finish(
                notes=notes + ([] if typed.once else ["the first model failed, so the chat is unchanged"])
            )
            return None
        view.finish(notes=notes + turn.footer_notes(first))
        turn.record(runs[0], first, _display_format(typed))
    return first


def _context(session: Session, typed: CellOptions, turn: CellTurn) -> "list[Described]":
    if typed.above:
        remember_known_keys(load_config())
        return [turn.cells_above()]
    if typed.cells is None:
        return []
    from nbprovider.notebook.recent_cells import recent_cells

    remember_known_keys(load_config())
    return [recent_cells(session.cells, typed.cells)]


def _display_format(typed: CellOptions) -> str:
    return "json" if "type" in typed.keywords else typed.format or "markdown"


def _is_answer(reply: Reply) -> bool:
    """Text cut at the user's own limit is one, as it is in a row."""
    return reply.stop in ("end", "length") and bool(reply.text.strip() or reply.message.attachments)


def _value(typed: CellOptions, reply: Reply) -> Any:
    if "type" in typed.keywords:
        return reply.value
    if reply.message.attachments and not reply.text.strip():
        return reply.message.attachments[0]
    return content_of(reply.text, typed.format or "markdown")


def _offer_code(session: Session, reply: Reply, blocks: list[str]) -> None:
    """Put the code in a new cell, unexecuted, unless the reply was cut short or holds none."""
    code = joined_code(blocks, reply.text)
    if reply.stop == "end" and (blocks or is_python(code)):
        _offer_cell(session, code)


@contextlib.contextmanager
def _offering_steps(session: Session, typed: CellOptions, python: "PythonTool | None") -> Iterator[None]:
    """Those that worked, however the block ends. Where no cell can be added they are drawn together."""
    # Front ends add no cell after one that failed.
    has_failed = True
    try:
        yield
        has_failed = False
    finally:
        if python and python.cell:
            from nbprovider.notebook.render.report import show_report
            from nbprovider.report import Code, printable

            lets = [f"{name} = {expression}" for name, expression in typed.keywords.get("let", ())]
            code = printable("\n".join([*lets, python.cell]))
            if not has_failed:
                _offer_cell(session, code)
            if has_failed or not session.can_add_cell:
                show_report(session.shell, "The steps that worked, as one cell:", Code(code, "python"))


def _offer_cell(session: Session, code: str) -> None:
    from nbprovider.report import printable

    session.shell.set_next_input(printable(code), replace=False)
