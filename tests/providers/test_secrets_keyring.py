"""Against a real Secret Service, on a message bus and in folders of its own."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.needs import need

# Prints the bus's address once the keyring is up, and keeps both alive until its input closes.
DESKTOP = """
import os, subprocess, sys, time, secretstorage
daemon = subprocess.Popen(
    ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"],
    stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
)
try:
    daemon.stdin.write(b"password")
    daemon.stdin.close()
    from jeepney.bus_messages import message_bus
    bus = secretstorage.dbus_init()
    while not bus.send_and_get_reply(message_bus.NameHasOwner("org.freedesktop.secrets")).body[0]:
        assert daemon.poll() is None
        time.sleep(0.02)
    print(os.environ["DBUS_SESSION_BUS_ADDRESS"], flush=True)
    sys.stdin.read()
finally:
    daemon.terminate()
    daemon.wait()
"""
PRELUDE = """
import os, secretstorage
from nbprovider.errors import ConfigError
from nbprovider.providers import secrets
def collection():
    return secretstorage.get_default_collection(secretstorage.dbus_init())
def stored():
    return sorted(item.get_secret().decode() for item in collection().get_all_items())
def failure(action, *arguments):
    try:
        action(*arguments)
    except ConfigError as error:
        return error.cause
"""


@pytest.fixture
def kernel(home, tmp_path):
    """Runs code in a new process on that desktop, and gives what it printed."""
    need(shutil.which("dbus-run-session") and shutil.which("gnome-keyring-daemon"), "needs gnome-keyring")
    tmp_path.chmod(0o700)
    environment = {"PATH": os.environ["PATH"], "NBPROVIDER_HOME": str(home)}
    environment |= dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME"), str(tmp_path))

    def run(code, **changes):
        command = [sys.executable, "-c", PRELUDE + code]
        return subprocess.check_output(command, env=environment | changes, text=True, timeout=60).strip()

    command = ["dbus-run-session", "--", sys.executable, "-c", DESKTOP]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as desktop:
        environment["DBUS_SESSION_BUS_ADDRESS"] = desktop.stdout.readline().strip()
        assert environment["DBUS_SESSION_BUS_ADDRESS"]
        yield run


def test_the_keyring_holds_one_copy_apart_for_each_home(kernel, home, tmp_path):
    code = "secrets.write('a', 'sk-old'); print(secrets.write('a', 'sk-new'), stored())"
    assert kernel(code) == "the keyring ['sk-new']"
    assert "sk-" not in (home / "secrets.json").read_text()
    other = str(tmp_path / "other")
    assert kernel("print(secrets.read('a')); secrets.write('a', 'sk-other')", NBPROVIDER_HOME=other) == "None"
    assert (
        kernel("print(secrets.read('a').value, secrets.delete('a'), stored())") == "sk-new True ['sk-other']"
    )
    code = "next(collection().get_all_items()).delete(); print(failure(secrets.read, 'a'))"
    assert "no longer there" in kernel(code, NBPROVIDER_HOME=other)


def test_a_kill_in_mid_write_keeps_the_old_value(kernel):
    kernel("secrets.write('a', 'old'); os.fsync = lambda _: os._exit(0); secrets.write('a', 'new')")
    assert kernel("print(secrets.read('a').value, secrets.delete('a'), stored())") == "old True []"


def test_a_locked_or_unreachable_keyring_is_an_error_and_nothing_changes(kernel, home):
    kernel("secrets.write('a', 'old'); collection().lock()")
    before = (home / "secrets.json").read_bytes()
    code = (
        "print(failure(secrets.read, 'a'), failure(secrets.write, 'a', 'new'), failure(secrets.delete, 'a'))"
    )
    assert kernel(code).count("the keyring is locked") == 3
    code = "print(secrets.place_of('a'), failure(secrets.read, 'a'))"
    assert "cannot reach" in kernel(code, PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
    assert (home / "secrets.json").read_bytes() == before
