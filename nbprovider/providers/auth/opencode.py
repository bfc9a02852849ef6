"""What the OpenCode command-line program on this machine reports. Prompts never go through it."""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Literal

TIMEOUT_SECONDS = 15.0
_MAX_OUTPUT_BYTES = 2**20
_ANSI_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"
_NEEDS_KEY = "To chat, add an OpenCode Go key with `%llm login opencode` or OPENCODE_API_KEY."


@dataclass(frozen=True, slots=True)
class Detection:
    state: Literal["absent", "no_credentials", "ready"]
    models: tuple[str, ...]
    message: str


class _CommandFailed(Exception):
    pass


async def detect() -> Detection:
    return await asyncio.to_thread(_detect)


def _detect() -> Detection:
    program = _find_program()
    if program is None:
        return Detection("absent", (), f"The OpenCode program was not found. {_NEEDS_KEY}")
    try:
        lines = (line.strip() for line in _output(program, "models").splitlines())
        models = tuple(dict.fromkeys(line for line in lines if re.fullmatch(r"[\w.@-]+/[!-~]+", line)))
        ready = models or re.search(r"\b[1-9]\d* credential", _output(program, "auth", "list"))
    except _CommandFailed as failure:
        return Detection("no_credentials", (), f"OpenCode is installed, but {failure}. {_NEEDS_KEY}")
    if not ready:
        return Detection("no_credentials", (), f"OpenCode is installed, with no credentials. {_NEEDS_KEY}")
    count = f"{len(models)} model{'' if len(models) == 1 else 's'}"
    return Detection("ready", models, f"OpenCode is installed and lists {count}. {_NEEDS_KEY}")


def _find_program() -> str | None:
    # Unlike pathlib's, this expanduser does not raise where there is no home folder.
    installed = os.path.expanduser("~/.opencode/bin")  # noqa: PTH111
    return (
        shutil.which(os.environ.get("NBPROVIDER_OPENCODE_BIN") or "opencode")
        or shutil.which("opencode")
        or shutil.which("opencode", path=installed)
    )


def _output(program: str, *words: str) -> str:
    command = f"`opencode {' '.join(words)}`"
    try:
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
            return re.sub(_ANSI_CODE, "", output.read(_MAX_OUTPUT_BYTES).decode(errors="replace"))
    except subprocess.TimeoutExpired:
        raise _CommandFailed(f"{command} did not finish within {TIMEOUT_SECONDS:g} s") from None
    except subprocess.CalledProcessError as error:
        raise _CommandFailed(f"{command} ended with status {error.returncode}") from None
    except OSError as error:
        raise _CommandFailed(f"{command} could not start ({error.strerror})") from None
