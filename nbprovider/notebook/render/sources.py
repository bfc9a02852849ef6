"""The pages that an answer rests on, as numbered links. Titles and addresses come from the open web."""

from urllib.parse import urlsplit

from nbprovider.messages import Citation, Message, Search, numbered
from nbprovider.notebook.render.markup import escape, folded, prose, quiet
from nbprovider.redaction import mask
from nbprovider.report import shorten

_MOST_UNFOLDED = 10
_LONGEST_TITLE = 120


def sources_html(message: Message) -> str:
    lines = [f"[{number}] {_link(page)}{_site(page)}" for number, page in numbered(message.citations)]
    shown, rest = lines[:_MOST_UNFOLDED], lines[_MOST_UNFOLDED:]
    html = quiet("<br>".join(["<b>Sources</b>", *shown])) if shown else ""
    if rest:
        html += folded(f"{len(rest):,} more", quiet("<br>".join(rest)))
    searches = (part for part in message.parts if isinstance(part, Search))
    if suggestions := dict.fromkeys(link for search in searches for link in search.suggestions):
        html += quiet("Search further: " + " · ".join(map(_link, suggestions)))
    return html


def sources_text(message: Message, *, with_folded: bool = True) -> str:
    lines = [
        f"[{number}] {shorten(page.title, _LONGEST_TITLE)} {page.url if _host(page.url) else ''}"
        for number, page in numbered(message.citations)[: None if with_folded else _MOST_UNFOLDED]
    ]
    return mask("\n".join(["Sources", *(" ".join(line.split()) for line in lines)])) if lines else ""


def _link(page: Citation) -> str:
    label = prose(shorten(mask(page.title.strip() or page.url), _LONGEST_TITLE))
    return f'<a href="{escape(mask(page.url))}">{label}</a>' if _host(page.url) else label


def _site(page: Citation) -> str:
    """A page picks its own title, so where the link really leads is said beside it."""
    host = _host(page.url).removeprefix("www.")
    return f" · {prose(shorten(host, 60))}" if host and page.title.strip() not in ("", host) else ""


def _host(url: str) -> str:
    """Blank unless it is a web address."""
    try:
        # A browser reads a backslash as a slash.
        parts = urlsplit(url.replace("\\", "/"))
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.scheme in ("http", "https") else ""
