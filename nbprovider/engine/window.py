"""How much a model can read: by the settings, a refusal, its server or the price list, in that order."""

from nbprovider.costs.price_list import listed_model
from nbprovider.errors import ContextOverflow
from nbprovider.providers.config import Config
from nbprovider.providers.routes import Route
from nbprovider.reply import Reply
from nbprovider.request import Request

# In tokens. A shorter chat need not ask.
_ALWAYS_FITS = 1_000
# What is tried after a refusal whose figure, if any, does not explain it, as a share of what was refused.
_AFTER_ONE_REFUSAL, _AFTER_MORE = 0.9, 0.7
# Past this, it is likelier that a host has counted something twice.
_MOST_DENSITY = 1.5

# By address and model: what a refusal or the server said. None: it was asked, and does not say.
_stated: dict[tuple[str, str], int | None] = {}
# By the same: its tokens for each that we count, in its latest long request, if that is more than one.
_densities: dict[tuple[str, str], float] = {}
# By those, the window that was set and the output limit: what fitted after a refusal, by our own count.
_ceilings: dict[tuple[str, str, int | None, int | None], int] = {}


class Window:
    """One model's, for one request. A guess is remembered only once it has led to an answer."""

    def __init__(self, route: Route, request: Request) -> None:
        self.route = route
        self._model = route.base_url, route.id
        self._ceiling_key = (*self._model, route.provider.context_window, request.max_tokens)
        self._ceiling = _ceilings.get(self._ceiling_key)
        self.refusals = 0

    @property
    def size(self) -> int | None:
        """In the model's own tokens. Needs no network."""
        provider = self.route.provider
        return (
            provider.context_window
            or _stated.get(self._model)
            or provider.backend.default_window
            or _listed(self.route)
        )

    @property
    def limit(self) -> int | None:
        """In tokens as we estimate them."""
        size = int((self.size or 0) / _densities.get(self._model, 1))
        return min(filter(None, (size, self._ceiling)), default=None)

    async def ask_server(self, config: Config, tokens: int) -> None:
        """Once, and only when a request of this size makes the answer matter."""
        if tokens < _ALWAYS_FITS or self._model in _stated or self.route.provider.context_window:
            return
        if tokens > (self.size or 0) / 2:
            from nbprovider.providers.discovery import served_window

            _stated[self._model] = await served_window(config, self.route)

    def note_refusal(self, error: ContextOverflow, tokens: int) -> None:
        self.refusals += 1
        if error.window:
            _stated[self._model] = error.window
        share = _AFTER_ONE_REFUSAL if self.refusals == 1 else _AFTER_MORE
        guess = error.window if error.window and error.window < tokens else max(1, int(tokens * share))
        self._ceiling = min(guess, self._ceiling or guess)

    def note_answer(self, reply: Reply, tokens: int) -> None:
        """Where the model counts more than we do, a local server would cut the answer and refuse nothing."""
        usage, size = reply.usage, self.size
        if usage and size and not usage.web_searches and size / 4 < usage.input_tokens <= size:
            _densities[self._model] = min(max(1, usage.input_tokens / tokens), _MOST_DENSITY)
        if self._ceiling:
            _ceilings[self._ceiling_key] = max(self._ceiling, tokens)

    def share_of(self, reply: Reply) -> float | None:
        """A search's tokens are summed over several readings, so they do not tell."""
        if not (usage := reply.usage) or usage.web_searches:
            return None
        size = self.size
        return min(1.0, (usage.input_tokens + usage.output_tokens) / size) if size else None


def _listed(route: Route) -> int | None:
    vendor = route.provider.profile.prices
    entry = None if vendor in ("", "free") else listed_model(vendor, route.quirks.full_id(route.model))
    return getattr(entry, "context_window", None)
