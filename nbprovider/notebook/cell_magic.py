"""`%%llm`: parse the line, ask, show, and bind."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from nbprovider.costs.ledger import current_cell
from nbprovider.costs.spending import spending_text
from nbprovider.engine.answering import Answer
from nbprovider.engine.chat import PendingTurn
from nbprovider.engine.conversation import Conversation
from nbprovider.engine.formats import INSTRUCTIONS, code_blocks, content_of, is_python, joined_code
from nbprovider.engine.question import make_question
from nbprovider.engine.routing import Routing
from nbprovider.errors import InputError, NbProviderError
from nbprovider.events import Event, Notice
from nbprovider.notebook.cell_options import DEFAULT_CHAT, CellOptions, parse_cell_options
from nbprovider.notebook.namespace import options_for, unused_lets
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

_FIX = (
    "The notebook cell above failed. Explain the cause in a few sentences. "
    "Then give the whole corrected cell in one fenced Python block."
)


class Abortable(Protocol):
    def abort(self, ending: Any, spent: str, /) -> None: ...


def run_cell(session: Session, line: str, body: str) -> None:
    typed = _parse(line)
    current_cell.set(session.cell_label)
    context = [*_context(session, typed), *unused_lets(typed, body)]
    if typed.each is not None:
        from nbprovider.notebook.each import run_each

        run_each(session, typed, body, context)
    elif (reply := _ask(session, typed, body, context)) and typed.format == "code":
        _offer_code(session, reply, code_blocks(reply.text))


def run_fix(session: Session, line: str) -> None:
    """`%llm fix`. It stays out of the conversations unless one is named."""
    from nbprovider.notebook.failure import last_failure

    typed = _parse(line)
    typed.once = typed.chat is None
    remember_known_keys(load_config())
    failure = last_failure(session.cells)
    if reply := _ask(session, typed, _FIX, [*_context(session, typed), failure]):
        # Beside the mended cell, models quote the broken code and suggest short checks.
        blocks = code_blocks(reply.text)
        blocks.sort(key=lambda code: (code.strip() not in failure.text, len(code)))
        _offer_code(session, reply, blocks[-1:])


def _parse(line: str) -> CellOptions:
    typed = parse_cell_options(line)
    if typed.model_follows and follows_active(load_config(), typed.model):
        raise InputError(
            f"`{str(typed.model)[:40]}` would be the model, as {typed.model_follows} takes one word.",
            'Quote a value with spaces, as in -s "Be brief", or repeat the option. A model goes first.',
        )
    return typed


@contextlib.contextmanager
def aborting(view: Abortable, routings: Sequence[Routing]) -> Iterator[None]:
    """Leave what was shown on screen, and say how it ended and what it cost."""
    try:
        yield
    except BaseException as error:
        view.abort("stopped" if isinstance(error, KeyboardInterrupt) else "failed", _spent(routings))
        raise


def _spent(routings: Iterable[Routing]) -> str:
    return spending_text([call for routing in routings for call in routing.calls])


def _ask(session: Session, typed: CellOptions, body: str, context: "list[Described]") -> Reply | None:
    instruction = INSTRUCTIONS[typed.format or "markdown"]
    question = make_question(body, options_for(session, typed), context=context, instruction=instruction)
    if typed.once:
        turn = PendingTurn(question, Conversation(), None)
    else:
        name = typed.chat or DEFAULT_CHAT
        turn = PendingTurn(question, session.chat(name), name, session.claim_turn(name))
    if typed.dry_run:
        from nbprovider.notebook.dry_run import show_dry_run

        show_dry_run(session, turn.question, turn.history, [typed.model, *typed.vs])
        return None
    if typed.vs:
        return _compare(session, typed, turn)

    view = answer_view(session.shell, format=_display_format(typed))
    with aborting(view, [turn.routing]):
        answered = bridge.follow(turn.run, view.show)
    # The variable, the history and the screen change together.
    with uninterrupted():
        if typed.output:
            session.shell.user_ns[typed.output] = _value(typed, answered.reply)
        view.finish(answered.reply, notes=_record(typed, turn, answered))
    return answered.reply


def _compare(session: Session, typed: CellOptions, turn: PendingTurn) -> Reply | None:
    from nbprovider.engine.compare import Comparison, distinct
    from nbprovider.notebook.render.columns import columns_view

    comparison = Comparison(turn, [typed.model, *typed.vs])
    bridge.run(comparison.check)
    view = columns_view(session.shell, comparison.labels, format=_display_format(typed))

    def show(batch: list[tuple[int, Event | NbProviderError]]) -> None:
        view.show([(index, item) for index, item in batch if not isinstance(item, NbProviderError)])
        for index, item in batch:
            if isinstance(item, NbProviderError):
                view.fail(index, item)

    with aborting(view, comparison.routings):
        if turn.question.notes:
            show([(0, Notice(note)) for note in turn.question.notes])
        first, *_ = results = bridge.follow(comparison.run, show)
        replies = [result.reply for result in results if isinstance(result, Answer)]
        if isinstance(first, NbProviderError) and not replies:
            raise first
    with uninterrupted():
        if typed.output:
            names = distinct([reply.model for reply in replies])
            values = [_value(typed, reply) for reply in replies]
            session.shell.user_ns[typed.output] = dict(zip(names, values, strict=True))
        lost = _spent(
            r for r, end in zip(comparison.routings, results, strict=True) if not isinstance(end, Answer)
        )
        notes = [f"failed: {lost}"] if lost else []
        if isinstance(first, NbProviderError):
            view.finish(
                notes=notes + ([] if typed.once else ["the first model failed, so the chat is unchanged"])
            )
            return None
        view.finish(notes=notes + _record(typed, turn, first))
    return first.reply


def _context(session: Session, typed: CellOptions) -> "list[Described]":
    if typed.cells is None:
        return []
    from nbprovider.notebook.recent_cells import recent_cells

    remember_known_keys(load_config())
    return [recent_cells(session.cells, typed.cells)]


def _record(typed: CellOptions, turn: PendingTurn, answered: Answer) -> list[str]:
    """Enter the turn in its chat, and say what the footer should tell of that."""
    notes = [f"chat {typed.chat}"] if typed.chat else []
    if earlier := len(turn.earlier):
        notes.append(f"{earlier} earlier turn{'s' * (earlier > 1)}" + " sent" * (not answered.reply.replayed))
    if left := turn.record(answered):
        notes.append(f"{left} later turn{'s' * (left > 1)} left the history until run again")
    return notes


def _display_format(typed: CellOptions) -> str:
    return "json" if typed.type is not None else typed.format or "markdown"


def _value(typed: CellOptions, reply: Reply) -> Any:
    return reply.value if typed.type is not None else content_of(reply.text, typed.format or "markdown")


def _offer_code(session: Session, reply: Reply, blocks: list[str]) -> None:
    """Put the code in a new cell, unexecuted, unless the reply was cut short or holds none."""
    from nbprovider.report import printable

    code = joined_code(blocks, reply.text)
    if reply.stop == "end" and (blocks or is_python(code)):
        session.shell.set_next_input(printable(code), replace=False)
