"""Takes out of a smoke report what would identify its user."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from nbprovider.providers.config import Config
from nbprovider.providers.routes import Route
from nbprovider.redaction import MASK, mask

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_URL = re.compile(r"\b\w{2,8}://(\[[^\]\s]*\]|[^\s/:`'\"()]*)(:\d+(?![^\s/]*@))?([^\s`'\"()]*)")
_ACCOUNT = re.compile(
    r"[\w.+-]+@[\w-]+(\.[\w-]+)*|\barn:[^\s`'\"]+|\b\d{12}\b|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|\b(org|proj|acct|account|user|team|wrkspc)[-_](?=[\w-]*[\dA-Z])[\w-]{6,}"
    r"|(?<=\baccounts/)[\w-]+|(?<=\bprojects/)[\w-]+|(?<=--profile )[^\s`]+|(?<=:)[\w-]+(?=:[\w-]*:\w+$)"
)
_PATH = re.compile(r"(?<![\w/:\]])(~?/|[A-Za-z]:[\\/]|\\\\)[^\s`'\"]*[\\/][^\s`'\",:]*")
_HOST = re.compile(
    r"(?<![\w.-])(\d{1,3}(\.\d{1,3}){3}|([\w-]+\.)+(com|net|org|io|ai|dev|cloud|internal|local|corp|lan))"
    r"(?![\w-]|\.\w)"
)


def public_model(route: Route) -> str:
    """The provider's type in place of its name, and the model's id with no folder or account in it."""
    model = route.model
    if model.lower().endswith(".gguf") or PureWindowsPath(model).anchor:
        model = PureWindowsPath(model).name
    elif model.startswith("arn:"):
        model = model.split(":", 5)[-1]
    return f"{route.provider.type}/{_ACCOUNT.sub('[account]', mask(model))}".rstrip("/")


def public_text(text: str, config: Config, route: Route) -> str:
    provider = route.provider
    public = (*_LOOPBACK, urlsplit(provider.profile.base_url).hostname)
    known = {route.id: public_model(route), route.model: public_model(route).partition("/")[2]}
    known |= dict.fromkeys((value for value in provider.headers.values() if len(value) > 3), MASK)
    known |= {provider.aws_profile: "[account]", provider.name: provider.type}
    if (host := urlsplit(route.base_url).hostname) and host not in public:
        known[host] = "[host]"

    # Before the patterns, which would end a path at a space.
    for path in (config.path, config.path.parent, Path.cwd(), Path.home()):
        if len(path.parts) > 2:
            text = text.replace(str(path), "config.toml" if path == config.path else "/home/")
    text = _URL.sub(lambda url: url[0].removesuffix(url[3]) if url[1] in public else "[host]", mask(text))
    text = _PATH.sub("[path]", _ACCOUNT.sub("[account]", _renamed(text, known)))
    return _HOST.sub(lambda name: name[0] if name[0] in public else "[host]", text)


def _renamed(text: str, names: Mapping[str, str]) -> str:
    longest_first = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
    return re.sub(rf"(?<![\w.@-])({longest_first})(?![\w@-]|\.\w)", lambda found: names[found[0]], text)
