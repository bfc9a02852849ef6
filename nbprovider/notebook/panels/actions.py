"""What can be done with the chosen model: make it Active, test it, or add it to the fallback chain."""

from concurrent.futures import CancelledError, Future

from nbprovider.commands import choices
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer
from nbprovider.errors import InputError, NbProviderError
from nbprovider.events import Emit, Event
from nbprovider.messages import Message
from nbprovider.notebook.panels.model import ChosenModel
from nbprovider.notebook.panels.panel import Part
from nbprovider.notebook.render.footer import footer_html
from nbprovider.notebook.render.formats import FORMATS
from nbprovider.notebook.render.markup import quiet, sentence
from nbprovider.notebook.render.transcript import Transcript
from nbprovider.providers.choice import choose
from nbprovider.providers.config import Config
from nbprovider.providers.loading import load_config
from nbprovider.redaction import mask
from nbprovider.reply import Reply
from nbprovider.report import encodable
from nbprovider.request import Request
from nbprovider.runtime.attribution import current_cell

_QUESTION = "Say hello in one short sentence."


class Actions(Part):
    def __init__(self, owner: Part, chosen: ChosenModel) -> None:
        super().__init__(owner)
        self._chosen = chosen
        self._testing: Future[Reply] | None = None
        self._transcript = Transcript(FORMATS["text"])
        self._note, self._reply = self.message(), self.html(classes="nbp-reply")
        self._subject = self.html(classes="nbp-dim")
        self._test = self.button("Test", self._start_or_stop)
        make_active = self.saving(self._note, lambda: choices.use(self._chosen.id))
        self._buttons = (
            self.button("Make Active", make_active, "nbp-main"),
            self._test,
            self.button("Add as fallback", self.saving(self._note, self._add_fallback)),
        )
        self.items = [self._subject, *self._buttons, self._reply, self._note.widget]

    def refresh(self, config: Config) -> None:
        route, active = self._chosen.route, choices.active_route()
        role = "the Active model" if route == active else "not Active"
        role += ", and is in the fallback chain" * (self._chosen.id in config.chain)
        self._subject.value = sentence(f"`{route.id}` is {role}." if route else "")
        for button in self._buttons:
            button.disabled = route is None
        downloads = route and route.provider.backend.must_download(route.model)
        idle = "Download and test" if downloads else "Test"
        self._test.description = "Stop" if self._testing else idle

    def clear_messages(self) -> None:
        if not self._testing:
            self._reply.value = ""
        super().clear_messages()

    def _add_fallback(self) -> None:
        if (active := choices.active_route()) and active.id == self._chosen.id:
            raise InputError("The Active model cannot be its own fallback.", "Pick another model first.")
        choices.fallback(*load_config().chain, self._chosen.id)

    def _start_or_stop(self) -> None:
        if self._testing:
            self._testing.cancel()
            return
        self.panel.clear_messages()
        self._transcript = Transcript(FORMATS["text"])
        asking = _ask(self._chosen.id, lambda event: self.later(lambda: self._take(event)))
        self._testing, self._test.description = self.spawn(asking, self._tested), "Stop"
        self._draw(quiet(sentence(f"Asking {self._chosen.id}…")))

    def _take(self, event: Event) -> None:
        self._transcript.add(event)
        self._draw()

    def _tested(self, test: Future[Reply]) -> None:
        self._testing = None
        self._transcript.end()
        try:
            self._draw(footer_html(test.result()))
        except CancelledError:
            self._draw(quiet(sentence("Stopped. `%llm usage` shows what it cost.")))
        except NbProviderError as error:
            self._note.fail(error)
            failed = quiet(sentence("Failed before the end. `%llm usage` shows what it cost."))
            self._draw(failed if self._transcript.size else "")
        self.panel.redraw()

    def _draw(self, last_line: str = "") -> None:
        self._reply.value = encodable(mask(self._transcript.html()) + last_line)


async def _ask(model_id: str, emit: Emit) -> Reply:
    current_cell.set("panel")
    request = Request((Message.user(_QUESTION),), purpose="smoke")
    return await answer(Run(request, choose(model_id)), emit)
