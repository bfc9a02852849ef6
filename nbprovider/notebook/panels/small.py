"""The panels that show one part alone: a sign-in, the fast-mode switch, and the table of models."""

from nbprovider.commands import choices
from nbprovider.commands.models import Found, models_report
from nbprovider.notebook.panels.model import ChosenModel, FastSwitch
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
        config = load_config()
        chip = readiness(config, provider_named(config, self._name)).chip
        return [f"`{self._name}`: {chip}.", f"`%llm login {self._name} --text` signs in without the panel."]

    def refresh(self, config: Config) -> None:
        provider = provider_named(config, self._name)
        self._title.value = f"{title_html(provider)} &nbsp;{chip_html(readiness(config, provider).chip)}"
        super().refresh(config)


class FastPanel(Panel):
    """It follows the Active provider."""

    def __init__(self) -> None:
        name = resolve(load_config(), None).provider.name
        super().__init__("fast")
        self._title, problem = self.html(classes="nbp-grow"), self.message()
        self._chosen = ChosenModel(self, name)
        switch = FastSwitch(self, self._chosen, problem)
        self.items = [self.title_bar(self._title), self.box(*switch.items, problem.widget)]

    def summary(self) -> list[Block]:
        return choices.fast()

    def refresh(self, config: Config) -> None:
        provider = resolve(config, None).provider
        self._title.value, self._chosen.name = title_html(provider), provider.name
        super().refresh(config)


class ModelsPanel(Panel):
    def __init__(self, found: Found) -> None:
        super().__init__("models")
        self._found, self._table = found, self.html(classes="nbp-table")
        search = self._search = self.text("Filter", "Words in the id", live=True)
        search.value = found.word
        self.on_edit(search, self._filter)
        self.items = [self.box(search, self._table)]

    def summary(self) -> list[Block]:
        return self._report(self._found.word)

    def refresh(self, config: Config) -> None:
        self._found = self._found._replace(active=route.id if (route := choices.active_route()) else "")
        self._filter(self._search.value)

    def _filter(self, words: str) -> None:
        self._table.value = report_html(*self._report(words))

    def _report(self, words: str) -> list[Block]:
        """The providers come first, or a failure would be at the end of a box that scrolls."""
        *models, providers = models_report(self._found._replace(word=words), _MOST_ROWS)
        return [providers, *models]
