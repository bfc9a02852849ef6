"""What the OpenCode command-line program on this machine reports. Prompts never go through it."""

import os
import re
import shutil
import subprocess
import tempfile

TIMEOUT_SECONDS = 15.0
_ANSI_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"


def detect() -> str:
    """A sentence: the program is absent, has no credentials, or is ready. Blocks while it runs."""
    # Unlike pathlib's, this expanduser does not raise where there is no home folder.
    installed = os.path.expanduser("~/.opencode/bin/opencode")  # noqa: PTH111
    places = os.environ.get("NBPROVIDER_OPENCODE_BIN", ""), "opencode", installed
    program = next(filter(None, map(shutil.which, places)), None)
    if program is None:
        return "The OpenCode program was not found."
    try:
        models = set(re.findall(r"(?m)^\s*([\w.@-]+/[!-~]+)\s*$", _output(program, "models")))
        if not models and not re.search(r"\b[1-9]\d* credential", _output(program, "auth", "list")):
            return "OpenCode is installed, with no credentials."
    except subprocess.TimeoutExpired:
        return f"OpenCode is installed, but did not finish within {TIMEOUT_SECONDS:g} s."
    except subprocess.CalledProcessError as error:
        return f"OpenCode is installed, but ended with status {error.returncode}."
    except OSError as error:
        return f"OpenCode is installed, but could not start ({error.strerror})."
    return f"OpenCode is installed and lists {len(models)} model{'' if len(models) == 1 else 's'}."


def _output(program: str, *words: str) -> str:
    # A file, since a pipe stays open for as long as any process that the program started.
    with tempfile.TemporaryFile() as output:
        subprocess.run(
            [program, *words, "--pure"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
        output.seek(0)
        return re.sub(_ANSI_CODE, "", output.read().decode(errors="replace"))
