"""Tab completion for `%llm` and `%%llm`. It uses neither the network nor the keyring."""

import re
import sys
from collections.abc import Iterable

from nbprovider.commands.models import model_ids
from nbprovider.commands.table import COMMANDS, Cursor
from nbprovider.messages import BUILT_IN_TOOLS
from nbprovider.notebook import line_magic  # noqa: F401 (it fills the table)
from nbprovider.notebook.cell_options import BY_FLAG, OPTIONS
from nbprovider.notebook.commands.chats import chat_names
from nbprovider.notebook.commands.sources import mcp_names
from nbprovider.notebook.session import Session
from nbprovider.notebook.versions import Offer

_MAGIC_LINE = re.compile(r"\s*(?:\w+\s*=\s*)?(%%?)llm\s")
_REFERENCE = re.compile(r"(?<![\w@])@(\w*)$")


def complete(session: Session, typed: str) -> Offer:
    """`typed` is the cell up to the cursor."""
    fragment, offers = _offers(session, typed)
    return Offer(fragment, [text for text in dict.fromkeys(offers) if text.startswith(fragment)])


def _offers(session: Session, typed: str) -> tuple[str, Iterable[str]]:
    *above, line = typed.split("\n")
    first = next((text for text in above if text.strip() and not text.lstrip().startswith("#")), "")
    if re.match(r"\s*%%llm(\s|$)", first):
        reference = _REFERENCE.search(line[-200:])
        names = (*re.findall(r"--let[ =](\w+)=", first), *_variables(session))
        return (reference[0], [f"@{name}" for name in names]) if reference else ("", ())
    magic = _MAGIC_LINE.match(line)
    if magic is None:
        return "", ()
    words = line[magic.end() :].split()
    word = "" if line[-1].isspace() else words.pop()
    return word, (_cell_words if magic[1] == "%%" else _command_words)(words, Cursor(word, session))


def _command_words(before: list[str], cursor: Cursor) -> Iterable[str]:
    names = [name.split() for name in sorted(COMMANDS)]
    offers = [name[-1] for name in names if name[:-1] == before]
    for name in reversed(names):
        if before[: len(name)] == name:
            command, rest = COMMANDS[" ".join(name)], before[len(name) :]
            return [*offers, *(_cell_words if command.reads_line else command.offers)(rest, cursor)]
    return offers


def _cell_words(before: list[str], cursor: Cursor) -> Iterable[str]:
    word = cursor.word
    flag, equals, _ = word.partition("=")
    if equals and flag in BY_FLAG:
        return [f"{flag}={value}" for value in _values(cursor, BY_FLAG[flag].flag)]
    if before and (option := BY_FLAG.get(before[-1])) and option.value:
        return _values(cursor, option.flag)
    valued = {flag for flag, option in BY_FLAG.items() if option.value}
    has_model = any(
        w[0] != "-" and last not in valued for last, w in zip(("", *before), before, strict=False)
    )
    return [option.flag for option in OPTIONS] if word.startswith("-") or has_model else model_ids(cursor)


def _values(cursor: Cursor, flag: str) -> Iterable[str]:
    match flag:
        case "--vs":
            return model_ids(cursor)
        case "--chat":
            return chat_names(cursor)
        case "--tool":
            return *BUILT_IN_TOOLS, *mcp_names(cursor), *_variables(cursor.session)
        case "--each" | "--type":
            return _variables(cursor.session)
    return BY_FLAG[flag].choices


def _variables(session: Session) -> list[str]:
    namespace, hidden = session.shell.user_ns, session.shell.user_ns_hidden
    return [
        name
        for name, value in list(namespace.items())
        if isinstance(name, str)
        and not name.startswith("_")
        and not isinstance(value, type(sys))
        and not (name in hidden and hidden[name] is value)
    ]
