"""How a kernel shows some commands that the terminal has too. Widgets are imported only for a panel."""

import sys
from collections.abc import Callable
from typing import Any

from nbprovider.commands import choices, dialogue, everywhere, models, spending
from nbprovider.commands.login import login_provider
from nbprovider.commands.table import COMMANDS, help_table
from nbprovider.notebook.cell_options import OPTIONS
from nbprovider.notebook.commands import spending as kernel_spending
from nbprovider.notebook.render.outputs import shows_html
from nbprovider.notebook.render.terminal import write
from nbprovider.notebook.session import Session
from nbprovider.report import Block, Report, ReportTable, report_text

# A longer table gets a filter.
_SHORT_TABLE_ROWS = 20


def console_of(session: Session) -> dialogue.Console:
    # With IPython reading a script from a pipe, the script's next line would be taken for the key.
    if not (session.can_ask_user if shows_html(session.shell) else sys.stdin.isatty()):
        raise dialogue.nobody_to_ask()
    return dialogue.Console(_say)


def options_table() -> ReportTable:
    model = ("MODEL", "`provider/model`, a provider, an alias, or a model of the Active provider.")
    options = [(f"{o.short + ', ' if o.short else ''}{o.flag} {o.value}".strip(), o.help) for o in OPTIONS]
    return ReportTable(
        ("Option", "Meaning"), [model, *options], "%%llm [MODEL] [options], with the prompt below"
    )


def _help(session: Session, name: str | None = None) -> Report:
    options, commands = (
        ReportTable(
            table.columns, [(usage, str(text).replace("`", "")) for usage, text in table.rows], table.title
        )
        for table in (options_table(), help_table(COMMANDS, name))
    )
    if name in COMMANDS and not COMMANDS[name].reads_line:
        return [commands]
    return [options, "In the prompt, `@name` inserts a variable.", commands]


def _setup(session: Session, text: bool) -> None:
    if text or not shows_html(session.shell):
        _say(*dialogue.setup(console_of(session)))
        return
    from nbprovider.notebook.panels.setup import SetupPanel

    SetupPanel().show(session.shell)


def _login(session: Session, name: str, *stray_words: str, text: bool, device: bool) -> None:
    provider = login_provider(name, *stray_words, device=device)
    if text or not shows_html(session.shell):
        _say(*dialogue.log_in(console_of(session), provider, device))
        return
    from nbprovider.notebook.panels.small import LoginPanel

    LoginPanel(provider, device).show(session.shell)


def _models(session: Session, name: str | None = None, word: str = "") -> Report:
    found = models.find_models(name, word)
    if len(found.ids) <= _SHORT_TABLE_ROWS or not shows_html(session.shell):
        return models.models_report(found)
    from nbprovider.notebook.panels.small import ModelsPanel

    ModelsPanel(found).show(session.shell)
    return []


def _fast(session: Session, switch: str | None = None) -> Report:
    if switch or not shows_html(session.shell):
        return choices.fast(switch)
    from nbprovider.notebook.panels.small import FastPanel

    FastPanel().show(session.shell)
    return []


def _smoke(session: Session, model: str | None = None) -> None:
    from nbprovider.notebook.smoke import show_smoke

    show_smoke(session.shell, model)


def _say(*blocks: Block) -> None:
    """Printed, so that it stays in order with the questions."""
    if text := report_text(*blocks):
        write(text + "\n")


# Each takes the session, then the arguments of the command that it stands in for.
VIEWS: dict[Callable[..., Report], Callable[..., Any]] = {
    everywhere.show_help: _help,
    everywhere.smoke: _smoke,
    dialogue.setup: _setup,
    dialogue.login_command: _login,
    models.models: _models,
    choices.fast: _fast,
    spending.usage: kernel_spending.usage,
    spending.budget: kernel_spending.budget,
    spending.cache: kernel_spending.cache,
    spending.why: kernel_spending.why,
    spending.whatif: kernel_spending.whatif,
    spending.probe: kernel_spending.probe,
}
