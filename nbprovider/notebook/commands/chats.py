"""The commands about this kernel's conversations and cells."""

from nbprovider.commands.table import Cursor, command
from nbprovider.errors import InputError
from nbprovider.notebook.cell_options import DEFAULT_CHAT
from nbprovider.notebook.session import Session
from nbprovider.report import Report, ReportTable
from nbprovider.spelling import suggest

_EXCERPT_CHARACTERS = 300


def chat_names(cursor: Cursor) -> list[str]:
    return [DEFAULT_CHAT, *cursor.session.chats]


@command("history [CHAT]", complete=chat_names)
def history(session: Session, name: str = DEFAULT_CHAT) -> Report:
    """Show a conversation."""
    from nbprovider.engine.conversation import inherited_system

    _check_chat(session, name)
    turns = session.chat(name).turns
    rows = [
        (str(number), _excerpt(turn.messages[0].text), _excerpt(turn.messages[-1].text), turn.model)
        for number, turn in enumerate(turns, 1)
    ]
    report: Report = [f"Chat `{name}` is empty."]
    if rows:
        report = [ReportTable(("Turn", "Prompt", "Answer", "Model"), rows, f"Chat {name}")]
    if system := inherited_system(turns):
        report.append(f"System prompt: {_excerpt(system.text)}")
    if others := [other for other, chat in session.chats.items() if other != name and chat.turns]:
        report.append("Other chats: " + ", ".join(f"`{other}`" for other in others))
    return report


@command("reset [CHAT]", complete=chat_names)
def reset(session: Session, name: str = DEFAULT_CHAT) -> Report:
    """Forget a conversation."""
    _check_chat(session, name)
    session.chat(name).clear()
    return [f"Chat `{name}` is empty now."]


@command("fix [MODEL] [options]")
def fix(session: Session, line: str) -> None:
    """Explain the last failed cell, and offer a mended one."""
    from nbprovider.notebook.cell_magic import run_fix

    run_fix(session, line)


def _check_chat(session: Session, name: str) -> None:
    if name != DEFAULT_CHAT and name not in session.chats:
        raise InputError(f"There is no chat `{name}`.", suggest(name, {DEFAULT_CHAT: None} | session.chats))


def _excerpt(text: str) -> str:
    if len(text) <= _EXCERPT_CHARACTERS:
        return text
    return f"{text[:_EXCERPT_CHARACTERS]}… ({len(text):,} characters)"
