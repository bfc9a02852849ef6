"""`nbprovider COMMAND`: the commands that need no kernel, from a terminal."""

import io
import re
import sys
from collections.abc import Sequence

from nbprovider.commands.dialogue import Console
from nbprovider.commands.everywhere import without_a_kernel
from nbprovider.commands.table import find
from nbprovider.errors import NbProviderError
from nbprovider.report import Block, Report, report_text
from nbprovider.version import __version__

_STOPPED = 130
_HINT = "`%llm help` lists the commands. Those about a kernel's chats run only in a notebook."


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        _say(*_run(list(sys.argv[1:] if arguments is None else arguments)))
    except NbProviderError as error:
        print(_for_a_terminal(str(error)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
        return _STOPPED
    return 0


def _run(words: list[str]) -> Report:
    if words == ["--version"]:
        return [f"nbprovider {__version__}"]
    command, rest = find(words, without_a_kernel(), _HINT)
    arguments, keywords = command.parse(rest)
    console = [Console(_say, piped=not sys.stdin.isatty())] if command.needs else []
    report: Report = command.run(*console, *arguments, **keywords)
    return report


def _say(*blocks: Block) -> None:
    if text := report_text(*blocks):
        print(_for_a_terminal(text), flush=True)


def _for_a_terminal(text: str) -> str:
    """Advice is written for a notebook. Where the terminal has the command too, it is spelled that way."""
    return re.sub(rf"(?<!%)%llm (?=(COMMAND|{'|'.join(without_a_kernel())})\b)", "nbprovider ", text)
