"""Splits a Google, NumPy or Sphinx docstring into a description and notes on parameters."""

import re
import textwrap
from collections.abc import Collection

_HEADING = r"(?:Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments)"
_GOOGLE = re.compile(rf"^{_HEADING}:[ \t]*\n((?:(?:[ \t].*)?(?:\n|\Z))*)", re.MULTILINE)
_NUMPY = re.compile(rf"^{_HEADING}\n-{{3,}}\n((?:(?!.+\n-{{3,}}$).*(?:\n|\Z))*)", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*)((?:\n(?:[ \t].*)?$)*)", re.MULTILINE)
_GOOGLE_ENTRY = re.compile(r"(\w+) *(?:\(.*?\))? *:(.*)")
_SPHINX = re.compile(r"^:param (?:[^:\n]* )?(\w+):(.*(?:\n[ \t].*)*)\n?", re.MULTILINE)


def split(docstring: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """`docstring` is as `inspect.getdoc` gives it. Only notes on `names` are kept."""
    notes = dict(_SPHINX.findall(docstring))
    for section in _GOOGLE.findall(docstring):
        for head, rest in _ENTRY.findall(textwrap.dedent(section)):
            if entry := _GOOGLE_ENTRY.match(head):
                notes[entry[1]] = entry[2] + rest
    for section in _NUMPY.findall(docstring):
        for head, rest in _ENTRY.findall(section):
            notes |= {name.strip(): rest for name in head.partition(":")[0].split(",")}
    description = _NUMPY.sub("", _GOOGLE.sub("", _SPHINX.sub("", docstring))).strip()
    return description, {name: " ".join(notes[name].split()) for name in names if notes.get(name, "").strip()}
