"""binder/'s steps on a clone of the last commit, then the quickstart. Binder's own image is not built."""

import contextlib
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.soak.clean import Environment
from tests.support.needs import ROOT
from tests.support.notebooks import run_notebook

BINDER_BYTES = 2 * 10**9


def memory_of_children():
    """Resident memory, with shared pages counted once for each process, so that it errs high."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


@contextlib.contextmanager
def idle_jupyterlab(clean, folder):
    """Its server counts towards the limit too."""
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--log-level=ERROR"]
    with subprocess.Popen([clean.programs / "jupyter-lab", *options], cwd=folder) as server:
        try:
            yield
            assert server.poll() is None
        finally:
            server.kill()


@pytest.mark.timeout(3600)
def test_the_quickstart_answers_within_the_memory_limit(tmp_path, monkeypatch):
    assert (ROOT / "binder" / "runtime.txt").read_text().strip() == "python-{}.{}".format(*sys.version_info)
    clean, clone = Environment(tmp_path / "environment"), tmp_path / "clone"
    clean.run("git", "clone", ROOT, clone)
    began = time.monotonic()
    clean.run(clone / "binder" / "postBuild", cwd=clone)
    built = time.monotonic()
    lab_config = json.loads((clean.folder / "etc" / "jupyter" / "jupyter_lab_config.json").read_text())
    assert (clone / lab_config["LabApp"]["default_url"].removeprefix("/lab/tree/")).is_file()

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    clean.serve_kernels(monkeypatch)
    peak = 0
    with idle_jupyterlab(clean, clone), ThreadPoolExecutor() as threads:
        running = threads.submit(run_notebook, clone / "notebooks" / "quickstart.ipynb", clone, timeout=900)
        while not running.done():
            peak = max(peak, memory_of_children())
            time.sleep(0.1)
    executed = running.result()
    print(f"\nBuild {built - began:.0f} s, quickstart {time.monotonic() - built:.0f} s")
    print(f"Peak memory of JupyterLab, the kernel and the model: {peak / 1e9:.2f} GB")
    assert executed.errors == [] and "embedded/" in executed.text
    assert 0 < peak < BINDER_BYTES
