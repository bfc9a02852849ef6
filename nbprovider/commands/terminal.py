"""`nbprovider COMMAND`: the setup commands, from a terminal."""

import inspect
import io
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nbprovider.errors import InputError, NbProviderError
from nbprovider.report import Block, Table, report_text
from nbprovider.spelling import suggest
from nbprovider.version import __version__

_STOPPED = 130


class _Command(NamedTuple):
    arguments: str
    help: str
    run: Callable[..., list[Block]]


class _ChecksFailed(Exception):
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    name, *words = (sys.argv[1:] if arguments is None else arguments) or ["help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        _say(*_run(name, words))
    except NbProviderError as error:
        print(_for_a_terminal(str(error)), file=sys.stderr)
    except _ChecksFailed:
        pass
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
        return _STOPPED
    else:
        return 0
    return 1


def _run(name: str, words: list[str]) -> list[Block]:
    if name == "--version":
        return [f"nbprovider {__version__}"]
    from nbprovider.commands.login import check_no_key

    commands = _commands()
    if name == "help" or {"-h", "--help"} & {name, *words}:
        rows = [(f"{name} {command.arguments}", command.help) for name, command in commands.items()]
        return [Table((), rows, "nbprovider COMMAND")]
    if name not in commands:
        raise InputError("There is no such command.", suggest(name, commands))
    command = commands[name]
    try:
        inspect.signature(command.run).bind(*words)
    except TypeError:
        usage = f"Write: nbprovider {name} {command.arguments}".strip()
        raise InputError(f"`nbprovider {name}` cannot take that.", usage) from None
    check_no_key(*words)
    return command.run(*words)


def _commands() -> dict[str, _Command]:
    from nbprovider.commands import choices, dialogue, login, models, providers, status

    console = dialogue.Console(_say, piped=not (sys.stdin and sys.stdin.isatty()))
    return {
        "setup": _Command("", "Choose a provider and a model, and sign in.", lambda: dialogue.setup(console)),
        "status": _Command("", "The Active model, and where each key comes from.", status.status),
        "use": _Command("MODEL", "Make a model Active.", choices.use),
        "models": _Command(
            "[PROVIDER] [FILTER]",
            "List the models that you can use.",
            lambda name=None, word="": models.models_report(models.find_models(name, word)),
        ),
        "login": _Command(
            "PROVIDER [--device]",
            "Store a key, typed or piped in, or sign in.",
            lambda *words: dialogue.log_in_alone(console, *login.login_request(words)),
        ),
        "logout": _Command("PROVIDER", "Remove a stored key or sign-in.", login.logout),
        "endpoint": _Command("NAME URL|off [WIRE]", "Add, change or remove an endpoint.", providers.endpoint),
        "set": _Command("PROVIDER KEY=VALUE ...", "Change a provider's settings.", providers.set_keys),
        "fast": _Command(
            "[on|off]",
            "Fast mode for the Active provider.",
            lambda switch=None: choices.fast(choices.switched_on(switch)),
        ),
        "effort": _Command(
            "[LEVEL|default]", "Effort for the Active provider.", lambda level=None: choices.effort(level)
        ),
        "fallback": _Command(
            "[MODEL ...|off]",
            "The models to try if the Active one fails.",
            lambda *entries: choices.fallback(entries or None),
        ),
        "alias": _Command("[NAME MODEL|off]", "A short name for a model.", choices.alias),
        "smoke": _Command("[MODEL]", "Check a model with a few small real calls.", _smoke),
    }


def _smoke(model: str | None = None) -> list[Block]:
    from nbprovider.diagnostics.smoke.run import smoke

    smoke_report = smoke(model)
    if not smoke_report.passed:
        _say(*smoke_report.report())
        raise _ChecksFailed
    return list(smoke_report.report())


def _say(*blocks: Block) -> None:
    if text := report_text(*blocks):
        print(_for_a_terminal(text), flush=True)


def _for_a_terminal(text: str) -> str:
    return text.replace("`%llm ", "`nbprovider ")
