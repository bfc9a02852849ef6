"""Random edits of a notebook in a browser. After each run, the request must equal the page above the cell."""

import contextlib
import itertools
import random

import tomlkit

from tests.fakes import FakeServer, Say
from tests.support.lab import Lab

LOAD = "%load_ext nbprovider"
HOSTS = {
    "jupyterlab": {},
    "notebook-7": {"app": "notebook"},
    "saved-file": {"extension": False},
}


@contextlib.contextmanager
def numbering_lab(folder, **host):
    """A server in a browser, and a fake provider that never gives the same answer twice."""
    numbers = itertools.count()
    with FakeServer("compatible", None, validate=False) as server:
        server.default = lambda seen: Say(f"answer {next(numbers)}")
        block = {"name": "gateway", "type": "openai_compatible", "model": "small", "base_url": server.url}
        (folder / "config.toml").write_text(tomlkit.dumps({"provider": [block]}))
        with Lab(folder, env={"NBPROVIDER_HOME": folder}, **host) as lab:
            yield lab, server


def conversation_above(cells, index):
    """What a reader would say that the cell is asked after. It looks at no metadata."""
    turns = []
    for cell in cells[:index]:
        texts = ["".join(o["data"]["text/plain"]) for o in cell.get("outputs", ()) if "data" in o]
        if cell["source"].startswith("%%llm\n") and texts and texts[-1].startswith("gateway/small"):
            turns += [("user", cell["source"].removeprefix("%%llm\n")), ("assistant", "".join(texts[:-1]))]
    return [*turns, ("user", cells[index]["source"].removeprefix("%%llm\n"))]


class RandomEdits:
    """The first cell loads the extension, and stays where it is."""

    EDITS = (
        *("insert", "move", "cut_and_paste", "copy_and_paste", "delete", "undo", "clear", "change_type"),
        *("retype", "stop", "reload", "restart", "run_all"),
    )

    def __init__(self, notebook, server, seed, saves):
        self.notebook, self.server, self.saves = notebook, server, saves
        self.random = random.Random(seed)
        self.prompts = (f"%%llm\nprompt {n}" for n in itertools.count(100))
        self.done = []

    def play(self, rounds):
        """Each round has every kind of edit once, and a run after each."""
        self.run_all()
        for _ in range(rounds):
            for edit in self.random.sample(self.EDITS, len(self.EDITS)):
                self.done.append(edit)
                getattr(self, edit)()
                while len(self._prompt_cells()) < 4:
                    self.insert()
                self.run(max(self.random.choices(self._prompt_cells(), k=2)))

    def run(self, index):
        self._let_the_kernel_know()
        cells, before = self.notebook.cells(), len(self.server.requests)
        self.notebook.run(index)
        sent = [request.turns for request in self.server.requests[before:]]
        assert sent == [conversation_above(cells, index)], (self.done, self.notebook.text(index))

    def run_all(self):
        before = len(self.server.requests)
        self.notebook.run_all()
        cells = self.notebook.cells()
        sent = [request.turns for request in self.server.requests[before:]]
        assert sent == [conversation_above(cells, index) for index in self._prompt_cells()], self.done

    def insert(self):
        index = self._any() + self.random.randrange(2)
        self.notebook.insert(index, next(self.prompts))
        self.run(index)

    def move(self):
        index = self.random.randrange(2, len(self.notebook.sources()))
        self.notebook.act(index, *["move-cell-up"] * self.random.randrange(1, index))

    def cut_and_paste(self):
        self.notebook.act(self._any(), "cut-cell")
        self.notebook.act(self._any(), "paste-cell-below")

    def copy_and_paste(self):
        self.notebook.act(self._any(), "copy-cell")
        self.notebook.act(self._any(), "paste-cell-below")

    def delete(self):
        self.notebook.delete(self._any())

    def undo(self):
        self.delete()
        self.run(self.random.choice(self._prompt_cells()))
        self.notebook.act(0, "undo-cell-action")

    def clear(self):
        self.notebook.act(self._any(), "clear-cell-output")

    def change_type(self):
        index = self._any()
        is_code = self.notebook.cells()[index]["cell_type"] == "code"
        self.notebook.act(index, "change-cell-to-markdown" if is_code else "change-cell-to-code")

    def retype(self):
        self.notebook.edit(self._any(), next(self.prompts))

    def stop(self):
        index = self.random.choice(self._prompt_cells())
        self.server.queue(Say(pieces=["Half an answer", " never seen"], stall_after=1))
        self.notebook.run(index, wait=False)
        self.notebook.wait_for(index, "Half an answer")
        self.notebook.interrupt()
        self.notebook.wait()

    def reload(self):
        self.notebook.save()
        self.notebook.reload()

    def restart(self):
        self.notebook.restart()
        self.notebook.run(0)

    def _let_the_kernel_know(self):
        if self.saves:
            # A cut is reported as a deletion, with the next run. Only a later save shows the cell to be back.
            self.notebook.run(0)
            self.notebook.save()

    def _any(self):
        return self.random.randrange(1, len(self.notebook.sources()))

    def _prompt_cells(self):
        return [n for n, cell in enumerate(self.notebook.cells()) if n and cell["cell_type"] == "code"]


def play(lab, server, host, seed, rounds):
    with lab.open([LOAD, *(f"%%llm\nprompt {n}" for n in range(5))]) as notebook:
        RandomEdits(notebook, server, seed, saves=host == "saved-file").play(rounds)
