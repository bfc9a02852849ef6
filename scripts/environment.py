"""The checkout's virtual environment, made and filled on demand. Needs only Python."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")

_INSTALLED = VENV / "nbprovider-installed.json"


def prepare(*extras):
    """Install the project with these extras, unless that was done for these same requirements."""
    if sys.version_info < (3, 11):  # noqa: UP036 - whichever Python the user has runs this file
        sys.exit(f"nbprovider needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if not PYTHON.exists():
        _INSTALLED.unlink(missing_ok=True)
        print(f"Making {VENV}", flush=True)
        run(sys.executable, "-m", "venv", VENV)

    # Even an editable install holds a copy of the JupyterLab extension.
    extension = sorted((ROOT / "labextension" / "nbprovider").rglob("*.js*"))
    inputs = (ROOT / "pyproject.toml", ROOT / "constraints.txt", *extension)
    requirements = b"".join(file.read_bytes() for file in inputs)
    # The path counts too: the install points at the checkout, so a copy needs its own.
    fingerprint = hashlib.sha256(os.fsencode(ROOT) + requirements).hexdigest()
    try:
        installed = json.loads(_INSTALLED.read_bytes()).get(fingerprint, [])
    except (OSError, ValueError):
        installed = []
    if "dev" in installed or set(extras) <= set(installed):
        return

    target = f".[{','.join(extras)}]"
    print(f"Installing {target} into {VENV}", flush=True)
    if subprocess.run([PYTHON, "-c", "import pip"], capture_output=True).returncode:
        run(PYTHON, "-m", "ensurepip")
    quietly = ("--quiet", "--disable-pip-version-check")
    run(PYTHON, "-m", "pip", "install", *quietly, "--constraint", "constraints.txt", "--editable", target)
    # pip compiles what it copies, but an editable install copies no Python.
    run(PYTHON, "-m", "compileall", "-q", "nbprovider")
    _INSTALLED.write_text(json.dumps({fingerprint: sorted({*installed, *extras})}))


def run(*command):
    """Run in the checkout, as if the environment were activated. A failure ends the script."""
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    # Ctrl-C reaches the command too, and it decides what that means.
    signal.signal(signal.SIGINT, lambda *_: None)
    if status := subprocess.call(command, cwd=ROOT, env={**os.environ, "PATH": path}):
        sys.exit(status)
