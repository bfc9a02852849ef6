"""`%llm COMMAND`: one table of commands, each a thin call into the layers below."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from nbprovider.costs.ledger import current_cell
from nbprovider.errors import InputError
from nbprovider.notebook.session import Session
from nbprovider.notebook.words import split_words
from nbprovider.spelling import nearest


class Command(NamedTuple):
    name: str
    arguments: str
    help: str
    # `module.function` in this package, imported on use. It takes the session and the words.
    handler: str
    least: int = 0
    # None: the handler gets the rest of the line, unsplit.
    most: int | None = 0


_MANY = 100
COMMANDS = (
    Command("help", "", "List the options and commands.", "chat_commands.help"),
    Command("setup", "[--text]", "Choose a provider and a model, and sign in.", "setup_commands.setup", 0, 1),
    Command("status", "", "The Active model, and where each key comes from.", "setup_commands.status"),
    Command(
        "use", "MODEL [--no-save]", "Make a model Active, and save the choice.", "setup_commands.use", 1, 2
    ),
    Command(
        "models", "[PROVIDER] [FILTER]", "List the models that you can use.", "setup_commands.models", 0, 2
    ),
    Command(
        "login", "PROVIDER [--text] [--device]", "Store a key, or sign in.", "setup_commands.login", 1, 3
    ),
    Command("logout", "PROVIDER", "Remove a stored key or sign-in.", "setup_commands.logout", 1, 1),
    Command(
        "endpoint", "NAME URL|off [WIRE]", "Add or change a custom endpoint.", "setup_commands.endpoint", 2, 3
    ),
    Command(
        "set", "PROVIDER KEY=VALUE ...", "Change a provider's settings.", "setup_commands.set_keys", 2, _MANY
    ),
    Command("fast", "[on|off]", "Fast mode for the Active provider.", "setup_commands.fast", 0, 1),
    Command("effort", "[LEVEL|default]", "Effort for the Active provider.", "setup_commands.effort", 0, 1),
    Command(
        "fallback",
        "[MODEL ...|off]",
        "The models to try if the Active one fails.",
        "setup_commands.fallback",
        0,
        _MANY,
    ),
    Command("alias", "[NAME MODEL|off]", "A short name for a model.", "setup_commands.alias", 0, 2),
    Command("history", "[CHAT]", "Show a conversation.", "chat_commands.history", 0, 1),
    Command("reset", "[CHAT]", "Forget a conversation.", "chat_commands.reset", 0, 1),
    Command(
        "fix",
        "[MODEL] [options]",
        "Explain the last failed cell, and offer a mended one.",
        "cell_magic.run_fix",
        0,
        None,
    ),
    Command(
        "mcp",
        "add NAME -- COMMAND|add NAME URL|list|remove NAME",
        "MCP servers, for `--tool`.",
        "chat_commands.mcp",
        0,
        _MANY,
    ),
    Command(
        "replay",
        "[DIR [--offline]|off]",
        "Keep answers in a folder and reuse them.",
        "chat_commands.replay",
        0,
        2,
    ),
    Command("usage", "", "Tokens and cost so far. Returns a DataFrame of every call.", "cost_commands.usage"),
    Command("budget", "[USD|off]", "A hard cap on what this kernel spends.", "cost_commands.budget", 0, 1),
    Command(
        "cache",
        "[why|whatif|probe MODEL]",
        "What prompt caching saved, and why it missed.",
        "cost_commands.cache",
        0,
        2,
    ),
    Command("smoke", "[MODEL]", "Check a model with a few small real calls.", "chat_commands.smoke", 0, 1),
)
BY_NAME = {command.name: command for command in COMMANDS}


def run_command(session: Session, line: str) -> Any:
    name, rest = (*line.split(None, 1), "", "")[:2]
    command = BY_NAME.get(name or "help")
    if command is None:
        match = nearest(name, BY_NAME, cutoff=0.7)
        remedy = "A question goes below `%%llm`, with two % signs. `%llm help` lists the commands."
        raise InputError(
            f"Unknown command `{name[:40]}`.", f"Did you mean `%llm {match}`?" if match else remedy
        )
    module, function = command.handler.split(".")
    handler: Callable[..., Any] = getattr(importlib.import_module(f"nbprovider.notebook.{module}"), function)
    current_cell.set(session.cell_label)
    if command.most is None:
        return handler(session, rest)
    words = split_words(rest)
    if not command.least <= len(words) <= command.most:
        raise usage_error(command.name)
    return handler(session, *words)


def usage_error(name: str) -> InputError:
    return InputError(
        f"`%llm {name}` cannot take that.", f"Write: %llm {name} {BY_NAME[name].arguments}".strip()
    )
