"""The turn that a cell takes: what it sees of the page, and how its answer is kept."""

import contextlib
from collections.abc import Iterator, Sequence

from nbprovider.context.described import Described, count
from nbprovider.engine.conversation import new_turn_id, turn_of
from nbprovider.engine.run import Run
from nbprovider.messages import Json
from nbprovider.notebook.cell_options import DEFAULT_CHAT
from nbprovider.notebook.page.history import PageTurn, compacted_at, notes_on, turns_on
from nbprovider.notebook.page.kept import KeptTurn, digest
from nbprovider.notebook.page.marks import ShownAnswer
from nbprovider.notebook.page.model import PageCell
from nbprovider.notebook.page.rebuild import prompt_cell
from nbprovider.notebook.render.outputs import TurnOutputs, is_captured, shows_html
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.session import Session
from nbprovider.reply import Reply
from nbprovider.report import Caveat


def turns_in(session: Session, cells: Sequence[PageCell]) -> list[PageTurn]:
    return turns_on(cells, session.kept, session.reader.file.path())


class CellTurn:
    """With no `chat`, it sees no history and enters none."""

    def __init__(self, session: Session, chat: str | None, above: bool = False) -> None:
        self._session, self.chat = session, chat
        self.outputs = TurnOutputs(session.shell, new_turn_id())
        self._page = session.page(every_cell=above) if chat or above else None
        cells = self._page.above if self._page and chat else []
        entries = turns_in(session, cells)
        self.entries = [entry for entry in entries if entry.chat == chat]
        self.compacted_at = compacted_at(entries, chat or "")
        self.earlier = [entry.turn for entry in self.entries if entry.turn]
        self._unsaved: KeptTurn | None = None

    @property
    def latest_model(self) -> str | None:
        """As the cell of the latest turn names it. None is the Active model."""
        cells = (prompt_cell(entry.cell.source) for entry in reversed(self.entries) if entry.turn)
        return next((cell.options.model for cell in cells if cell), None)

    def notes(self) -> list[str]:
        """To be read before the answer."""
        notes = [*(self._page.doubts if self._page else ()), *notes_on(self.entries)]
        if (problem := self._session.kept.problem) and any(e.state == "rebuilt" for e in self.entries):
            notes.append(f"The store of turns cannot be used: {problem}.")
        return notes

    def footer_notes(self, reply: Reply) -> list[str]:
        notes = [] if self.chat in (None, DEFAULT_CHAT) else [f"chat {self.chat}"]
        if not self._page or not self.earlier:
            return notes
        note = count(len(self.earlier), "earlier turn") + " sent" * (not reply.replayed)
        runs = self._session.runs
        if self._page.known_from == "saved file":
            note += ", from the page as last saved"
        elif self._page.known_from == "run order" and runs.running.cell_id and not runs.is_running_all:
            note += ", in the order of running"
        return [*notes, note]

    def cells_above(self) -> Described:
        from nbprovider.notebook.page.above import cells_above

        in_history = {id(entry.cell) for entry in self.entries if entry.turn}
        return cells_above(self._page or self._session.page(every_cell=True), in_history, self._session.cells)

    def record(self, run: Run, reply: Reply, format: str) -> None:
        """Once the answer is drawn. Only this changes the history, so a failure does not."""
        session, turn_id, text = self._session, self.outputs.turn_id, self.outputs.text
        source = session.running.source
        kept = KeptTurn(
            turn_of(run, reply, turn_id), reply, self.chat, format, source, digest(source), digest(text), []
        )
        session.kept.add(kept, replaces=session.running.former_turn_ids)
        if not is_captured(session.shell):
            session.running.answers.append(ShownAnswer(turn_id, text))
        self._unsaved = kept

    @contextlib.contextmanager
    def saving(self, runs: Sequence[Run]) -> Iterator[None]:
        """Stores what the block records, even after a Stop. Another Stop ends the wait for the disk."""
        try:
            yield
        finally:
            self._save(runs)

    def _save(self, runs: Sequence[Run]) -> None:
        session, kept = self._session, self._unsaved
        if kept is None:
            return
        for run in runs:
            kept.replay_records.extend(_replay_records(run))
        # A terminal leaves no page that could ask for the turn again.
        if runs[0].choice.config.keep_turns and shows_html(session.shell):
            session.kept.save(kept)
            if (problem := session.kept.problem) and not session.kept.has_failed_to_save:
                session.kept.has_failed_to_save = True
                effect = "After a restart, the chat goes on from the text on the page."
                show_report(session.shell, Caveat(f"Turns cannot be stored: {problem}. {effect}"))


def _replay_records(run: Run) -> list[tuple[str, Json]]:
    from nbprovider.store.answers import Store

    store = Store(run.choice)
    whole = [(request, reply) for request, reply in run.unstored if not reply.cut_by_budget]
    return [(store.key(request, run.salt), store.record_of(reply)) for request, reply in whole]
