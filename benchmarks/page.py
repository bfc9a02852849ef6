"""What the page adds to a cell of a 1,000-cell notebook. Run `python -m benchmarks.page`; it needs Chromium.

It fails if the extension and the kernel together miss the target.
"""

import base64
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

from tests.fakes import Say
from tests.support.lab import PANEL, Notebook
from tests.support.page_edits import LOAD, numbering_lab

TARGET_MS = 20
CELLS, TURNS, RUNS = 1000, 100, 21
ANSWER = "A sentence of an answer, with **some** `markup` in it. " * 40
# The kernel's CPU time to read the page and turn it into a history, and to decode and verify what came.
_TIME_IN_KERNEL = """
import time, jupyter_client.session
from nbprovider.notebook import cell_turn, extension
shell = get_ipython()
wire = jupyter_client.session.Session(key=b"key")
frames = wire.serialize(wire.msg("execute_request", {}, metadata=shell.get_parent()["metadata"]))
began = time.process_time()
wire.deserialize(frames[1:])
turns = cell_turn.CellTurn(extension._sessions[shell], "main").earlier  # %%llm
print((time.process_time() - began) * 1000, len(turns), sum(map(len, frames)))
"""
# The browser's time to send a request, which is when the extension reads the page.
_TIME_IN_BROWSER = f"""async code => {{
    const kernel = {PANEL}.sessionContext.session.kernel, cellId = {PANEL}.content.widgets.at(-1).model.id;
    const began = performance.now();
    const future = kernel.requestExecute({{code}}, true, {{cellId}});
    const browser = performance.now() - began;
    let printed = '';
    future.onIOPub = message => {{ printed += message.content.text ?? message.content.evalue ?? '' }};
    await future.done;
    return [browser, printed];
}}"""


def large_notebook(lab, server):
    """Every tenth cell is a real turn. The others hold a 20 kB table and a 20 kB image."""
    server.default = Say(ANSWER)
    with lab.open([LOAD, *(f"%%llm\nQuestion {n}" for n in range(TURNS))]) as small:
        small.run_all()
        notebook = small.save()
    table = "<table>" + "<tr><td>12345</td></tr>" * 900 + "</table>"
    data = {
        "text/html": table,
        "text/plain": "table",
        "image/png": base64.b64encode(os.urandom(15_000)).decode(),
    }
    load, *turns = notebook.cells
    notebook.cells = [load]
    for turn in turns:
        outputs = [nbformat.v4.new_output("display_data", data)]
        notebook.cells += [
            turn,
            *(nbformat.v4.new_code_cell("frame", outputs=outputs) for _ in range(CELLS // TURNS - 1)),
        ]
    nbformat.write(notebook, path := lab.root / "large.ipynb")
    return path


def measure(trusted=True, **host):
    with tempfile.TemporaryDirectory() as folder, numbering_lab(Path(folder), **host) as (lab, server):
        path = large_notebook(lab, server)
        if trusted:
            sign = [sys.executable, "-m", "jupyter", "trust", path]
            subprocess.run(sign, env=lab.env, check=True, capture_output=True)
        with Notebook(lab, path, kernel=True) as notebook:
            notebook.run(0)
            other = [notebook.page.evaluate(_TIME_IN_BROWSER, "pass")[0] for _ in range(RUNS)]
            runs = [notebook.page.evaluate(_TIME_IN_BROWSER, _TIME_IN_KERNEL) for _ in range(RUNS)]
        megabytes = path.stat().st_size / 1e6
    kernel = [float(printed.split()[0]) for _, printed in runs]
    turns, size = map(int, runs[-1][1].split()[1:])
    browser, later = statistics.median(ms for ms, _ in runs), statistics.median(kernel[1:])
    print(f"  {megabytes:.0f} MB, {turns} turns found, {size / 1e3:,.0f} kB sent with the request")
    print(f"  a %%llm cell: {browser:.1f} ms in the browser, {later:.1f} ms in the kernel")
    print(f"  the fastest of {RUNS} in the browser: {min(ms for ms, _ in runs):.1f} ms")
    print(f"  the first one after a restart: {kernel[0]:.0f} ms in the kernel")
    print(f"  another cell: {statistics.median(other):.1f} ms in the browser")
    return browser + later


if __name__ == "__main__":
    print("With the extension")
    total = measure()
    print("With the extension, in an untrusted notebook, whose answers' HTML is sent too")
    measure(trusted=False)
    print("From the saved file")
    measure(extension=False)
    sys.exit(total >= TARGET_MS)
