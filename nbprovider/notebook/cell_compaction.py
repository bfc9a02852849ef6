"""`%llm compact`: summarise the turns above, and leave a mark on the page that later cells go by."""

import functools

from nbprovider.context.described import count
from nbprovider.engine.conversation import continuing
from nbprovider.engine.prompting import new_run
from nbprovider.engine.steps import compact
from nbprovider.errors import InputError
from nbprovider.notebook.cell_magic import aborting
from nbprovider.notebook.cell_turn import CellTurn
from nbprovider.notebook.page.history import summary_id
from nbprovider.notebook.page.marks import ShownAnswer
from nbprovider.notebook.render.answer import answer_view
from nbprovider.notebook.render.outputs import TurnOutputs, is_captured
from nbprovider.notebook.session import Session
from nbprovider.runtime import bridge
from nbprovider.runtime.stopping import uninterrupted


def run_compact(session: Session, chat: str) -> None:
    turn = CellTurn(session, chat)
    if not (earlier := turn.earlier):
        raise InputError(f"Chat `{chat}` has no turns above this cell.", "Run this below them.")
    run = new_run("(This prompt is not sent.)", {"model": turn.latest_model})
    run = continuing(run, earlier, chat, turn.compacted_at | {len(earlier): ""})
    outputs = TurnOutputs(session.shell, summary_id(chat, turn.entries), ends_with="summary")
    view = answer_view(session.shell, outputs=outputs)
    with aborting(view, [run]):
        summary = bridge.follow(functools.partial(compact, run), view.show)
    with uninterrupted():
        view.finish(summary, notes=[f"cells below see this in place of {count(len(earlier), 'turn')}"])
        if not is_captured(session.shell):
            session.running.answers.append(ShownAnswer(outputs.turn_id, outputs.text, "summary"))
