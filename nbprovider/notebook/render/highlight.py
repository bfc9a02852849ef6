"""Code blocks, with the Pygments classes that JupyterLab and nbconvert style."""

import functools
from typing import TYPE_CHECKING

from nbprovider.notebook.render.markup import PRE, escape

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Lexers are regular expressions, and some take more than linear time. Past these, code is plain.
_LONGEST_CODE = 30_000
_LONGEST_LINE = 1_000
_BOX = "margin:0.5em 0;padding:0.6em 0.8em;border-radius:4px;background-color:rgba(128,128,128,0.1)"
CODE_OPENING = f'<div class="highlight nbp-code" style="{_BOX}">'
_BARE = f"margin:0;padding:0;background-color:transparent;{PRE}"


def code_block(code: str, language: str = "") -> str:
    code = code.removesuffix("\n")
    fits = len(code) <= _LONGEST_CODE and max(map(len, code.split("\n"))) <= _LONGEST_LINE
    body = _highlighted(code, language.lower()) if language and fits else escape(code)
    return f'{CODE_OPENING}<pre style="{_BARE}">\n{body}</pre></div>\n'


# A finished block is drawn again with every update of the text after it.
@functools.lru_cache(maxsize=16)
def _highlighted(code: str, language: str) -> str:
    lexer = _lexer(language)
    if lexer is None:
        return escape(code)

    from pygments.token import STANDARD_TYPES, Error, Name, Text

    spans = []
    for kind, text in lexer.get_tokens(code):
        # Code that is still arriving is full of errors, which would flash red.
        plain = kind in (Name, Text, Text.Whitespace, Error)
        while kind not in STANDARD_TYPES:
            kind = kind.parent or Text
        style = STANDARD_TYPES[kind]
        spans.append(escape(text) if plain else f'<span class="{style}">{escape(text)}</span>')
    highlighted = "".join(spans)
    return highlighted if code.endswith("\n") else highlighted.removesuffix("\n")


@functools.lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    # Asking for an unknown name would search every installed package for plugins.
    if language == "raw" or not any(language in names for _, names, _, _ in get_all_lexers(plugins=False)):
        return None
    return get_lexer_by_name(language, stripnl=False)
