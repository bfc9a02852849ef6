"""Setting up and signing in by questions and printed instructions, where there are no widgets."""

import getpass
import queue
import sys
from collections.abc import Callable
from dataclasses import dataclass

from nbprovider.commands import choices, login, providers
from nbprovider.commands.models import discover, provider_names
from nbprovider.commands.table import command
from nbprovider.commands.typed_keys import check_no_key
from nbprovider.errors import InputError, LoginFailed, NbProviderError
from nbprovider.providers.auth.login import Login, LoginState
from nbprovider.providers.catalog import CUSTOM
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import destination, offered, readiness, with_tilde
from nbprovider.report import Confirmation, Report, ReportTable
from nbprovider.runtime import bridge

_MODELS_SHOWN = 20
# How long a sign-in that the user says is approved may take to arrive, before they are asked again.
_ARRIVAL_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Console:
    say: Callable[..., None]
    # Answers come from a pipe, one a line.
    piped: bool = False

    def ask(self, prompt: str, *, secret: bool = False) -> str:
        answer = self._read(prompt, secret)
        if not secret:
            check_no_key(answer)
        return answer

    def _read(self, prompt: str, secret: bool) -> str:
        try:
            if not self.piped:
                return (getpass.getpass if secret else input)(f"{prompt}: ").strip()
            if line := sys.stdin.readline():
                return line.strip()
        except EOFError:
            pass
        raise nobody_to_ask()


def nobody_to_ask() -> InputError:
    return InputError(
        "This asks questions, and nobody can answer them here.",
        "Run it in a notebook or a terminal, or set the provider's key in the environment.",
    )


@command("setup [--text]")
def setup(console: Console, text: bool = False) -> Report:
    """Choose a provider and a model, and sign in."""
    provider = _choose_provider(console)
    if not destination(provider):
        console.say(*providers.set_values(provider.name, [("base_url", console.ask("Base URL"))]))
    config = load_config()
    provider = login.named_provider(config, provider.name)
    state = readiness(config, provider)
    if not state.usable or (provider.is_custom and not provider.api_key):
        _confirm(console, log_in(console, provider))
    return choices.use(f"{provider.name}/{_choose_model(console, provider.name)}")


def log_in(console: Console, provider: Provider, device: bool = False) -> Report:
    profile = provider.profile
    if device or not login.takes_key(provider):
        return _sign_in(console, provider, device)
    if provider.backend.check_label:
        try:
            console.say(*bridge.run(lambda: login.describe(provider.name)))
        except NbProviderError as problem:
            console.say(with_tilde(str(problem)))
    if profile.keys_url:
        console.say(f"Keys are made at {profile.keys_url}")
    otherwise = "sign in with a browser" if provider.backend.issuer else "change nothing"
    if key := console.ask(f"API key for {provider.name} (or Enter, to {otherwise})", secret=True):
        return login.store_key(provider.name, key)
    return (
        _sign_in(console, provider, False)
        if provider.backend.issuer
        else [Confirmation("No key was stored.")]
    )


@command("login PROVIDER [--text] [--device]", complete=provider_names)
def login_command(
    console: Console, name: str, *stray_words: str, text: bool = False, device: bool = False
) -> Report:
    """Store a key, or sign in."""
    provider = login.login_provider(name, *stray_words, device=device)
    if not console.piped or device or not login.takes_key(provider):
        return log_in(console, provider, device)
    try:
        # With no other question to answer, all that is piped in is the key.
        piped = sys.stdin.read()
    except UnicodeDecodeError:
        raise InputError("Standard input is not plain text.", "Save the key's file as UTF-8.") from None
    if not piped.strip():
        raise InputError(
            "Standard input is empty, so no key was stored.", "Pipe the key in, or run this in a terminal."
        )
    return login.store_key(provider.name, piped)


def _confirm(console: Console, report: Report) -> None:
    """The rest of a step's report is about choices that the dialogue goes on to make."""
    console.say(*(block for block in report if isinstance(block, Confirmation)))


def _choose_provider(console: Console) -> Provider:
    config = load_config()
    listed = offered(config)
    rows = [(str(n), p.name, readiness(config, p).chip) for n, p in enumerate(listed, 1)]
    console.say(ReportTable((), [*rows, (str(len(rows) + 1), "a custom endpoint", "")]))
    answer = console.ask("Provider (number or name)")
    if answer in (str(len(rows) + 1), "custom", CUSTOM):
        answer = console.ask("A short name for it")
        _confirm(console, providers.endpoint(answer, console.ask("Base URL")))
    else:
        answer = next((name for number, name, _ in rows if number == answer), answer)
    return login.named_provider(load_config(), answer)


def _choose_model(console: Console, name: str) -> str:
    config = load_config()
    provider = login.named_provider(config, name)
    listing = bridge.run(lambda: discover(config, provider))
    numbered = {str(n): model for n, model in enumerate(listing.models[:_MODELS_SHOWN], 1)}
    more = len(listing.models) - len(numbered)
    console.say(
        ReportTable((), list(numbered.items())),
        f"And {more:,} more, which `%llm models {name}` lists." if more else "",
        with_tilde(str(listing.error or "")),
    )
    default = f", or Enter for {provider.default_model}" if provider.default_model else ""
    answer = console.ask(f"Model (number or id{default})")
    return numbered.get(answer, answer.removeprefix(f"{name}/") if answer not in listing.models else answer)


def _sign_in(console: Console, provider: Provider, device: bool) -> Report:
    states: queue.SimpleQueue[LoginState] = queue.SimpleQueue()
    attempt = login.start_sign_in(provider.name, states.put, device)
    try:
        _guide(console, attempt, states)
    finally:
        attempt.cancel()
        attempt.wait(_ARRIVAL_SECONDS)
        # Even after Stop: the browser may have finished while the question was open.
        connected = attempt.state.phase == "connected"
        report = login.finish_sign_in(provider.name, attempt.state) if connected else []
    if not report:
        raise LoginFailed(with_tilde(attempt.state.message))
    return report


def _guide(console: Console, attempt: Login, states: "queue.SimpleQueue[LoginState]") -> None:
    # In short waits, since a kernel notices Stop only between them.
    while not attempt.wait(bridge.TICK_SECONDS):
        if states.empty() or not (state := states.get()).url:
            continue
        console.say(state.message, state.url, f"Code: {state.code}" if state.code else "")
        while state.phase == "awaiting_browser":
            answer = console.ask("Press Enter once it is approved, or paste here", secret=True)
            attempt.paste(answer)
            if answer or attempt.wait(_ARRIVAL_SECONDS):
                break
