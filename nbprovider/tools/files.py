"""The built-in `files` tools: reading, finding and writing files inside the working folder."""

import contextlib
import json
import re
import stat
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from nbprovider.context import folders, images, pdfs
from nbprovider.context.described import Described, count, hide_keys, with_remarks
from nbprovider.context.files import text_of
from nbprovider.errors import InputError
from nbprovider.redaction import MASK, mask
from nbprovider.runtime import paths
from nbprovider.runtime.files import PRIVATE, replace_file
from nbprovider.tools.results import MAX_RESULT_CHARACTERS, Outcome
from nbprovider.tools.tool import Tool

MAX_FILE_BYTES = 10 * 2**20
_PAGE_CHARACTERS = MAX_RESULT_CHARACTERS - 1000
_MOST_LISTED = 500
_MOST_SEARCHED = 5_000
_MOST_MATCHES = 100
_AROUND_MATCH = 150
_TOO_LARGE = f"is larger than {MAX_FILE_BYTES >> 20} MiB, the limit of the files tools"


def list_files(pattern: str = "**/*") -> str:
    """List files in the working folder, with their sizes.

    Args:
        pattern: A folder, or a glob such as `reports/*.pdf`. Leave it out for every file.
    """
    found = _find(pattern, _MOST_LISTED)
    lines = [f"{path} ({count(file.stat().st_size, 'byte')})" for path, file in found[:_MOST_LISTED]]
    if len(found) > _MOST_LISTED:
        lines.append("[There are more. Use a narrower pattern.]")
    return "\n".join(lines) or "No file matches."


def search_files(text: Annotated[str, Field(min_length=1)], pattern: str = "**/*") -> str:
    """Find the lines that hold a text, in the text files and documents of the working folder.

    Args:
        text: Plain text, in any case. It is not a regular expression.
        pattern: A folder, or a glob such as `reports/*.pdf`. Leave it out for every file.
    """
    found = _find(pattern, _MOST_SEARCHED)
    wanted = re.compile(re.escape(text), re.IGNORECASE)
    lines, unread = [], []
    for path, file in found[:_MOST_SEARCHED]:
        try:
            # Masked first, or a key could be found out letter by letter.
            content = mask(text_of(_read(file, path), path)[1])
        except (InputError, OSError):
            unread.append(path)
            continue
        for number, line in enumerate(content.splitlines(), 1):
            if match := wanted.search(line):
                excerpt = line[max(0, match.start() - _AROUND_MATCH) : match.end() + _AROUND_MATCH]
                lines.append(f"{path}:{number}: {excerpt}")
            if len(lines) == _MOST_MATCHES:
                return "\n".join([*lines, "[There may be more. Search for more words, or in fewer files.]"])
    lines = lines or ["No line matches."]
    if unread:
        lines.append(f"[{count(len(unread), 'file')} could not be read as text: {', '.join(unread[:20])}]")
    if len(found) > _MOST_SEARCHED:
        lines.append(f"[Only {_MOST_SEARCHED:,} files were searched. Use a narrower pattern.]")
    return "\n".join(lines)


def read_file(path: str, offset: Annotated[int, Field(ge=0)] = 0) -> Outcome:
    """Read a text, PDF, xlsx, docx, pptx or image file in the working folder. Long text comes in parts.

    Args:
        path: Relative to the working folder.
        offset: The number of characters to skip.
    """
    part = with_remarks(_part, _read(_locate(path), path), path, offset)
    note = f"{path}: {'; '.join(part.remarks)}." if part.remarks else ""
    return Outcome(part.text, part.attachments, note=note)


def _part(data: bytes, path: str, offset: int) -> Described:
    if images.format_of(data):
        return images.describe_image(data, path)
    # Masked first, since the end of a part could divide a key.
    text = hide_keys(text_of(data, path)[1])
    end = offset + _PAGE_CHARACTERS
    more = f"\n[The file has {len(text):,} characters. Read on with offset={end}.]" if end < len(text) else ""
    return Described(text[offset:end] + more)


def write_file(path: str, content: str) -> Outcome:
    """Create or replace a UTF-8 text file in the working folder. Keep it short, and grow it by edits.

    Args:
        path: Relative to the working folder. Missing folders are created.
        content: The whole new text.
    """
    file = _locate(path)
    if not file.exists():
        return _save(file, path, content, None)
    text = _read_text(file, path)
    _protect_keys(path, text, content)
    old = text.encode()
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


def _find(pattern: str, most: int) -> list[tuple[str, Path]]:
    """One more than `most`, if there are more: each path as the model writes it, and its file."""
    folder, within = folders.split(_locate(pattern))
    root, found = Path.cwd().resolve(), []
    for name in islice(folders.files_in(folder, within), _MOST_SEARCHED + 1):
        path = (folder / name).relative_to(root).as_posix()
        with contextlib.suppress(InputError):
            found.append((path, _locate(path)))
    return sorted(found)[: most + 1]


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
    """For a file that is to be changed. A document reads as text, but writing that back would ruin it."""
    data = _read(file, path)
    with contextlib.suppress(UnicodeDecodeError):
        if not (pdfs.is_pdf(data) or b"\0" in data):
            return data.decode()
    raise InputError(f"{path} is not UTF-8 text, so it cannot be changed.", "Write a new file instead.")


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
    if file.suffix == ".ipynb":
        try:
            json.loads(data)
        except ValueError:
            raise InputError(f"{path} must be a notebook's JSON.", "Nothing was changed.") from None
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
    paths.make_private(paths.data_folder())
    copies = paths.make_private(paths.overwritten_folder())
    copy = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=copies)) / name
    replace_file(copy, data, PRIVATE)
    return copy


TOOLS = (Tool(list_files), Tool(search_files), Tool(read_file), Tool(write_file), Tool(edit_file))
