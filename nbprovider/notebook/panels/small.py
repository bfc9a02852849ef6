"""The panels that show one part alone: a sign-in, the fast-mode switch, and the table of models."""

from nbprovider.commands import choices
from nbprovider.commands.models import Found, models_report
from nbprovider.notebook.panels.model import FastSwitch
from nbprovider.notebook.panels.panel import Panel
from nbprovider.notebook.panels.setup import title_html
from nbprovider.notebook.panels.sign_in import SignIn
from nbprovider.notebook.render.report import chip_html, report_html
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import readiness
from nbprovider.providers.routes import provider_named, resolve
from nbprovider.report import Block

_MOST_ROWS = 1000


class LoginPanel(Panel):
    def __init__(self, provider: Provider, device: bool) -> None:
        super().__init__(f"login {provider.name}")
        self._name, self._title = provider.name, self.html(classes="nbp-grow")
        sign_in = SignIn(self, provider)
        self.items = [self.title_bar(self._title), self.box(*sign_in.items)]
        if device and (browser := sign_in.browser):
            self.later(lambda: browser.start(device=True))

    def summary(self) -> list[Block]:
        command = f"%llm login {self._name} --text"
        return [f"`{command}` signs in without the panel. `%llm status` shows where the key is."]

    def refresh(self, config: Config) -> None:
        provider = provider_named(config, self._name)
        self._title.value = f"{title_html(provider)} &nbsp;{chip_html(readiness(config, provider).chip)}"
        super().refresh(config)


class FastPanel(Panel):
    """It follows the Active provider."""

    def __init__(self) -> None:
        name = resolve(load_config(), None).provider.name
        super().__init__("fast")
        self._title, problem = self.html(classes="nbp-grow"), self.note()
        self._switch = FastSwitch(self, name, problem)
        self.items = [self.title_bar(self._title), self.box(*self._switch.items, problem.widget)]

    def summary(self) -> list[Block]:
        return choices.fast()

    def refresh(self, config: Config) -> None:
        provider = resolve(config, None).provider
        self._title.value, self._switch.name = title_html(provider), provider.name
        super().refresh(config)


class ModelsPanel(Panel):
    def __init__(self, found: Found) -> None:
        super().__init__("models")
        self._found, self._table = found, self.html(classes="nbp-table")
        search = self.text("Filter", self._filter, "Words in the id", live=True)
        search.value = found.word
        self.items = [self.box(search, self._table)]
        self._filter(found.word)

    def summary(self) -> list[Block]:
        return _providers_first(self._found)

    def _filter(self, words: str) -> None:
        self._table.value = report_html(*_providers_first(self._found._replace(word=words)))


def _providers_first(found: Found) -> list[Block]:
    """Otherwise a failure would be at the end of a box that scrolls."""
    *models, providers = models_report(found, _MOST_ROWS)
    return [providers, *models]
