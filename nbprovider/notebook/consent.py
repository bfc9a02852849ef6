"""Asking the user, in the cell, before a tool call runs."""

from nbprovider.errors import InputError
from nbprovider.messages import ToolCall
from nbprovider.report import visible

_LONGEST_QUESTION = 200


class Consent:
    """One cell's. The code that it asks about has been drawn above the question."""

    def __init__(self, *, for_code: bool, for_other_tools: bool) -> None:
        self._for_code, self._for_other_tools = for_code, for_other_tools

    def __call__(self, call: ToolCall) -> bool:
        if call.code is None:
            return not self._for_other_tools or _answer_to(_question(call)) in ("y", "yes")
        if self._for_code:
            answer = _answer_to("Run the code above? [y]es, [N]o, [a]ll in this cell: ")
            self._for_code = answer not in ("a", "all")
            return not self._for_code or answer in ("y", "yes")
        return True


def nobody_to_ask() -> InputError:
    return InputError(
        "A tool call needs someone to approve it, and nobody can answer here.",
        "Run the cell by hand, or leave out --approve.",
    )


def _answer_to(question: str) -> str:
    try:
        return input(question).strip().lower()
    except (EOFError, NotImplementedError):
        raise nobody_to_ask() from None


def _question(call: ToolCall) -> str:
    # `repr` writes out control characters, so the model cannot disguise what it asks for.
    arguments = ", ".join(f"{repr(name)[1:-1]}={value!r}" for name, value in (call.arguments or {}).items())
    if len(arguments) > _LONGEST_QUESTION:
        print(_in_full(call), flush=True)
        arguments = "the arguments above"
    return f"Run {call.name}({arguments})? [y/N] "


def _in_full(call: ToolCall) -> str:
    """Text keeps its lines, behind a margin that sets it apart from ours."""
    lines = [f"{call.name} is called with:"]
    for name, value in (call.arguments or {}).items():
        if isinstance(value, str) and "\n" in value:
            lines += [f"  {name}:", *(f"    | {line}" for line in value.split("\n"))]
        else:
            lines.append(f"  {name}: {value!r}")
    return visible("\n".join(lines))
