"""A notebook's front end without a browser: it keeps the cells, and tells a real kernel what a host would."""

import copy
import itertools
import json

from tests.support.kernel import Kernel

LOAD = "%load_ext nbprovider"
_COLAB = """
import json, sys, types
channel = sys.modules["google.colab._message"] = sys.modules["google.colab"] = types.ModuleType("colab")
channel.blocking_request = lambda kind, timeout_sec: {{"ipynb": json.load(open({path!r}))}}
"""


class FrontEnd:
    """`host` is `extension`, `jupyter` (without it), `vscode`, `colab`, `ids` or `classic`.

    The last two have no file, and `classic` has no cell ids. The first cell loads nbprovider, and has run.
    """

    def __init__(self, path, sources=(), host="extension", cells=None, env=None):
        self.path, self.host, self._env = path, host, env or {}
        self._ids = (f"{path.stem}-{n}" for n in itertools.count())
        self.cells = copy.deepcopy(cells) or [self._new(source) for source in (LOAD, *sources)]
        self.version = 1

    def __enter__(self):
        self.save()
        self._handles = [cell["id"] for cell in self.cells]
        name = str(self.path) if self.host in ("extension", "jupyter") else None
        self.kernel = Kernel({"JPY_SESSION_NAME": name, **self._env}, self.path.parent).__enter__()
        if self.host == "vscode":
            self.kernel.run(f"__vsc_ipynb_file__ = {str(self.path)!r}")
        if self.host == "colab":
            self.kernel.run(_COLAB.format(path=str(self.path)))
        assert self.run(0).status == "ok"
        return self

    def __exit__(self, *_):
        self.kernel.__exit__()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def insert(self, index, source, kind="code"):
        self.cells.insert(index, self._new(source) | {"cell_type": kind})

    def add(self, source):
        """A new last cell, run."""
        self.insert(len(self.cells), source)
        return self.run(len(self.cells) - 1)

    def save(self):
        cells = self.cells
        if self.host == "colab":
            cells = [cell | {"id": None, "metadata": {"id": cell["id"]}} for cell in cells]
        self.path.write_text(json.dumps({"cells": cells}))

    def run(self, *indexes, deleted=()):
        """Each in turn. Returns the last one's run."""
        for index in indexes:
            cell = self.cells[index]
            cell["outputs"] = []
            if self.host == "colab":
                self.save()
            run = self.kernel.run(cell["source"], None, deleted, [], metadata=self._metadata(index))
            cell["outputs"] = run.outputs
        return run

    def run_all(self):
        self.run(*(n for n, cell in enumerate(self.cells) if cell["cell_type"] == "code"))

    def _new(self, source):
        return {"id": next(self._ids), "cell_type": "code", "source": source, "outputs": []}

    def _metadata(self, index):
        cell_id = self.cells[index]["id"]
        if self.host == "vscode":
            self._handles += [cell_id] * (cell_id not in self._handles)
            sevens, ones = divmod(self._handles.index(cell_id), 7)
            return {"cellId": f"vscode-notebook-cell:{self.path}#X{sevens}{ones}sZmlsZQ%3D%3D"}
        if self.host == "colab":
            return {"colab": {"cell_id": cell_id}}
        if self.host == "extension":
            page = {"above": self.cells[:index], "below": self.cells[index + 1 :]}
            header = {"version": self.version, "client": self.kernel.client.session.session}
            return {"cellId": cell_id, "nbprovider": header | page}
        return {} if self.host == "classic" else {"cellId": cell_id}
