"""Escaping, and the few HTML shapes that the views share.

JupyterLab strips `<style>` from untrusted output, so styles are inline. Colours are translucent,
so that they suit light and dark themes alike.
"""

import html
import re

from nbprovider.redaction import mask

RULE = "rgba(128,128,128,0.35)"
# nbconvert gives preformatted text the font of prose.
PRE = "white-space:pre-wrap;word-break:normal;font-family:Menlo,Consolas,monospace"
_QUIET = "opacity:0.7;font-size:0.9em"
_INDENT = f"margin:0.3em 0 0.5em 0.3em;padding-left:0.9em;border-left:2px solid {RULE}"
_MATHS_TRIGGER = re.compile(r"[$\\]")
_BACKTICKS = re.compile(r"`([^`\n]+)`")


def escape(text: str) -> str:
    """For attributes, `<code>` and `<pre>`, where MathJax does not look."""
    return html.escape(text, quote=False).replace('"', "&quot;")


def hide_from_mathjax(escaped: str) -> str:
    """MathJax finds no delimiter that has an element to itself."""
    return _MATHS_TRIGGER.sub(r"<span>\g<0></span>", escaped)


def prose(text: str) -> str:
    return hide_from_mathjax(escape(text))


def sentence(text: str) -> str:
    """A message of ours: `backticks` become code, and line breaks are kept."""
    parts = _BACKTICKS.split(mask(text))
    marked = (f"<code>{escape(part)}</code>" if n % 2 else prose(part) for n, part in enumerate(parts))
    return "".join(marked).replace("\n", "<br>")


def preformatted(text: str) -> str:
    # A browser drops one line break after the opening tag.
    return f'<pre style="{PRE};margin:0.4em 0">\n{escape(text)}</pre>'


def quiet(content: str) -> str:
    return f'<div style="{_QUIET};margin:0.2em 0">{content}</div>'


def indented(content: str) -> str:
    return f'<div style="{_INDENT}">{content}</div>'


def folded(summary: str, content: str) -> str:
    return (
        f'<details style="margin:0.2em 0"><summary style="{_QUIET};cursor:pointer">{summary}</summary>'
        f"{indented(content)}</details>"
    )
