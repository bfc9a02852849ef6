"""The tools that a host of the Responses API runs itself: web search, in each one's form, and drawing."""

import weakref
from dataclasses import replace
from typing import Any

from nbprovider.messages import Json, Search
from nbprovider.wire.decoding import Decoder
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.sources import sources_in

_SEARCHES = ("web_search_call", "search_results", "fetch_url_results")
HOSTED_ITEMS = (*_SEARCHES, "image_generation_call")


def allow_search(body: Json, quirks: Quirks) -> None:
    """Chat Completions takes the same fields."""
    body.setdefault("tools", []).append({"type": quirks.search_tool})
    if quirks.search_cap_in_tool:
        body["tools"][-1]["parameters"] = {"max_uses": quirks.max_searches}
    if quirks.search_cap_field:
        body[quirks.search_cap_field] = quirks.max_searches
    if quirks.search_sources_opt_in:
        body.setdefault("include", []).append("web_search_call.action.sources")


class HostedTools:
    """Gathers the searches, citations and images of one response into its decoder."""

    def __init__(self, decoder: Decoder) -> None:
        # The decoder holds this, and a cycle would keep the whole response until garbage is collected.
        self._decoder: Decoder = weakref.proxy(decoder)
        self._read: list[Any] = []
        self._queries: set[str] = set()
        self._numbers: dict[str, int | None] = {}
        # For a host that states no count. Opening a page is not billed.
        self.searches = 0

    def read_item(self, item: Json) -> None:
        """Any finished item of the output. The end of a response restates them, and may add some."""
        kind = item.get("type")
        if kind == "image_generation_call" and item.get("result"):
            self._decoder.add_file(f"image/{item.get('output_format') or 'png'}", item["result"])
        elif kind == "message":
            for part in item.get("content") or ():
                self.cite(part.get("annotations"))
        elif kind in _SEARCHES and (identity := item.get("id") or item) not in self._read:
            self._read.append(identity)
            self._decoder.add_search(self._call(item) if kind == "web_search_call" else self._results(item))

    def cite(self, annotations: Any) -> None:
        self._decoder.cited += [
            replace(page, number=page.number or self._numbers.get(page.url))
            for page in sources_in(annotations)
        ]

    def announce(self, queries: list[str] | None) -> None:
        new = [query for query in queries or () if query not in self._queries]
        self._queries.update(new)
        self._decoder.add_search(Search("; ".join(new)))

    def _call(self, item: Json) -> Search:
        action = item.get("action") or {}
        failed = item.get("status") == "failed"
        self.searches += action.get("type", "search") == "search" and not failed
        subject = "; ".join(action.get("queries") or ()) or action.get("query") or action.get("url")
        found = () if failed else sources_in(action.get("sources") or [action])
        return Search(subject or "the web", found, opaque=item)

    def _results(self, item: Json) -> Search:
        self.announce(item.get("queries"))
        self.searches += "results" in item
        found = sources_in(item.get("results") or item.get("contents"))
        self._numbers |= {page.url: page.number for page in found}
        return Search(sources=found)
