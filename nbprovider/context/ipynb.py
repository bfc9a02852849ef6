"""A saved notebook as its cells and their text output."""

import json
import re
from typing import Any

from nbprovider.context.described import cut, remark
from nbprovider.errors import InputError

_OUTPUT_CHARACTERS = 6_000
_INLINE_DATA = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]+")


def notebook_text(text: str, name: str) -> str:
    try:
        return "\n".join(map(_cell, json.loads(text)["cells"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{name} is a damaged notebook.", "Open it in Jupyter, and save it again.") from None


def _cell(cell: Any) -> str:
    source = _INLINE_DATA.sub(lambda _: _left_out(), "".join(cell["source"]))
    text = f'<cell type="{cell["cell_type"]}">\n{source}\n</cell>'
    output = "\n".join(_output(output).rstrip() for output in cell.get("outputs", ()))
    if len(output) > _OUTPUT_CHARACTERS:
        remark("long outputs were cut")
    return f"{text}\n<output>\n{cut(output, _OUTPUT_CHARACTERS)}\n</output>" if output else text


def _output(output: Any) -> str:
    if output["output_type"] == "error":
        return f"{output['ename']}: {output['evalue']}"
    data = output.get("data", {})
    if any(kind.startswith("image/") for kind in data):
        return _left_out()
    return "".join(output.get("text") or data.get("text/markdown") or data.get("text/plain", ""))


def _left_out() -> str:
    remark("its pictures were left out")
    return "[picture]"
