"""The built-in `files` tools: text files inside the working folder."""

import re
import stat
import tempfile
import time
from pathlib import Path
from typing import Annotated

from pydantic import Field

from nbprovider.context.described import MASKED_NOTE
from nbprovider.errors import InputError
from nbprovider.redaction import MASK, mask
from nbprovider.runtime import paths
from nbprovider.runtime.files import PRIVATE, replace_file
from nbprovider.tools.results import MAX_RESULT_CHARACTERS, Outcome
from nbprovider.tools.tool import Tool

MAX_FILE_BYTES = 10 * 2**20
_PAGE_CHARACTERS = MAX_RESULT_CHARACTERS - 1000
_TOO_LARGE = f"is larger than {MAX_FILE_BYTES >> 20} MiB, the limit of the files tools"


def read_file(path: str, offset: Annotated[int, Field(ge=0)] = 0) -> Outcome:
    """Read a UTF-8 text file in the working folder. A long file comes in parts.

    Args:
        path: Relative to the working folder.
        offset: The number of characters to skip.
    """
    whole = _read_text(_locate(path), path)
    # Masked first, since the end of a part could divide a key.
    text = mask(whole)
    end = offset + _PAGE_CHARACTERS
    more = f"\n[The file has {len(text):,} characters. Read on with offset={end}.]" if end < len(text) else ""
    return Outcome(text[offset:end] + more, note="" if text == whole else f"{path}: {MASKED_NOTE}.")


def write_file(path: str, content: str) -> Outcome:
    """Create or replace a UTF-8 text file in the working folder. Keep it short, and grow it by edits.

    Args:
        path: Relative to the working folder. Missing folders are created.
        content: The whole new text.
    """
    file = _locate(path)
    if not file.exists():
        return _save(file, path, content, None)
    old = _read(file, path)
    _protect_keys(path, old.decode(errors="replace"), content)
    return _save(file, path, _with_endings_of(old, content), old)


def edit_file(path: str, old_text: Annotated[str, Field(min_length=1)], new_text: str) -> Outcome:
    """Replace one passage of a UTF-8 text file in the working folder.

    Args:
        path: Relative to the working folder.
        old_text: The exact passage. It must occur once.
        new_text: What takes its place.
    """
    file = _locate(path)
    text = _read_text(file, path)
    _protect_keys(path, text, old_text, new_text)
    passage = re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old_text))))
    found = passage.search(text)
    if found is None:
        raise InputError(
            f"old_text does not occur in {path}.", "Read the file, and copy the passage exactly."
        )
    if passage.search(text, found.start() + (2 if found[0].startswith("\r\n") else 1)):
        raise InputError(f"old_text occurs more than once in {path}.", "Include more of the text around it.")
    old = text.encode()
    return _save(
        file, path, text[: found.start()] + _with_endings_of(old, new_text) + text[found.end() :], old
    )


def _protect_keys(path: str, old: str, *given: str) -> None:
    if any(MASK in text for text in given) and mask(old) != old:
        raise InputError(
            f"{path} holds a secret that is shown as {MASK}, and writing that back would destroy it.",
            f"Nothing was changed. Use edit_file on passages without {MASK}.",
        )


def _locate(path: str) -> Path:
    if re.match(r"(\./)*~([\w.-]*[/\\]|$)", path):
        raise InputError(f"{path} names a home folder.", "Give a path relative to the working folder.")
    root = Path.cwd().resolve()
    file = (root / path).resolve()
    if not file.is_relative_to(root):
        raise InputError(f"{path} is outside the working folder.")
    # Both as it was spelled and as it resolves, since either may be a link to the other kind.
    spelled = (root / path).parts[len(root.parts) :]
    if any(part.startswith(".") and part != ".." for part in (*spelled, *file.relative_to(root).parts)):
        raise InputError(f"{path} is a dotfile or is in a dot-folder, and the files tools leave those alone.")
    for own in (paths.config_folder(), paths.data_folder(), paths.cache_folder()):
        # Folded, because some file systems ignore case.
        if Path(str(file).casefold()).is_relative_to(str(own.resolve()).casefold()):
            raise InputError(f"{path} is in one of nbprovider's own folders.")
    return file


def _read(file: Path, path: str) -> bytes:
    if not file.exists():
        raise InputError(f"{path} does not exist.")
    if not file.is_file():
        raise InputError(f"{path} is not a regular file.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} {_TOO_LARGE}.")
    return file.read_bytes()


def _read_text(file: Path, path: str) -> str:
    try:
        return _read(file, path).decode()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.") from None


def _with_endings_of(old: bytes, text: str) -> str:
    """`text`, with the line ending that most lines of `old` have."""
    if b"\n" not in old:
        return text
    return re.sub(r"\r?\n", "\r\n" if 2 * old.count(b"\r\n") > old.count(b"\n") else "\n", text)


def _save(file: Path, path: str, text: str, old: bytes | None) -> Outcome:
    """The model is told the same whatever was there before, so that a second run finds its stored answers."""
    data, note = text.encode(), ""
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"The new text of {path} {_TOO_LARGE}.")
    if data != old:
        if old is not None:
            # A rename would get past the file's own permissions.
            if not file.stat().st_mode & stat.S_IWUSR:
                raise InputError(f"{path} is read-only.")
            note = f"The earlier content of {path} is kept in {_keep_copy(file.name, old)}"
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, data)
    return Outcome(f"Wrote {path}.", note=note)


def _keep_copy(name: str, data: bytes) -> Path:
    copies = paths.make_private(paths.make_private(paths.data_folder()) / "overwritten")
    copy = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=copies)) / name
    replace_file(copy, data, PRIVATE)
    return copy


TOOLS = (Tool(read_file), Tool(write_file), Tool(edit_file))
