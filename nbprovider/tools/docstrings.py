"""Splits a Google, NumPy or Sphinx docstring into a description and notes on parameters."""

import re

import docstring_parser

_HEADING = "(?:Args|Arguments|Parameters|Params)"
# The library drops any text that it does not know, so it is given the parameters alone.
_PARAMETER_SECTION = re.compile(
    rf"^{_HEADING}:[ \t]*\n(?:(?:[ \t].*)?(?:\n|\Z))*"
    rf"|^{_HEADING}\n-{{3,}}\n(?:(?!.+\n-{{3,}}$).*(?:\n|\Z))*"
    r"|^:param .*(?:\n[ \t].*)*\n?",
    re.MULTILINE,
)


def split(docstring: str) -> tuple[str, dict[str, str]]:
    sections = "".join(_PARAMETER_SECTION.findall(docstring))
    notes = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in docstring_parser.parse(f"Summary.\n\n{sections}").params
        for name in parameter.arg_name.split(",")
        if parameter.description
    }
    return (_PARAMETER_SECTION.sub("", docstring) if notes else docstring).strip(), notes
