"""The `%llm` commands that choose and set up providers."""

from nbprovider.commands import choices
from nbprovider.commands.models import find_models, models_report
from nbprovider.commands.status import status as status_report
from nbprovider.notebook.line_magic import usage_error
from nbprovider.notebook.rendering.report import show_report
from nbprovider.notebook.session import Session


def status(session: Session) -> None:
    show_report(session.shell, *status_report())


def use(session: Session, model: str) -> None:
    show_report(session.shell, *choices.use(model))


def models(session: Session, provider: str | None = None, word: str = "") -> None:
    show_report(session.shell, *models_report(find_models(provider, word)))


def fast(session: Session, switch: str | None = None) -> None:
    if switch not in (None, "on", "off"):
        raise usage_error("fast")
    show_report(session.shell, *choices.fast(None if switch is None else switch == "on"))


def effort(session: Session, level: str | None = None) -> None:
    show_report(session.shell, *choices.effort(level))


def fallback(session: Session, *entries: str) -> None:
    show_report(session.shell, *choices.fallback(entries or None))


def alias(session: Session, name: str | None = None, model: str | None = None) -> None:
    show_report(session.shell, *choices.alias(name, model))
