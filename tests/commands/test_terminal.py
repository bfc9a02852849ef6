import io
import subprocess
import sys

import pytest

from nbprovider import ask
from nbprovider.commands.terminal import main
from nbprovider.providers import secrets
from tests.fakes import Fail, FakeServer
from tests.fakes.issuer import FakeIssuer
from tests.support.providers import KEY

PROGRAM = [
    sys.executable,
    "-c",
    "import sys; from nbprovider.commands.terminal import main; sys.exit(main())",
]


@pytest.fixture
def run(capsys, monkeypatch):
    def run(*words, answers=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answers))
        return main(words), *capsys.readouterr()

    return run


def test_from_nothing_to_an_answer(run):
    with FakeServer("compatible") as server:
        assert run("endpoint", "gateway", server.url)[0] == 0
        assert "`nbprovider use gateway/MODEL`" in run("login", "gateway", answers=f"{KEY}\n")[1]
        assert "gateway/large" in run("models", "gateway", "lar")[1]
        assert run("use", "gateway/large") == (0, "Active model: `gateway/large`\n", "")
        assert ask("Hi").model == "gateway/large"
    assert "secrets.json" in run("status")[1]
    assert "is removed" in run("logout", "gateway")[1]


def test_setup_is_a_short_dialogue(run):
    with FakeServer("compatible") as server:
        code, out, _ = run("setup", answers=f"custom\ngateway\n{server.url}\n{KEY}\n1\n")
        assert ask("Hi").model == "gateway/large"
    assert code == 0
    assert [line.split()[1] for line in out.splitlines()[:3]] == ["openrouter", "ollama", "embedded"]
    assert KEY not in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["stats"], "Did you mean `nbprovider status`?"),
        (["reset"], "run only in a notebook"),
        (["use"], "Write: nbprovider use MODEL"),
        (["use", "olama/x"], "Did you mean `ollama/x`?"),
        (["fast", "maybe"], "`on` or `off`"),
        (["login", "openai"], "Standard input is empty"),
        (["login", "openai", "--device"], "no sign-in by code"),
        (["login", "openai", "hunter2"], "cannot go on this line"),
        (["logout", "openai", "hunter2"], "cannot take that"),
    ],
)
def test_an_error_is_a_few_lines_and_exit_code_1(run, words, cause):
    code, _, error = run(*words)
    assert code == 1
    assert cause in error
    assert len(error.splitlines()) <= 3
    assert "hunter2" not in error


def test_help_lists_the_commands(run):
    assert run() == run("--help")
    assert run("use", "--help") == run("help", "use") != run()
    assert "smoke [MODEL]" in run()[1]


def test_smoke_exits_with_its_verdict(run, connect):
    connect().default = Fail(401, "Incorrect API key")
    code, out, _ = run("smoke", "gateway")
    assert code == 1
    assert "fail" in out.lower()


def test_a_code_from_the_browser_is_pasted(connect):
    with FakeIssuer() as issuer:
        connect("openrouter", login_url=issuer.url)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*PROGRAM, "login", "openrouter", "--device"], **pipes) as process:
            url = next(line for line in process.stdout if line.startswith(issuer.url))
            out, _ = process.communicate(issuer.approve(url.strip()) + "\n", timeout=60)
        assert issuer.accepts(secrets.read("openrouter.api_key").value)
    assert (process.returncode, "Signed in" in out) == (0, True)


@pytest.mark.parametrize("text", [f"OPENAI_API_KEY={KEY}\n", f"export K={KEY}", f"old\n{KEY}\n"])
def test_more_than_a_key_is_not_stored(run, text):
    code, _, error = run("login", "openai", answers=text)
    assert (code, secrets.names(), KEY in error) == (1, [], False)


@pytest.mark.parametrize(
    ("text", "key"), [(f"\ufeff{KEY}\r\n", KEY), (f"\n{KEY}\n\n", KEY), ("YWJjZA==", "YWJjZA==")]
)
def test_a_key_is_stored_without_what_a_file_adds(run, text, key):
    run("login", "openai", answers=text)
    assert secrets.read("openai.api_key").value == key


@pytest.mark.parametrize("prefix", ["AIzaSy", "gsk_", "xai-", "pplx-", "fw_"])
@pytest.mark.parametrize("line", ["use openai/{}", "set openai model={}", "fallback {}", "alias a {}"])
def test_a_key_is_no_model(run, home, prefix, line):
    key = prefix + "a1B2" * 6 + line[0]
    code, out, error = run(*line.format(key).split())
    assert (code, key in out + error, (home / "config.toml").exists()) == (1, False, False)
    assert run("use", "openai/pplx-70b-online")[0] == 0
