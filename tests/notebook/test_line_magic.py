"""Every option of every command works or is refused by name, in a kernel and in the terminal."""

import inspect
from types import SimpleNamespace

import pytest

import nbprovider
from nbprovider.commands.everywhere import without_a_kernel
from nbprovider.commands.table import COMMANDS
from nbprovider.commands.terminal import main
from nbprovider.errors import InputError
from nbprovider.notebook.commands.views import VIEWS
from nbprovider.notebook.line_magic import run_command

SESSION = SimpleNamespace(shell=None)
FLAGS = {"--sample", *(flag for command in COMMANDS.values() for flag in command.options)}


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if not command.reads_line])
def test_the_options_of_other_commands_are_refused_by_name(name, capsys, home):
    for flag in FLAGS - {*COMMANDS[name].options}:
        with pytest.raises(InputError, match=f"`%llm {name}` has no option `{flag}`"):
            run_command(SESSION, f"{name} {flag}")
        assert main([*name.split(), flag]) == 1
        named = f"has no option `{flag}`" if name in without_a_kernel() else f"`{name.split()[0]}`"
        assert named in capsys.readouterr().err
    assert not (home / "config.toml").exists()


@pytest.mark.parametrize(
    "interface", [lambda line: run_command(SESSION, line), lambda line: main(line.split())]
)
def test_no_save_saves_nothing_and_says_so(connect, capsys, interface):
    connect()
    saved = connect.path.read_text()
    assert not interface("use gateway/large --no-save")
    assert "for this process only" in capsys.readouterr().out
    assert (nbprovider.active_model(), connect.path.read_text()) == ("gateway/large", saved)


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("replay off --offline", "needs a folder for `--offline`"),
        ("replay --offline", "needs a folder for `--offline`"),
        ("endpoint gateway off responses", "takes no wire"),
        ("mcp add helper http://127.0.0.1/mcp -- helper", "either a URL"),
        ("mcp add helper helper", "either a URL"),
        ("cache long", "--cache long"),
        ("cache wy", "%llm cache why"),
        ("what's this?", "two % signs"),
    ],
)
def test_words_that_would_be_ignored_are_refused(connect, line, fault):
    connect()
    with pytest.raises(InputError) as refusal:
        run_command(SESSION, line)
    assert fault in str(refusal.value)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_shows_its_help(name, capsys):
    run_command(SESSION, f"{name} --help")
    assert COMMANDS[name].usage in capsys.readouterr().out


def test_a_view_takes_what_its_command_takes():
    def taken(function):
        return [name for name in inspect.signature(function).parameters if name not in ("console", "session")]

    for run, view in VIEWS.items():
        # `model_id` is for panels, and no line can give it.
        assert taken(view) == [name for name in taken(run) if name != "model_id"]
