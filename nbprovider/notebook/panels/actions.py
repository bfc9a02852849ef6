"""What can be done with the chosen model: make it Active, test it, or add it to the fallback chain."""

import asyncio
import concurrent.futures
from collections.abc import Callable

from nbprovider.commands import choices
from nbprovider.costs.ledger import current_cell
from nbprovider.engine.routing import Routing
from nbprovider.engine.turn import take_turn
from nbprovider.errors import NbProviderError
from nbprovider.events import Event, Notice, Progress, ReasoningDelta, TextDelta, Waiting
from nbprovider.messages import Message
from nbprovider.notebook.panels.model import chosen_route
from nbprovider.notebook.panels.panel import Panel
from nbprovider.notebook.panels.part import Part
from nbprovider.notebook.render.markup import prose, quiet, sentence
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import Route
from nbprovider.redaction import mask
from nbprovider.reply import Reply
from nbprovider.report import Block, encodable
from nbprovider.request import Request
from nbprovider.runtime import bridge

_QUESTION = "Say hello in one short sentence."
_MOST_SHOWN_CHARACTERS = 2000


class Actions(Part):
    def __init__(self, panel: Panel, name: str) -> None:
        super().__init__(panel)
        self._name = name
        self._route: Route | None = None
        self._trial: _Trial | None = None
        self._note, self._reply = self.note(), self.html()
        self._test = self.button("Test", self._start_or_stop)
        self._buttons = (
            self.button("Make Active", self.saving(self._note, self._make_active), "nbp-main"),
            self._test,
            self.button("Add as fallback", self.saving(self._note, self._add_fallback)),
        )
        self.items = [*self._buttons, self._reply, self._note.widget]

    def refresh(self, config: Config) -> None:
        route = self._route = chosen_route(config, self._name)
        for button in self._buttons:
            button.disabled = route is None
        idle = "Download and test" if route and route.provider.backend.must_download(route.model) else "Test"
        self._test.description = "Stop" if self._trial else idle

    def close(self) -> None:
        if self._trial:
            self._trial.future.cancel()
        super().close()

    @property
    def _model_id(self) -> str:
        return self._route.id if self._route else self._name

    def _make_active(self) -> list[Block]:
        return choices.use(self._model_id)

    def _add_fallback(self) -> list[Block]:
        return choices.fallback(*load_config().chain, self._model_id)

    def _start_or_stop(self) -> None:
        if self._trial:
            self._trial.future.cancel()
            return
        self._note.clear()
        self._trial = _Trial(self._model_id, lambda: self.later(self._draw))
        self._test.description = "Stop"
        self._draw()

    def _draw(self) -> None:
        if (trial := self._trial) is None:
            return
        footer = quiet(sentence(trial.activity))
        if trial.future.done():
            self._trial = None
            footer = self._outcome(trial)
            self.panel.refresh()
        shown = mask("".join(trial.pieces))[:_MOST_SHOWN_CHARACTERS].strip()
        text = shown and f'<div class="nbp-reply-text">{prose(shown)}</div>'
        self._reply.value = (
            encodable(f'<div class="nbp-reply">{text}{footer}</div>') if text or footer else ""
        )

    def _outcome(self, trial: "_Trial") -> str:
        from nbprovider.notebook.render.footer import footer_html

        try:
            return footer_html(trial.future.result())
        except concurrent.futures.CancelledError:
            return quiet(sentence("Stopped. `%llm usage` shows what it cost."))
        except NbProviderError as error:
            self._note.fail(error)
        return (
            quiet(sentence("Failed before the end. `%llm usage` shows what it cost.")) if trial.pieces else ""
        )


class _Trial:
    """One short, real question. `draw` is called at a steady pace while it runs, and once after."""

    def __init__(self, model_id: str, draw: Callable[[], None]) -> None:
        self.pieces: list[str] = []
        self.activity = f"Asking {model_id}…"
        self._draw, self._draw_due = draw, False
        self.future = bridge.spawn(self._ask(model_id))
        self.future.add_done_callback(lambda _: draw())

    async def _ask(self, model_id: str) -> Reply:

        current_cell.set("panel")
        routing = Routing(model=model_id, fallback=False)
        request = Request((Message.user(_QUESTION),), purpose="smoke")
        return routing.add_up(await take_turn(request, routing, self._take))

    def _take(self, event: Event) -> None:
        match event:
            case TextDelta(text):
                self.pieces.append(text)
                self.activity = "Answering…"
            case ReasoningDelta():
                self.activity = "Thinking…"
            case Waiting(_, reason, seconds):
                self.activity = f"{reason} Trying again in {seconds:.0f} s."
            case Notice(text):
                self.activity = text
            case Progress():
                from nbprovider.notebook.render.pieces import progress_text

                self.activity = progress_text(event)
        if not self._draw_due:
            self._draw_due = True
            asyncio.get_running_loop().call_later(bridge.TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._draw_due = False
        self._draw()
