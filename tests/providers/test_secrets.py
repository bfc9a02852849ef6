import errno
import os
import subprocess
import sys
from pathlib import Path

import keyring.backend
import keyring.core
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider import redaction
from nbprovider.errors import ConfigError
from nbprovider.providers import secrets

KEYS = st.from_regex(r"[A-Za-z0-9_.:+/=-]{2,7}", fullmatch=True)


def elsewhere(code):
    script = f"import os, sys\nfrom nbprovider.providers import secrets\n{code}"
    return subprocess.Popen([sys.executable, "-c", script])


class SmallKeyring(keyring.backend.KeyringBackend):
    """Refuses long values as Windows does."""

    priority = 0

    def __init__(self):
        self.entries = {}

    def get_password(self, service, name):
        return self.entries.get((service, name))

    def set_password(self, service, name, value):
        if len(value) > 1280:
            error = OSError("The stub received bad data")
            error.winerror = 1783
            raise error
        self.entries[service, name] = value

    def delete_password(self, service, name):
        del self.entries[service, name]


@pytest.fixture
def small_keyring(monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend := SmallKeyring())
    return backend


def disk_full(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_with_no_backend_a_private_file_holds_it(home):
    file = home / "secrets.json"
    assert secrets.write("a.api_key", "sk-first-value") == secrets.place_of("a.api_key") == str(file)
    secret = secrets.read("a.api_key")
    assert (secret.value, secret.place) == ("sk-first-value", str(file))
    assert "sk-first" not in repr(secret)
    assert os.name != "posix" or file.stat().st_mode & 0o777 == 0o600
    assert [secrets.delete("a.api_key"), secrets.delete("a.api_key")] == [True, False]
    assert (secrets.read("a.api_key"), secrets.names()) == (None, [])
    assert "sk-first" not in file.read_text()


def test_reading_the_file_or_an_unknown_name_imports_no_library():
    secrets.write("a", "1")
    code = "secrets.read('a'), secrets.read('b'), secrets.delete('b'), secrets.names()\n"
    assert elsewhere(code + "assert not {'keyring', 'filelock'} & set(sys.modules)").wait() == 0


def test_an_unchanged_store_is_not_read_again(small_keyring, monkeypatch):
    secrets.write("a", "1")
    small_keyring.entries.clear()
    monkeypatch.setattr(Path, "read_bytes", None)
    assert secrets.read("a").value == "1"


def test_other_processes_writes_are_all_kept_seen_and_masked():
    secrets.write("0.0", "old")
    writers = [
        elsewhere(f"for i in range(5): secrets.write(f'{n}.{{i}}', 'from-afar-7f3a')") for n in range(3)
    ]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert [secrets.read(name).value for name in secrets.names()] == ["from-afar-7f3a"] * 15
    assert redaction.mask("from-afar-7f3a") == redaction.MASK


def test_a_record_too_large_for_the_keyring_moves_to_the_file(small_keyring, home):
    assert secrets.write("a", "short") == "the keyring"
    assert secrets.write("a", "x" * 2000) == str(home / "secrets.json")
    assert small_keyring.entries == {}


@pytest.mark.parametrize("in_keyring", [False, True])
def test_a_full_disk_loses_nothing(request, monkeypatch, in_keyring):
    backend = in_keyring and request.getfixturevalue("small_keyring")
    secrets.write("a", "old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(ConfigError, match="Free some space"):
        secrets.write("a", "new")
    assert secrets.read("a").value == "old"
    assert not backend or list(backend.entries.values()) == ["old"]


def test_a_kill_in_mid_write_loses_nothing_and_its_copy_is_cleared(home):
    secrets.write("a", "old")
    assert elsewhere("os.fsync = lambda _: os._exit(9)\nsecrets.write('a', 'new')").wait() == 9
    assert secrets.read("a").value == "old"
    assert list(home.glob(".*.tmp"))
    secrets.delete("a")
    assert not list(home.glob(".*.tmp"))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff",
        b"[" * 5000,
        b'{"version": 1, "secrets": {"a": {"value": "sk-cut',
        b'{"version": 1, "secrets": {"a": "sk-cut"}}',
        b'{"version": 2}',
    ],
    ids=range(6),
)
def test_a_damaged_or_newer_file_is_named_and_left_alone(home, content):
    (home / "secrets.json").write_bytes(content)
    for action in (secrets.read, secrets.delete, lambda name: secrets.write(name, "new")):
        with pytest.raises(ConfigError, match=r"secrets\.json") as caught:
            action("a")
        assert "sk-cut" not in str(caught.value)
    assert (home / "secrets.json").read_bytes() == content


@pytest.mark.parametrize("name", ["", ".a", "a.", "a/b", "a b", "a\n", "é", "a" * 129])
def test_bad_names_are_refused(name):
    with pytest.raises(ConfigError, match="valid name"):
        secrets.write(name, "value")


@settings(derandomize=True)
@given(KEYS, st.text(" \t\r\n\xa0"), st.text(" \t\r\n"))
def test_space_around_a_key_is_trimmed(key, before, after):
    assert secrets.clean_key(before + key + after, "the panel") == key


@pytest.mark.parametrize(
    "text", ["", " ", "sk-abc def", "sk-abc\ndef", "“sk-abc”", '"sk-abc"', "sk-abc\u200b"]
)
def test_a_key_with_stray_characters_is_refused_unseen(text):
    with pytest.raises(ConfigError, match="MY_KEY") as caught:
        secrets.clean_key(text, "MY_KEY")
    assert "sk-abc" not in str(caught.value)
