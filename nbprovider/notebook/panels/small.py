"""The panels that show one part alone: a sign-in, the fast-mode switch, and the table of models."""

import ipywidgets

from nbprovider.commands.models import Found, models_report
from nbprovider.notebook.panels.model import FastSwitch
from nbprovider.notebook.panels.panel import Panel
from nbprovider.notebook.panels.part import Part, chip_html
from nbprovider.notebook.panels.setup import title_html
from nbprovider.notebook.panels.sign_in import SignIn
from nbprovider.notebook.render.report import report_html
from nbprovider.providers.config import Config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import readiness
from nbprovider.providers.routes import provider_named, resolve
from nbprovider.report import Block

_MOST_ROWS = 1000


class LoginPanel(Part):
    def __init__(self, panel: Panel, provider: Provider, device: bool) -> None:
        super().__init__(panel)
        self._name, self._title = provider.name, self.html(classes="nbp-grow")
        sign_in = self.add(SignIn(panel, provider))
        self.items = [
            self.flow(self._title, self.button("Done", panel.close), classes="nbp-bar"),
            self.flow(*sign_in.items),
        ]
        if device:
            self.later(lambda: sign_in.browser.start(device=True))

    def refresh(self, config: Config) -> None:
        provider = provider_named(config, self._name)
        self._title.value = f"{title_html(provider)} &nbsp;{chip_html(readiness(config, provider).chip)}"
        super().refresh(config)


def login_summary(name: str) -> list[Block]:
    return [f"`%llm login {name} --text` signs in without the panel. `%llm status` shows where the key is."]


class FastPanel(Part):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._title = self.html(classes="nbp-grow")
        problem = self.note()
        self.items = [
            self.flow(self._title, self.button("Done", panel.close), classes="nbp-bar"),
            self.flow(*self.add(FastSwitch(panel, problem)).items, problem.widget),
        ]

    def refresh(self, config: Config) -> None:
        self._title.value = title_html(resolve(config, None).provider)
        super().refresh(config)


class ModelsPanel(Part):
    def __init__(self, panel: Panel, found: Found) -> None:
        super().__init__(panel)
        self._found = found
        self._table = self.html(classes="nbp-table")
        search = self.control(
            ipywidgets.Text,
            self._filter,
            description="Filter",
            placeholder="Words in the id",
            value=found.word,
        )
        self.items = [self.flow(search, self._table)]
        self._filter(found.word)

    def _filter(self, words: str) -> None:
        self._table.value = report_html(*models_summary(self._found._replace(word=words)))


def models_summary(found: Found) -> list[Block]:
    """The providers come first, or a failure would be at the end of a box that scrolls."""
    *models, providers = models_report(found, _MOST_ROWS)
    return [providers, *models]
