import os
import sys

import pytest

from nbprovider.providers.auth import opencode
from tests.support.needs import need


@pytest.fixture(autouse=True)
def bare_machine(home, monkeypatch):
    need(os.name == "posix", "the fake program is a script")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.delenv("NBPROVIDER_OPENCODE_BIN", raising=False)


def install(path, models="pass", auth="pass"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"#!{sys.executable} -S\nimport sys, time\nassert sys.stdin.read() == ''\n"
        f"if sys.argv[1:] == ['models', '--pure']: {models}\n"
        f"elif sys.argv[1:] == ['auth', 'list', '--pure']: {auth}\n"
        "else: sys.exit(2)\n"
    )
    path.chmod(0o700)


def test_the_program_is_looked_for_in_order(home, monkeypatch):
    assert "not found" in opencode.detect()
    monkeypatch.setenv("NBPROVIDER_OPENCODE_BIN", str(home / "chosen"))
    for number, place in enumerate([".opencode/bin/opencode", "bin/opencode", "chosen"], 1):
        install(home / place, f"[print(f'go/model-{{n}}') for n in range({number})]")
        assert f"lists {number} model" in opencode.detect()


@pytest.mark.parametrize(
    ("models", "auth", "words"),
    [
        (r"print('# a/b\n\n \x1b[1mgo/one\x1b[0m \r\nwarning: x/y\ngo/two/v2')", "pass", "2 models"),
        ("pass", r"print('└ \x1b[2m10\x1b[0m credentials')", "0 models"),
        ("pass", r"print('└ \x1b[90m0 credentials')", "no credentials"),
        ("sys.exit(3)", "pass", "status 3"),
    ],
)
def test_states(home, models, auth, words):
    install(home / "bin/opencode", models, auth)
    assert words in opencode.detect()


def test_a_program_that_hangs_is_stopped(home, monkeypatch):
    monkeypatch.setattr(opencode, "TIMEOUT_SECONDS", 0.1)
    install(home / "bin/opencode", "time.sleep(600)")
    assert "did not finish" in opencode.detect()
