"""The commands that need no kernel. Importing this enters them all in the table."""

from nbprovider.commands import (  # noqa: F401
    batches,
    choices,
    dialogue,
    login,
    models,
    providers,
    spending,
    status,
    storage,
)
from nbprovider.commands.table import COMMANDS, Command, command, help_table
from nbprovider.report import Report


def without_a_kernel() -> dict[str, Command]:
    return {name: declared for name, declared in COMMANDS.items() if declared.needs != "session"}


@command("help [COMMAND]", complete=lambda _: sorted({name.split()[0] for name in COMMANDS}))
def show_help(name: str | None = None) -> Report:
    """List the options and commands."""
    return [help_table(without_a_kernel(), name)]


@command("smoke [MODEL]", complete=models.model_ids)
def smoke(console: dialogue.Console, model: str | None = None) -> Report:
    """Check a model with a few small real calls."""
    from nbprovider.diagnostics.smoke.run import smoke

    checked = smoke(model)
    console.say(*checked.report())
    checked.raise_if_failed()
    return []
