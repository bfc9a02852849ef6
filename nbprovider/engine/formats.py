"""The answer's format: what is asked of the model, and what is taken from its reply."""

import textwrap

from nbprovider.errors import InputError
from nbprovider.spelling import suggest

INSTRUCTIONS = {
    "markdown": "",
    "text": "Answer in plain text, with no Markdown.",
    "code": "Answer with the code in one fenced block. It is Python unless another language was asked for.",
    "json": "Answer with JSON only.",
    "math": "Answer with one LaTeX expression only, between $$ and $$.",
    "html": "Answer with an HTML fragment only, with no scripts and no external resources.",
}
_NOT_CODE = ("text", "plaintext", "output", "console", "traceback", "pytb")
_PYTHON = ("python", "python3", "py", "ipython")


def format_named(name: str) -> str:
    name = "markdown" if name == "md" else name
    if name == "image":
        raise InputError(
            "Models that draw images are not supported.", "Ask for plotting code with `-f code`."
        )
    if name not in INSTRUCTIONS:
        raise InputError(f"Unknown format `{name}`.", suggest(name, INSTRUCTIONS))
    return name


def content_of(text: str, format: str) -> str:
    """The answer without the prose and fences that a model puts around code, JSON or HTML."""
    if format in ("markdown", "text"):
        return text
    return joined_code(code_blocks(text), text)


def joined_code(blocks: list[str], text: str) -> str:
    """The blocks that were taken from the text; with none, the text itself."""
    return "\n\n".join(blocks) or textwrap.dedent(text).strip()


def code_blocks(text: str) -> list[str]:
    """The Python fences; with none, the other fences that hold code."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark").disable("inline").parse(text)
    fences = [(t.info.strip().lower(), t.content.rstrip("\n")) for t in tokens if t.type == "fence"]
    python = [code for language, code in fences if language in _PYTHON]
    return python or [code for language, code in fences if language not in _NOT_CODE]


def is_python(text: str) -> bool:
    """Whether a reply with no fence is all code. A lone word parses too, but is prose."""
    import ast

    try:
        ast.parse(text.strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return not text.strip().isidentifier()
