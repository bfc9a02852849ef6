"""Tab completion for `%llm` and `%%llm`. It uses neither the network nor the keyring."""

import re
import sys
from collections.abc import Iterable
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion

from nbprovider.errors import ConfigError
from nbprovider.notebook.cell_options import BY_FLAG, DEFAULT_CHAT, OPTIONS
from nbprovider.notebook.line_magic import COMMANDS
from nbprovider.notebook.session import Session
from nbprovider.providers.catalog import CUSTOM, TRANSPORTS
from nbprovider.providers.config import Config, parse_config, read_text
from nbprovider.providers.loading import config_path
from nbprovider.request import CACHE_POLICIES, EFFORTS

_MAGIC_LINE = re.compile(r"\s*(?:\w+\s*=\s*)?(%%?)llm\s")
_REFERENCE = re.compile(r"(?<![\w@])@(\w*)$")
_SWITCH = ("true", "false")
_SETTING_VALUES = {
    "transport": TRANSPORTS,
    "model_transports": TRANSPORTS,
    "effort": EFFORTS,
    "cache": CACHE_POLICIES,
    **dict.fromkeys(("stream", "fast_mode", "supports_vision", "discover_models"), _SWITCH),
}


def complete(session: Session, context: CompletionContext) -> dict[str, Any]:
    fragment, offers = _offers(session, context)
    texts = [text for text in dict.fromkeys(offers) if text.startswith(fragment)]
    return {
        "completions": [SimpleCompletion(text, type="keyword") for text in texts],
        "matched_fragment": fragment,
        "suppress": True,
    }


def _offers(session: Session, context: CompletionContext) -> tuple[str, Iterable[str]]:
    """The text before the cursor that would be replaced, and all that could stand there."""
    line = context.text_until_cursor
    above = context.full_text.split("\n")[: context.cursor_line]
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
    if magic[1] == "%%":
        return word, _cell_words(session, words, word)
    if not words:
        return word, [command.name for command in COMMANDS]
    if words[0] == "fix":
        return word, _cell_words(session, words[1:], word)
    return word, _arguments(session, words, word)


def _cell_words(session: Session, before: list[str], word: str) -> Iterable[str]:
    flag, equals, _ = word.partition("=")
    if equals and flag in BY_FLAG:
        return [f"{flag}={value}" for value in _values(session, BY_FLAG[flag].flag)]
    if before and (option := BY_FLAG.get(before[-1])) and option.value:
        return _values(session, option.flag)
    valued = {flag for flag, option in BY_FLAG.items() if option.value}
    has_model = any(
        w[0] != "-" and last not in valued for last, w in zip(("", *before), before, strict=False)
    )
    return [option.flag for option in OPTIONS] if word.startswith("-") or has_model else _models()


def _values(session: Session, flag: str) -> Iterable[str]:
    match flag:
        case "--vs":
            return _models()
        case "--chat":
            return DEFAULT_CHAT, *session.chats
        case "--tool":
            return "files", *_mcp_servers(), *_variables(session)
        case "--each" | "--type":
            return _variables(session)
    return BY_FLAG[flag].choices


def _arguments(session: Session, before: list[str], word: str) -> Iterable[str]:
    match before:
        case ["use"] | ["smoke"] | ["cache", "probe"] | ["fallback", _, *_]:
            return _models()
        case ["fallback"] | ["alias", _]:
            return *_models(), "off"
        case ["models"] | ["login"] | ["logout"] | ["set"]:
            return [provider.name for provider in _config().providers()]
        case ["login", *_]:
            return "--text", "--device"
        case ["set", *_]:
            return _settings(word)
        case ["endpoint"]:
            return [name for name, block in _config().blocks.items() if block.type == CUSTOM]
        case ["endpoint", _, _]:
            return TRANSPORTS
        case ["alias"]:
            return _config().aliases
        case ["history"] | ["reset"]:
            return DEFAULT_CHAT, *session.chats
        case ["effort"]:
            return "default", *EFFORTS
        case ["mcp"]:
            return "add", "list", "remove"
        case ["mcp", "remove"]:
            return _mcp_servers()
        case ["replay", _]:
            return ("--offline",)
        case [name]:
            # Its usage line spells its fixed words in lower case.
            usage = next((command.arguments for command in COMMANDS if command.name == name), "")
            return re.findall(r"(?<=[\[|])[a-z-]+", usage)
    return ()


def _settings(word: str) -> Iterable[str]:
    from nbprovider.commands.providers import SIMPLE_KEYS, TABLES

    key, equals, _ = word.partition("=")
    if equals:
        return [f"{key}={value}" for value in _SETTING_VALUES.get(key.partition(".")[0], ())]
    return [*(f"{key}=" for key in SIMPLE_KEYS), *(f"{key}." for key in TABLES)]


def _models() -> list[str]:
    config = _config()
    listed = sys.modules.get("nbprovider.commands.models")
    discovered = listed.discovered if listed else {}
    ids = [*config.aliases]
    for provider in config.providers():
        models = (provider.default_model, *provider.model_transports, *discovered.get(provider.name, ()))
        ids += [provider.name, *(f"{provider.name}/{model}" for model in models if model)]
    return [*ids, *config.chain, *config.aliases.values()]


def _config() -> Config:
    """Read directly, since loading it may move a key to the keyring."""
    path = config_path()
    try:
        return parse_config(read_text(path), path)
    except ConfigError:
        return Config(path)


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


def _mcp_servers() -> Iterable[str]:
    mcp = sys.modules.get("nbprovider.tools.mcp")
    return mcp.servers() if mcp else ()
