"""The base install, from a wheel and from a git address. The second holds only what is committed."""

import subprocess
import sys

import pytest

from tests.fakes import Say
from tests.soak.clean import Environment
from tests.support.kernel import Kernel
from tests.support.needs import ROOT

ABSENT = ("pandas", "numpy", "matplotlib", "jupyterlab", "mcp", "xllamacpp")
# A cell that needs more than the base install, and what it must tell the user to get.
NEEDS_MORE = {
    "%llm usage": "nstall pandas",
    "import nbprovider; nbprovider.usage()": "install pandas",
    "import nbprovider; nbprovider.cache_summary().frame()": "install pandas",
    "%%llm embedded\nhi": "[embedded]",
    "%llm mcp add helper -- helper\n%llm fix --tool helper": "[mcp]",
}


def wheel(folder):
    """Built by way of the source archive, so that both are checked."""
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def git_address(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", [wheel, git_address])
def test_the_magic_answers(source, connect, tmp_path, monkeypatch):
    clean = Environment(tmp_path / "environment")
    clean.run(clean.python, "-m", "pip", "install", source(tmp_path))
    installed = [line.split("==")[0].lower() for line in clean.run("pip", "list", "--format=freeze").split()]
    assert "nbprovider" in installed and not set(ABSENT) & set(installed)
    assert (clean.folder / "share/jupyter/labextensions/nbprovider/static/extension.js").is_file()
    print(f"\nFrom a {source.__name__.replace('_', ' ')}: {len(installed)} packages")

    connect().default = Say("An **answer**.\n\n```python\nx = 1\n```")
    assert "gateway/small" in clean.run(clean.programs / "nbprovider", "status")
    clean.run(clean.python, "-m", "pip", "install", "ipykernel")
    clean.serve_kernels(monkeypatch)
    with Kernel(cwd=tmp_path) as kernel:
        assert str(clean.folder) in kernel.run("import nbprovider; print(nbprovider.__file__)").text
        kernel.run("%load_ext nbprovider")
        assert "<strong>answer</strong>" in kernel.run("%%llm\nhi").html
        for cell in ("%llm setup", "%llm cache", "%llm cache whatif", "%%llm --each ['a'] -o rows\nSay @row"):
            assert kernel.run(cell).error == ""
        kernel.run("1 / 0")
        for cell, advice in NEEDS_MORE.items():
            run = kernel.run(cell)
            assert advice in run.text + run.error and "Traceback" not in run.error, (cell, run)
