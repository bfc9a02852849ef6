"""The `%llm` commands that choose and set up providers. Widgets are imported only for a panel."""

import functools
import sys

from nbprovider.commands import choices, dialogue, providers
from nbprovider.commands.login import check_no_key, login_request
from nbprovider.commands.login import logout as log_out
from nbprovider.commands.models import find_models, models_report
from nbprovider.commands.status import status as status_report
from nbprovider.notebook.line_magic import usage_error
from nbprovider.notebook.render.outputs import shows_html
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.render.terminal import write
from nbprovider.notebook.session import Session
from nbprovider.report import Block, report_text

# A longer table gets a filter.
_SHORT_TABLE_ROWS = 20


def setup(session: Session, option: str | None = None) -> None:
    if option not in (None, "--text"):
        raise usage_error("setup")
    if option or not shows_html(session.shell):
        _say(*dialogue.setup(_console(session)))
        return
    from nbprovider.notebook.panels.panel import Panel
    from nbprovider.notebook.panels.setup import Setup, summary

    Panel(session.shell, "setup", summary).show(Setup)


def status(session: Session) -> None:
    show_report(session.shell, *status_report())


def use(session: Session, *words: str) -> None:
    check_no_key(*words)
    models = [word for word in words if word != "--no-save"]
    if len(models) != 1 or models[0].startswith("-"):
        raise usage_error("use")
    show_report(session.shell, *choices.use(models[0], save="--no-save" not in words))


def models(session: Session, provider: str | None = None, word: str = "") -> None:
    check_no_key(provider, word)
    found = find_models(provider, word)
    if len(found.ids) <= _SHORT_TABLE_ROWS or not shows_html(session.shell):
        show_report(session.shell, *models_report(found))
        return
    from nbprovider.notebook.panels.panel import Panel
    from nbprovider.notebook.panels.small import ModelsPanel, models_summary

    report = models_summary(found)
    Panel(session.shell, "models", lambda: report).show(functools.partial(ModelsPanel, found=found))


def login(session: Session, *words: str) -> None:
    provider, device = login_request(words)
    if "--text" in words or not shows_html(session.shell):
        _say(*dialogue.log_in(_console(session), provider, device))
        return
    from nbprovider.notebook.panels.panel import Panel
    from nbprovider.notebook.panels.small import LoginPanel, login_summary

    panel = Panel(session.shell, f"login {provider.name}", lambda: login_summary(provider.name))
    panel.show(functools.partial(LoginPanel, provider=provider, device=device))


def logout(session: Session, provider: str) -> None:
    show_report(session.shell, *log_out(provider))


def endpoint(session: Session, name: str, url: str, wire: str | None = None) -> None:
    show_report(session.shell, *providers.endpoint(name, url, wire))


def set_keys(session: Session, provider: str, *assignments: str) -> None:
    show_report(session.shell, *providers.set_keys(provider, *assignments))


def fast(session: Session, switch: str | None = None) -> None:
    if switch or not shows_html(session.shell):
        show_report(session.shell, *choices.fast(choices.switched_on(switch)))
        return
    from nbprovider.notebook.panels.panel import Panel
    from nbprovider.notebook.panels.small import FastPanel

    Panel(session.shell, "fast", choices.fast).show(FastPanel)


def effort(session: Session, level: str | None = None) -> None:
    check_no_key(level)
    show_report(session.shell, *choices.effort(level))


def fallback(session: Session, *entries: str) -> None:
    check_no_key(*entries)
    show_report(session.shell, *choices.fallback(entries or None))


def alias(session: Session, name: str | None = None, model: str | None = None) -> None:
    check_no_key(name, model)
    show_report(session.shell, *choices.alias(name, model))


def _console(session: Session) -> dialogue.Console:
    # With IPython reading a script from a pipe, the script's next line would be taken for the key.
    if not (session.can_ask_user if shows_html(session.shell) else sys.stdin and sys.stdin.isatty()):
        raise dialogue.nobody_to_ask()
    return dialogue.Console(_say)


def _say(*blocks: Block) -> None:
    """Printed, so that it stays in order with the questions."""
    if text := report_text(*blocks):
        write(text + "\n")
