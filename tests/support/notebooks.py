"""Executes the notebooks of notebooks/, as Run All would with nobody there to answer a prompt."""

import contextlib
import os
from dataclasses import dataclass

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from tests.support.kernel import _Manager
from tests.support.needs import ROOT

NOTEBOOKS = ROOT / "notebooks"


@dataclass
class Executed:
    notebook: nbformat.NotebookNode

    @property
    def outputs(self):
        return [output for cell in self.notebook.cells for output in cell.get("outputs", ())]

    @property
    def text(self):
        """The plain text of each output but errors."""
        return "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in self.outputs)

    @property
    def errors(self):
        """`Name: message` of each. A cell tagged `raises-exception` does not end the run."""
        return [f"{o.ename}: {o.evalue}" for o in self.outputs if o.output_type == "error"]


def read_notebook(name):
    return nbformat.read(NOTEBOOKS / name, as_version=4)


def run_notebook(name, folder, env=None, *, then=None, timeout=240):
    """Runs in `folder` until a cell fails. `env` is laid over this process's; `then` is one more cell."""
    notebook = read_notebook(name)
    if then:
        notebook.cells.append(nbformat.v4.new_code_cell(then))
    manager = _Manager(client_class="jupyter_client.asynchronous.AsyncKernelClient")
    client = NotebookClient(notebook, km=manager, timeout=timeout, shutdown_kernel="immediate")
    environment = {key: str(value) for key, value in {**os.environ, **(env or {})}.items()}
    with contextlib.suppress(CellExecutionError):
        client.execute(cleanup_kc=True, env=environment, cwd=str(folder))
    return Executed(notebook)
