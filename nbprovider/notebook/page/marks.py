"""The ids in an answer's outputs, and the answers that a cell's outputs show.

Outputs may come from anyone's file. A mark only says where to look, and is never trusted further.
"""

import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

# The last three end an answer: a new one, one that `%llm show` drew, and that of `%llm compact`.
Role = Literal["answer", "footer", "redrawn", "summary"]

KEY = "nbprovider"
_VERSION = 1
_TURN_ID = re.compile(r"[0-9a-f]{32}")
# What ends an answer that has no marks: it is from 0.1.0, or a host or a tool has dropped them.
FOOTER = re.compile(
    r"^(?!Stopped\.|Failed before).{1,300} · (?:[\d,]+ tokens? in\b|tokens not reported).*$", re.MULTILINE
)


class ShownAnswer(NamedTuple):
    # Blank if the outputs have no marks.
    turn_id: str
    text: str = ""
    state: Literal["finished", "unfinished", "redrawn", "summary"] = "finished"
    # What the reader sees of `text`. Blank where the two are known to agree.
    html: str = ""


def mark(turn_id: str, role: Role) -> dict[str, Any]:
    """The metadata of an output."""
    return {KEY: {"version": _VERSION, "turn": turn_id, "role": role}}


def answers_in(outputs: Iterable[dict[str, Any]]) -> list[ShownAnswer]:
    answers = []
    # The outputs since the last footer, by turn. Those with no mark may be a tool's own.
    unended: dict[str, list[dict[str, Any]]] = {}
    for output in outputs:
        if output.get("output_type") != "display_data":
            continue
        turn_id, role = _mark_of(output)
        data = mapping(output.get("data"))
        text = joined(data.get("text/plain"))
        if role == "redrawn":
            answers.append(_answer(turn_id, unended.pop(turn_id, []))._replace(state="redrawn"))
        elif role == "summary":
            answers.append(_answer(turn_id, unended.pop(turn_id, []))._replace(state="summary"))
        elif role == "footer" or (not role and FOOTER.fullmatch(text)):
            turn_id = turn_id or next(filter(None, reversed(unended)), "")
            unmarked = unended.pop("", [])
            answers.append(_answer(turn_id, unended.pop(turn_id, unmarked)))
        elif not role and text.startswith("== ") and FOOTER.search(text):
            # Columns, each with its footer.
            answers.append(_answer("", [data]))
        elif role or not any(kind.startswith("image/") for kind in data):
            unended.setdefault(turn_id, []).append(data)
    return answers + [ShownAnswer(turn_id, state="unfinished") for turn_id in unended if turn_id]


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def joined(value: object) -> str:
    """A notebook's file holds a text as a list of lines."""
    if isinstance(value, list):
        return "".join([line for line in value if isinstance(line, str)])
    return value if isinstance(value, str) else ""


def _mark_of(output: dict[str, Any]) -> tuple[str, str]:
    found = mapping(mapping(output.get("metadata")).get(KEY))
    turn_id, role = joined(found.get("turn")), found.get("role")
    if found.get("version") == _VERSION and role in get_args(Role) and _TURN_ID.fullmatch(turn_id):
        return turn_id, str(role)
    return "", ""


def _answer(turn_id: str, bundles: list[dict[str, Any]]) -> ShownAnswer:
    text = "".join([joined(data.get("text/plain")) for data in bundles])
    return ShownAnswer(turn_id, text, html="".join([joined(data.get("text/html")) for data in bundles]))
