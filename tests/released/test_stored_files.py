"""The files that each release wrote still give their answers, with no request."""

import json
import shutil
from pathlib import Path

import pytest

import nbprovider
from nbprovider.providers import secrets
from tests.released import session
from tests.support.providers import KEY

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def expected(request, home, tmp_path):
    shutil.copytree(request.param / "home", home, dirs_exist_ok=True)
    shutil.copytree(request.param / "replay", tmp_path / "replay")
    # Every model has a price, so any request is refused unsent.
    nbprovider.set_budget(0)
    return json.loads((request.param / "expected.json").read_text())


def test_settings_and_keys(expected):
    assert nbprovider.active_model() == "gateway/small"
    assert secrets.read("gateway.api_key").value == secrets.read("anthropic.api_key").value == KEY


@pytest.mark.parametrize("offline", [False, True])
def test_the_replay_folder(expected, tmp_path, offline):
    before = {file: file.read_bytes() for file in (tmp_path / "replay").iterdir()}
    nbprovider.replay(tmp_path / "replay", offline=offline)
    assert session.questions() == expected["questions"]
    assert {file: file.read_bytes() for file in (tmp_path / "replay").iterdir()} == before


def test_the_rows_before_and_after_the_file_is_migrated(expected, connect, home):
    settings = (home / "config.toml").read_text()
    assert session.rows() == expected["rows"]
    nbprovider.set_budget(None)
    connect()
    assert nbprovider.map("@row", ["new"], model="gateway") == ["ok"]
    (home / "config.toml").write_text(settings)
    nbprovider.set_budget(0)
    assert session.rows() == expected["rows"]


def test_a_cells_rows_are_found_however_its_body_now_ends(expected):
    for ending in ("", "\n\n"):
        assert nbprovider.map("Repeat @row" + ending, ["a", "b"], temperature=1) == expected["rows"][-1]


def test_rows_in_the_folder_where_equal_rows_had_one_draw(expected, tmp_path):
    nbprovider.replay(tmp_path / "replay", offline=True)
    assert session.shared_rows() == expected["shared_rows"]


def test_a_chat_that_names_a_value_twice_is_filed_as_0_1_0_filed_it(connect, tmp_path):
    connect()
    nbprovider.replay(tmp_path / "answers")
    chat = nbprovider.Chat(let={"doc": "The cellar is dry. " * 200})
    for number in range(2):
        chat.ask(f"Question {number} on @doc")
    keys = {file.stem for file in (tmp_path / "answers").iterdir()}
    assert keys == {"94c197048b60a16268044a6110abc49e", "950da6f140105b77ad621743bc8d6327"}
