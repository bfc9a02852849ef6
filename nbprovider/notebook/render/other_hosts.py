"""Styles for the front ends that lack JupyterLab's MathJax and code colours, such as Colab and VS Code.

A notebook is often opened somewhere other than where it ran, so the page decides, not the kernel.
Where `<style>` is stripped, as in an untrusted notebook, what is left suits JupyterLab.
"""

from nbprovider.notebook.render.highlight import CODE_OPENING
from nbprovider.notebook.render.maths import MATHML_OPENING

_ELSEWHERE = ":not(.jp-RenderedHTMLCommon *)"
# By the start of a Pygments class: keywords, strings, numbers, comments, and names of functions and tags.
_COLOURS = {
    "[class^=k],.ow": "#a347ff",
    "[class^=s]": "#e2582b",
    "[class^=m]": "#14a05a",
    "[class^=c]": "#808080",
    ".nf,.nc,.nb,.nt": "#2a85ff",
}
# Brackets stretch only in such a font, and on Linux Chromium looks for just one.
_MATHS_FONTS = "Cambria Math,STIX Two Math,Latin Modern Math,Noto Sans Math,DejaVu Math TeX Gyre,math"
_CODE = f".nbp-code{_ELSEWHERE}"
# Colab ignores a request for a new cell, so there one click selects a block. VS Code adds the cell.
_TO_COPY = f"{_CODE}:not([data-vscode-theme-kind] *)"
_STYLES = {
    # Mixed with the colour of the text, they are dark in any light theme and light in any dark one.
    CODE_OPENING: "".join(
        f"{_CODE} :is({classes}){{color:color-mix(in srgb,{colour} 70%,currentColor)}}"
        for classes, colour in _COLOURS.items()
    )
    + f"{_TO_COPY} pre{{-webkit-user-select:all;user-select:all}}"
    + f'{_TO_COPY}::before{{content:"click to select";float:right;opacity:.6;font-size:.8em}}',
    MATHML_OPENING: (
        f".nbp-mathml{_ELSEWHERE}{{display:inline!important}}.nbp-mathml{_ELSEWHERE}+span{{display:none}}"
        f".nbp-mathml math{{font-size:1.1em;font-family:{_MATHS_FONTS}}}"
        ".nbp-mathml [display=block]{margin:.6em 0}"
        # Chromium draws neither a box nor a stroke by itself.
        ".nbp-mathml [notation=box]{border:1px solid;padding:.2em}"
        ".nbp-mathml [notation*=strike]{background:linear-gradient(to top left,"
        "#0000 calc(50% - 1px),currentColor 50%,#0000 calc(50% + 1px))}"
    ),
}


def with_styles(html: str) -> str:
    """Each output brings its own, as Colab puts outputs in separate frames."""
    for opening, rules in _STYLES.items():
        html = html.replace(opening, f"{opening}<style>{rules}</style>", 1)
    return html
