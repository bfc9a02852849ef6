"""`%llm COMMAND`: the table of commands, from a kernel."""

from typing import Any

from nbprovider.commands.table import COMMANDS, find
from nbprovider.notebook.commands import chats, sources  # noqa: F401
from nbprovider.notebook.commands.views import VIEWS, console_of
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.session import Session
from nbprovider.notebook.words import split_words

_HINT = "A question goes below `%%llm`, with two % signs. `%llm help` lists the commands."


def run_command(session: Session, line: str) -> Any:
    """A command's report is shown. Anything else that it returns is the value of the line."""
    # The name is looked up first, since a question typed here may hold an open quote.
    command, _ = find(line.split("#")[0].split()[:2], COMMANDS, _HINT)
    if command.reads_line:
        return command.run(session, line.lstrip().removeprefix(command.name).lstrip())
    command, words = find(split_words(line), COMMANDS, _HINT)
    arguments, keywords = command.parse(words)
    if view := VIEWS.get(command.run):
        result = view(session, *arguments, **keywords)
    elif command.needs:
        result = command.run(
            session if command.needs == "session" else console_of(session), *arguments, **keywords
        )
    else:
        result = command.run(*arguments, **keywords)
    if not isinstance(result, list):
        return result
    if result:
        show_report(session.shell, *result)
    return None
