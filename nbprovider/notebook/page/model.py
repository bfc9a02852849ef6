"""A page and its cells, whichever host they were learnt from."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from nbprovider.notebook.page.marks import ShownAnswer, answers_in, joined, mapping


class PageCell(NamedTuple):
    id: str | None
    source: str
    answers: Sequence[ShownAnswer] = ()
    # As a notebook's file holds them. None if the cell has run since, so that only the kernel has them.
    outputs: Sequence[dict[str, Any]] | None = None
    kind: str = "code"


class Page(NamedTuple):
    """The cells around the running one. Those that hold no turn may be left out, but for `--above`."""

    above: list[PageCell]
    below: list[PageCell]
    known_from: Literal["front end", "saved file", "run order"]
    # Why this may differ from what the user sees.
    doubts: tuple[str, ...] = ()


class PageUnknown(Exception):
    """A host should have told the page, and did not. The message is for the user."""


def cell_from_json(cell: dict[str, Any]) -> PageCell:
    """Of a cell in the notebook format. A field of the wrong type counts as missing."""
    kind = joined(cell.get("cell_type"))
    outputs = mappings(cell.get("outputs")) if kind == "code" else []
    # Colab keeps the id in the metadata.
    cell_id = joined(cell.get("id") or mapping(cell.get("metadata")).get("id"))
    return PageCell(cell_id or None, joined(cell.get("source")), answers_in(outputs), outputs, kind)


def mappings(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
