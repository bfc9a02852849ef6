"""What Gemini says of its searches and sources."""

import html
import re

from nbprovider.messages import Citation, Json, Search
from nbprovider.wire.decoding import Decoder
from nbprovider.wire.sources import sources_in

_SUGGESTION = re.compile(r'<a\b[^<>]*?\bhref="([^"]+)"[^<>]*>([^<]+)</a>')


class Grounding:
    """Gathers the metadata of one response into its decoder."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._announced: set[str] = set()
        self._billed: set[str] = set()
        self._chunks: list[Json] = []

    @property
    def searches(self) -> int:
        """No count is stated: each distinct query is billed."""
        queries = len(self._billed or self._announced)
        return min(queries, 1) if self._decoder.route.quirks.bills_one_search else queries

    def read_step(self, step: Json, opaque: Json) -> None:
        """A `toolCall` or `toolResponse` part."""
        queries = [query for query in (step.get("args") or {}).get("queries") or () if query]
        self._announced.update(queries)
        self._decoder.add_search(Search("; ".join(queries), opaque=opaque))

    def read(self, candidate: Json) -> None:
        if metadata := candidate.get("groundingMetadata"):
            self._read_queries(metadata)
            self._read_sources(metadata)
        if fetched := candidate.get("urlContextMetadata"):
            pages = fetched.get("urlMetadata") or ()
            opened = [page for page in pages if page.get("urlRetrievalStatus", "").endswith("_SUCCESS")]
            self._decoder.add_search(Search(sources=sources_in(opened, "retrievedUrl")))
        if quoted := candidate.get("citationMetadata"):
            works = quoted.get("citationSources") or quoted.get("citations")
            self._decoder.add_search(Search(sources=sources_in(works, "uri")))

    def _read_queries(self, metadata: Json) -> None:
        for query in filter(None, metadata.get("webSearchQueries") or ()):
            self._billed.add(query)
            if query not in self._announced:
                self._announced.add(query)
                self._decoder.add_search(Search(query))
        # Google's terms ask that these be shown. Its HTML is from the open web, so only the links are kept.
        page = (metadata.get("searchEntryPoint") or {}).get("renderedContent") or ""
        links = [
            Citation(html.unescape(url), html.unescape(query)) for url, query in _SUGGESTION.findall(page)
        ]
        self._decoder.add_search(Search(suggestions=tuple(links)))

    def _read_sources(self, metadata: Json) -> None:
        """Indices count through all events so far, whether one restates the chunks or adds to them."""
        chunks = metadata.get("groundingChunks") or []
        restated = chunks[: len(self._chunks)] == self._chunks
        self._chunks = chunks if restated else self._chunks + chunks
        pages = [next(iter(chunk.values()), None) for chunk in self._chunks]
        supports = metadata.get("groundingSupports") or ()
        indices = [index for support in supports for index in support.get("groundingChunkIndices") or ()]
        self._decoder.cited += sources_in([pages[index] for index in indices if index < len(pages)], "uri")
        if not indices:
            self._decoder.add_search(Search(sources=sources_in(pages, "uri")))
