"""The commands about the page's conversations and cells."""

from typing import TYPE_CHECKING

from nbprovider.commands.table import Cursor, command
from nbprovider.errors import InputError
from nbprovider.messages import Text
from nbprovider.notebook.cell_options import DEFAULT_CHAT
from nbprovider.notebook.page.marks import ShownAnswer
from nbprovider.notebook.session import Session
from nbprovider.report import Caveat, Report, ReportTable
from nbprovider.spelling import suggest

if TYPE_CHECKING:
    from nbprovider.engine.conversation import Turn
    from nbprovider.notebook.page.history import PageTurn

_EXCERPT_CHARACTERS = 300


def chat_names(cursor: Cursor) -> list[str]:
    known = (kept.chat for kept in cursor.session.kept.by_id.values())
    return list(dict.fromkeys([DEFAULT_CHAT, *filter(None, known)]))


@command("history [CHAT]", complete=chat_names)
def history(session: Session, name: str = DEFAULT_CHAT) -> Report:
    """The turns of a chat that a cell in this place would see."""
    from nbprovider.engine.conversation import inherited_system
    from nbprovider.notebook.page.history import compacted_at, notes_on

    above, below = _turns_around(session, name)
    shown = [(entry.turn, entry.cell.source) for entry in above if entry.turn and entry.chat == name]
    rows = [
        (str(number), _excerpt(_as_typed(turn, source)), _excerpt(turn.messages[-1].text), turn.model)
        for number, (turn, source) in enumerate(shown, 1)
    ]
    later = sum(entry.chat == name for entry in below if entry.turn)
    report: Report = [f"Chat `{name}` is empty{' above this cell' * bool(later)}."]
    if rows:
        report = [ReportTable(("Turn", "Prompt", "Answer", "Model"), rows, f"Chat {name}")]
    if system := inherited_system([turn for turn, _ in shown]):
        report.append(f"System prompt: {_excerpt(_with_names(system))}")
    if counts := compacted_at(above, name):
        report.append(
            f"The summary from `%llm compact` is sent in place of everything up to turn {max(counts):,}."
        )
    report += [*session.page().doubts, *notes_on([entry for entry in above if entry.chat == name])]
    if later:
        report.append(f"Turns below this cell: {later:,}")
    if others := {entry.chat for entry in (*above, *below) if entry.turn} - {name, None}:
        report.append("Other chats: " + ", ".join(sorted(f"`{other}`" for other in others)))
    return report


@command("reset [CHAT]", complete=chat_names)
def reset(session: Session, name: str = DEFAULT_CHAT) -> Report:
    """Leave a chat's turns out, until their cells run again."""
    above, below = _turns_around(session, name)
    kept = session.kept
    ids = {entry.id for entry in (*above, *below) if entry.chat == name}
    # A deleted cell can be brought back.
    ids |= {turn_id for turn_id, known in kept.by_id.items() if known.chat == name}
    kept.forget(sorted(ids), session.reader.file.path())
    kept.latest.pop(name, None)
    session.runs.drop([run for run in session.runs.order if {a.turn_id for a in run.answers} <= ids])
    report: Report = [f"Chat `{name}` is empty now."]
    if ids and kept.problem:
        report.append(Caveat(f"That may last only until a restart, as it cannot be stored: {kept.problem}."))
    return report


@command("compact [CHAT]", complete=chat_names)
def compact(session: Session, name: str = DEFAULT_CHAT) -> None:
    """Summarise the turns above. Later cells see the summary in their place."""
    from nbprovider.notebook.cell_compaction import run_compact

    _turns_around(session, name)
    run_compact(session, name)


@command("show [CHAT]", complete=chat_names)
def show(session: Session, name: str | None = None) -> None:
    """Draw the latest answer again, at no cost."""
    from nbprovider.notebook.render.redraw import redraw

    above, _ = _turns_around(session, name or DEFAULT_CHAT)
    kept = session.kept
    entries = [entry for entry in above if name in (None, entry.chat)]
    # Last comes first: an answer that a reload cut short, this kernel's latest, the nearest one above.
    ids = [entry.id for entry in entries if entry.turn]
    ids += [turn_id for chat, turn_id in kept.latest.items() if name in (None, chat)]
    ids += [entry.id for entry in entries if entry.state == "unfinished"]
    if not (latest := next((kept.by_id[key] for key in reversed(ids) if key in kept.by_id), None)):
        raise InputError("No answer is kept that could be drawn again.", "Run the cell that asked for it.")
    redraw(session.shell, latest.turn, latest.reply, latest.format)
    session.running.answers.append(ShownAnswer(latest.turn.id, state="redrawn"))


@command("fix [MODEL] [options]")
def fix(session: Session, line: str) -> None:
    """Explain the last failed cell, and offer a mended one."""
    from nbprovider.notebook.cell_magic import run_fix

    run_fix(session, line)


def _turns_around(session: Session, name: str) -> "tuple[list[PageTurn], list[PageTurn]]":
    """Those of every chat, above and below the running cell. Raises if no chat has this name."""
    from nbprovider.notebook.cell_turn import turns_in

    page = session.page()
    above, below = turns_in(session, page.above), turns_in(session, page.below)
    names = {*chat_names(Cursor("", session)), *(entry.chat for entry in (*above, *below) if entry.chat)}
    if name not in names:
        raise InputError(f"There is no chat `{name}`.", suggest(name, sorted(names)))
    return above, below


def _as_typed(turn: "Turn", source: str) -> str:
    from nbprovider.notebook.page.rebuild import prompt_cell

    if cell := prompt_cell(source):
        return cell.body.strip()
    return "".join(_with_names(part) for part in turn.messages[0].parts if isinstance(part, Text))


def _with_names(filled: Text) -> str:
    """With each `@name` in place of its value."""
    text = filled.text
    for start, end, name in reversed(filled.spans):
        text = text[:start] + name + text[end:]
    return text


def _excerpt(text: str) -> str:
    if len(text) <= _EXCERPT_CHARACTERS:
        return text
    return f"{text[:_EXCERPT_CHARACTERS]}… ({len(text):,} characters)"
