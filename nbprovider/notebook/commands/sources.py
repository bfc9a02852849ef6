"""The commands that attach a source to this kernel: a folder of answers, or an MCP server's tools."""

from collections.abc import Sequence

from nbprovider.commands.table import COMMANDS, Cursor, command
from nbprovider.errors import InputError
from nbprovider.notebook.session import Session
from nbprovider.report import Report, ReportTable
from nbprovider.runtime import bridge


@command("replay [DIR|off] [--offline]")
def replay(session: Session, folder: str | None = None, offline: bool = False) -> Report:
    """Keep answers in a folder and reuse them."""
    from nbprovider.costs.ledger import ledger
    from nbprovider.notebook.replaying import keep_shown_answers
    from nbprovider.store.replay import Replay, set_replay

    if folder == "on" or (offline and folder in (None, "off")):
        raise COMMANDS["replay"].refusal("needs a folder for `--offline`" if offline else "needs a folder")
    was_off = Replay.folder is None
    if folder is not None:
        set_replay(None if folder == "off" else folder, offline=offline)
    if Replay.folder is None:
        return ["Replay is off: every cell asks its model."]
    on_miss = (
        "A request with no stored answer is an error." if Replay.offline else "New ones are added to it."
    )
    # As typed, since outputs are shared and a full path names the user.
    report: Report = [f"Answers are replayed from `{folder or Replay.folder.name}`. {on_miss}"]
    if folder is None or offline:
        return report
    report += keep_shown_answers(session)
    if was_off and any(call.purpose == "row" for call in ledger.calls[:]):
        report.append("Run your bulk jobs again to add their rows. Stored ones are not bought again.")
    return report


def mcp_names(cursor: Cursor) -> list[str]:
    from nbprovider.tools import mcp

    return list(mcp.servers())


@command("mcp [list]")
def list_servers(session: Session, action: str = "list") -> Report:
    """The MCP servers that `--tool` can name."""
    from nbprovider.tools import mcp

    rows = [(name, ", ".join(server.tool_names)) for name, server in mcp.servers().items()]
    return [ReportTable(("MCP server", "Tools"), rows) if rows else "There are no MCP servers."]


@command("mcp add NAME [URL] [-- COMMAND ...]")
def add_server(session: Session, name: str, url: str | None = None, command: Sequence[str] = ()) -> Report:
    """Connect to an MCP server at a URL, or start one with a command."""
    from nbprovider.tools import mcp

    if command and url is None:
        bridge.run(lambda: mcp.add(name, command=command))
    elif url and "://" in url and not command:
        bridge.run(lambda: mcp.add(name, url=url))
    else:
        raise COMMANDS["mcp add"].refusal("takes either a URL, or `--` and a command")
    return list_servers(session)


@command("mcp remove NAME", complete=mcp_names)
def remove_server(session: Session, name: str) -> Report:
    """Stop using an MCP server."""
    from nbprovider.tools import mcp

    if not bridge.run(lambda: mcp.remove(name)):
        raise InputError(f"There is no MCP server `{name}`.", "`%llm mcp list` shows them.")
    return list_servers(session)
