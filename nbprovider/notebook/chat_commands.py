"""The `%llm` commands about conversations, tools and stored answers."""

from nbprovider.errors import InputError
from nbprovider.notebook.cell_options import DEFAULT_CHAT, OPTIONS
from nbprovider.notebook.line_magic import COMMANDS, usage_error
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.session import Session
from nbprovider.report import Block, Table
from nbprovider.runtime import bridge
from nbprovider.spelling import suggest

_EXCERPT_CHARACTERS = 300


def help_tables() -> tuple[Table, Table]:
    model = ("MODEL", "`provider/model`, a provider, an alias, or a model of the Active provider.")
    options = [(f"{o.short + ', ' if o.short else ''}{o.flag} {o.value}".strip(), o.help) for o in OPTIONS]
    commands = [(f"{command.name} {command.arguments}".strip(), command.help) for command in COMMANDS]
    return (
        Table(("Option", "Meaning"), [model, *options], "%%llm [MODEL] [options], with the prompt below"),
        Table(("Command", "Meaning"), commands, "%llm COMMAND"),
    )


def help(session: Session) -> None:
    options, commands = (
        Table(table.columns, [(name, str(text).replace("`", "")) for name, text in table.rows], table.title)
        for table in help_tables()
    )
    show_report(session.shell, options, "In the prompt, `@name` inserts a variable.", commands)


def history(session: Session, name: str = DEFAULT_CHAT) -> None:
    from nbprovider.engine.conversation import inherited_system

    _check_chat(session, name)
    turns = session.chat(name).turns
    rows = [
        (str(number), _excerpt(turn.messages[0].text), _excerpt(turn.messages[-1].text), turn.model)
        for number, turn in enumerate(turns, 1)
    ]
    blocks: list[Block] = [f"Chat `{name}` is empty."]
    if rows:
        blocks = [Table(("Turn", "Prompt", "Answer", "Model"), rows, f"Chat {name}")]
    if system := inherited_system(turns):
        blocks.append(f"System prompt: {_excerpt(system.text)}")
    if others := [other for other, chat in session.chats.items() if other != name and chat.turns]:
        blocks.append("Other chats: " + ", ".join(f"`{other}`" for other in others))
    show_report(session.shell, *blocks)


def reset(session: Session, name: str = DEFAULT_CHAT) -> None:
    _check_chat(session, name)
    session.chat(name).clear()
    show_report(session.shell, f"Chat `{name}` is empty now.")


def replay(session: Session, *words: str) -> None:
    from nbprovider.engine.replay import ReplayFolder, replay
    from nbprovider.engine.stored import Replay

    folders = [word for word in words if word != "--offline"]
    if words:
        if len(folders) != 1 or folders[0].startswith("--") or folders == ["on"]:
            raise usage_error("replay")
        replay(None if folders == ["off"] else folders[0], offline="--offline" in words)
    if not isinstance(Replay.folder, ReplayFolder):
        show_report(session.shell, "Replay is off: every cell asks its model.")
        return
    # As typed, since outputs are shared and a full path names the user.
    folder = folders[0] if folders else Replay.folder.path.name
    on_miss = (
        "A request with no stored answer is an error." if Replay.offline else "New ones are added to it."
    )
    show_report(session.shell, f"Answers are replayed from `{folder}`. {on_miss}")


def mcp(session: Session, action: str = "list", *words: str) -> None:
    from nbprovider.tools import mcp

    match action, words:
        case "add", (name, "--", *command) if command:
            bridge.run(lambda: mcp.add(name, command=command))
        case "add", (name, url) if "://" in url:
            bridge.run(lambda: mcp.add(name, url=url))
        case "remove", (name,):
            if not bridge.run(lambda: mcp.remove(name)):
                raise InputError(f"There is no MCP server `{name}`.", "`%llm mcp list` shows them.")
        case "list", ():
            pass
        case _:
            raise usage_error("mcp")
    rows = [(name, ", ".join(server.tool_names)) for name, server in mcp.servers().items()]
    show_report(session.shell, Table(("MCP server", "Tools"), rows) if rows else "There are no MCP servers.")


def smoke(session: Session, model: str | None = None) -> None:
    from nbprovider.notebook.smoke import show_smoke

    show_smoke(session.shell, model)


def _check_chat(session: Session, name: str) -> None:
    if name != DEFAULT_CHAT and name not in session.chats:
        raise InputError(f"There is no chat `{name}`.", suggest(name, {DEFAULT_CHAT: None} | session.chats))


def _excerpt(text: str) -> str:
    return (
        text
        if len(text) <= _EXCERPT_CHARACTERS
        else f"{text[:_EXCERPT_CHARACTERS]}… ({len(text):,} characters)"
    )
