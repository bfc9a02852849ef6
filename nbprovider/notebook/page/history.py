"""The one rule: a cell sees the finished turns of its chat that stand above it, as they are shown."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from nbprovider.context.described import count
from nbprovider.engine.conversation import Turn
from nbprovider.notebook.cell_options import DEFAULT_CHAT
from nbprovider.notebook.page.kept import KeptTurn, KeptTurns, digest
from nbprovider.notebook.page.marks import ShownAnswer
from nbprovider.notebook.page.model import PageCell
from nbprovider.notebook.page.rebuild import edited, prompt_cell, rebuilt, repeated, visible_text

State = Literal["kept", "edited", "rebuilt", "unfinished", "unanswered", "unreadable", "forgotten", "summary"]

_RESET = re.compile(r"""^%llm[ \t]+reset\b[ \t]*["']?([^"'#\r\n]*)""", re.MULTILINE)
_MOST_NAMES = 8
_HALF_ID = 16
_NOTES: dict[State, str] = {
    "edited": "Edited since the answer came, and sent as edited: {} above.",
    "rebuilt": "Not stored on this machine, and sent as the text on the page: {} above.",
    "unfinished": "Unfinished on the page, and not sent: {} above. `%llm show` draws the rest.",
    "unanswered": "Not sent, since the model gave no answer: {} above.",
    "unreadable": "Not sent, since the page does not show both prompt and answer: {} above.",
}


class PageTurn(NamedTuple):
    id: str
    # None for an answer that is in no chat.
    chat: str | None
    state: State
    cell: PageCell
    # None if it is not sent.
    turn: Turn | None = None
    # The names and options in its prompt whose content is no longer there.
    lost: Sequence[str] = ()
    # What `%llm compact` shows.
    summary: str = ""


def turns_on(cells: Sequence[PageCell], kept: KeptTurns, notebook: Path | None) -> list[PageTurn]:
    """Those of every chat, in page order."""
    kept.load({_id_of(cell, answer) for cell in cells for answer in cell.answers})
    found: list[PageTurn] = []
    seen: set[str] = set()
    for cell, answers in zip(cells, _with_redrawn(cells, kept), strict=True):
        for answer in answers:
            turn_id = _id_of(cell, answer)
            if not (entry := _read(turn_id, cell, answer, kept.by_id.get(turn_id))):
                continue
            if kept.is_forgotten(turn_id, notebook):
                entry = _forgotten(entry)
            elif entry.turn and entry.turn.is_unanswered:
                entry = entry._replace(state="unanswered", turn=None)
            elif entry.turn and turn_id in seen:
                entry = entry._replace(turn=repeated(entry.turn))
            seen.add(turn_id)
            found.append(entry)
        if chats := _chats_reset_by(cell):
            # Of a turn that was made here and never forgotten, we know that it is newer than the reset.
            found = [
                _forgotten(entry)
                if entry.chat in chats and (entry.id in kept.resets or entry.id not in kept.by_id)
                else entry
                for entry in found
            ]
    return found


def summary_id(chat: str, above: Sequence[PageTurn]) -> str:
    """It marks the output of `%llm compact`. One half tells its chat, the other the turns that it covers."""
    covered = [entry.id + digest(entry.cell.source) for entry in above if entry.turn and entry.chat == chat]
    return digest(f"summary of {chat}")[:_HALF_ID] + digest("".join(covered))[:_HALF_ID]


def compacted_at(entries: Sequence[PageTurn], chat: str) -> dict[int, str]:
    """For each `%llm compact` of this chat, how many of its turns stand above, and the summary shown.

    That is blank if the turns have changed since it was written.
    """
    summaries, turns = {}, 0
    for position, entry in enumerate(entries):
        turns += entry.chat == chat and entry.turn is not None
        if turns and entry.state == "summary":
            current = summary_id(chat, entries[:position])
            if entry.id[:_HALF_ID] == current[:_HALF_ID]:
                summaries[turns] = entry.summary if entry.id == current else ""
    return summaries


def notes_on(entries: Sequence[PageTurn]) -> list[str]:
    """Wherever what is sent is not simply what was asked and answered."""
    states = Counter(entry.state for entry in entries)
    notes = [note.format(count(states[state], "turn")) for state, note in _NOTES.items() if states[state]]
    if lost := [*dict.fromkeys(name[:60] for entry in entries if entry.turn for name in entry.lost)]:
        names = ", ".join(lost[:_MOST_NAMES]) + ", …" * (len(lost) > _MOST_NAMES)
        notes.append(f"Sent without the content of {names}, which was not kept.")
    return notes


def _read(turn_id: str, cell: PageCell, answer: ShownAnswer, kept: KeptTurn | None) -> PageTurn | None:
    if answer.state == "summary":
        return PageTurn(turn_id, None, "summary", cell, summary=visible_text(answer.text, answer.html))
    if answer.state == "unfinished":
        # With no turn behind it, it was stopped or failed, and says so itself.
        return kept and PageTurn(turn_id, kept.chat, "unfinished", cell)
    # An id alone proves nothing: the answer beside it must be the one that was kept.
    if kept and answer.state == "finished" and digest(answer.text) != kept.answer_digest:
        kept = None
    if kept and digest(cell.source) == kept.source_digest:
        return PageTurn(turn_id, kept.chat, "kept", cell, kept.turn)

    if not (prompt := prompt_cell(cell.source)):
        if kept:
            return PageTurn(turn_id, kept.chat, "unreadable", cell)
        # Other code may show a line like our footer, and `%llm fix` is usually in no chat.
        is_turn = (answer.turn_id or "run_cell_magic" in cell.source) and "%llm fix" not in cell.source
        return PageTurn(turn_id, DEFAULT_CHAT, "unreadable", cell) if is_turn else None
    if kept and (before := prompt_cell(kept.source)):
        changed, lost = edited(kept.turn, before, prompt)
        return PageTurn(
            turn_id,
            prompt.options.chat_name,
            "kept" if changed == kept.turn else "edited",
            cell,
            changed,
            lost,
        )
    turn, lost = rebuilt(turn_id, prompt, answer)
    return PageTurn(turn_id, prompt.options.chat_name, "rebuilt" if turn else "unreadable", cell, turn, lost)


def _with_redrawn(cells: Sequence[PageCell], kept: KeptTurns) -> list[list[ShownAnswer]]:
    """Each cell's answers. One that `%llm show` drew again completes the cell that asked for it."""
    answers = [[answer for answer in cell.answers if answer.state != "redrawn"] for cell in cells]
    for position, cell in enumerate(cells):
        for redrawn in dict.fromkeys(answer for answer in cell.answers if answer.state == "redrawn"):
            known = kept.by_id.get(redrawn.turn_id)
            unfinished = ShownAnswer(redrawn.turn_id, state="unfinished")
            askers = (
                n
                for n in reversed(range(position))
                if any(answer.turn_id == redrawn.turn_id for answer in answers[n])
                or (known and _asked(cells[n], known))
            )
            if (asker := next(askers, None)) is None:
                # Only the store knew its prompt. Left here, it is counted among the turns that are not sent.
                answers[position] += [] if known else [redrawn]
            elif all(answer.state == "unfinished" for answer in answers[asker]):
                answers[asker] = [redrawn]
            else:
                answers[asker] = [redrawn if answer == unfinished else answer for answer in answers[asker]]
    return answers


def _asked(cell: PageCell, kept: KeptTurn) -> bool:
    return cell.kind == "code" and digest(cell.source) == kept.source_digest


def _chats_reset_by(cell: PageCell) -> set[str]:
    has_run = cell.outputs is None or cell.outputs
    if not has_run or "reset" not in cell.source or prompt_cell(cell.source):
        return set()
    return {name.strip() or DEFAULT_CHAT for name in _RESET.findall(cell.source)}


def _forgotten(entry: PageTurn) -> PageTurn:
    return entry._replace(state="forgotten", turn=None)


def _id_of(cell: PageCell, answer: ShownAnswer) -> str:
    return answer.turn_id or digest(f"{cell.id or cell.source}\n{answer.text}")
