"""Web pages, as the providers list them."""

from typing import Any

from nbprovider.messages import Citation


def sources_in(entries: Any, url_field: str = "url") -> tuple[Citation, ...]:
    """Entries with no address, such as a citation of the caller's own file, are left out."""
    if not isinstance(entries, list):
        return ()
    return tuple(
        _source(entry, url)
        for entry in entries
        if isinstance(entry, dict) and isinstance(url := entry.get(url_field), str) and url
    )


def numbered_sources(urls: Any, described: Any) -> list[Citation]:
    """A list of addresses, which the text refers to by position. Titles come from a list of results."""
    titles = {page.url: page.title for page in sources_in(described)}
    entries = [
        {"url": url, "title": titles.get(url), "id": number} if isinstance(url, str) else url
        for number, url in enumerate(urls, 1)
    ]
    return list(sources_in(entries))


def _source(entry: dict[str, Any], url: str) -> Citation:
    """Where the text refers to a page as `[2]`, hosts give that number as its id, or as its title."""
    title, number = entry.get("title"), entry.get("id")
    title = title if isinstance(title, str) else ""
    if title.isdecimal() and len(title) < 4:
        title, number = "", int(title)
    url, title = (text.encode(errors="replace").decode() for text in (url, title))
    return Citation(url, title, number if type(number) is int else None)
