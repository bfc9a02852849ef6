"""A real JupyterLab in a real browser. It takes seconds to start, so share one per test module:

@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), env={...}) as lab:
        yield lab

While it is open, Playwright runs an event loop on this thread, so keep async tests in other modules.
"""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from importlib.metadata import version

import httpx
import nbformat

from tests.conftest import FOREIGN_PREFIXES, FOREIGN_SUFFIXES
from tests.support.needs import ROOT, need

TIMEOUT = 90
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PRIVATE_FOLDERS = [
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
    "IPYTHONDIR",
    "NBPROVIDER_HOME",
]
PANEL = "jupyterapp.shell.currentWidget"


class Lab:
    """`env` is laid over an environment with no keys and an empty NBPROVIDER_HOME. Kernels inherit it.

    `app` is `lab` or `notebook`, for Notebook 7. `extension` says whether this checkout's is loaded.
    """

    def __init__(self, folder, env=None, app="lab", extension=True):
        self.app = app
        self.root = folder / "notebooks"
        self.root.mkdir(parents=True)
        self._log = folder / "server.log"
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(FOREIGN_PREFIXES) and not name.endswith(FOREIGN_SUFFIXES)
        }
        self.env |= {name: str(folder / name.lower()) for name in PRIVATE_FOLDERS}
        self.env |= {
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(folder / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "aws-credentials"),
        }
        self.env |= {name: str(value) for name, value in (env or {}).items()}
        # This comes before any installed copy.
        shutil.copytree(
            ROOT / "labextension/nbprovider", folder / "jupyter_data_dir/labextensions/nbprovider"
        )
        page_config = folder / "jupyter_config_dir/labconfig/page_config.json"
        page_config.parent.mkdir(parents=True)
        page_config.write_text(json.dumps({"disabledExtensions": {"nbprovider": not extension}}))
        self._token = secrets.token_hex(16)
        self._numbers = itertools.count()

    def __enter__(self):
        need(CHROMIUM, "Chromium is not on PATH")
        need(self.app == "lab" or not version("notebook").startswith("6."), "Notebook 7 is not installed")
        from playwright.sync_api import sync_playwright

        with contextlib.ExitStack() as stack:
            self._start_server(stack)
            playwright = stack.enter_context(sync_playwright())
            self.browser = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)
            stack.callback(self.browser.close)
            self._wait_for_server()
            self.settings("@jupyterlab/apputils-extension:notification", {"fetchNews": "false"})
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def settings(self, plugin, values):
        """Applies to the notebooks opened afterwards."""
        self.api.put(f"/lab/api/settings/{plugin}", json={"raw": json.dumps(values)}).raise_for_status()

    def open(self, cells, name=None):
        """A new notebook with a running kernel. Its cells have the ids `cell-0`, `cell-1` and so on."""
        name = name or f"notebook-{next(self._numbers)}"
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(source, id=f"cell-{n}") for n, source in enumerate(cells)],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        )
        nbformat.write(notebook, self.root / f"{name}.ipynb")
        return Notebook(self, self.root / f"{name}.ipynb", kernel=True)

    def new_page(self, notebook=None):
        page = self.browser.new_page(viewport={"width": 1200, "height": 1000})
        page.set_default_timeout(TIMEOUT * 1000)
        self.visit(page, notebook)
        return page

    def visit(self, page, notebook):
        place = f"lab/workspaces/w{next(self._numbers)}" if self.app == "lab" else f"notebooks/{notebook}"
        page.goto(f"{self.url}/{place}?token={self._token}&reset")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def _start_server(self, stack):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        module = "jupyterlab" if self.app == "lab" else "notebook"
        command = [
            *(sys.executable, "-m", module, "--no-browser", "--ip=127.0.0.1", f"--port={port}"),
            f"--IdentityProvider.token={self._token}",
            "--ServerApp.port_retries=0",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
            "--LabApp.expose_app_in_browser=True",
            "--JupyterNotebookApp.expose_app_in_browser=True",
            *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        ]
        log = stack.enter_context(self._log.open("w"))
        self._server = subprocess.Popen(
            command, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        stack.callback(self._server.wait, TIMEOUT)
        stack.callback(self._server.terminate)
        headers = {"Authorization": f"token {self._token}"}
        client = httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=TIMEOUT)
        self.api = stack.enter_context(client)

    def _wait_for_server(self):
        deadline = time.monotonic() + TIMEOUT
        while self._server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                self.api.get("/api/status").raise_for_status()
                return
            time.sleep(0.1)
        raise RuntimeError(f"JupyterLab did not start:\n{self._log.read_text()}")


class Notebook:
    """One notebook in a browser tab of its own. Cells are named by index. Use it in a `with`."""

    def __init__(self, lab, path, kernel):
        self._lab, self.path = lab, path
        self.page = lab.new_page(path.name)
        self._open(kernel)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._shut_kernel_down()
        self.page.close()

    def run(self, index, wait=True):
        self._select(index)
        self.page.evaluate("() => { window.running = jupyterapp.commands.execute('notebook:run-cell') }")
        if wait:
            self.wait()

    def wait(self):
        """Until the cell that was last run has ended."""
        self.page.evaluate("window.running.then(() => null, () => null)")

    def wait_for(self, index, text):
        self.page.wait_for_function(
            f"text => {PANEL}.content.widgets[{index}].outputArea.node.innerText.includes(text)", arg=text
        )

    def interrupt(self):
        self.command("notebook:interrupt-kernel")

    def edit(self, index, source):
        self.page.evaluate(f"s => {PANEL}.content.widgets[{index}].model.sharedModel.setSource(s)", source)

    def delete(self, index):
        self._select(index)
        self.command("notebook:delete-cell")

    def act(self, index, *commands):
        """Select a cell, and run JupyterLab's commands such as `move-cell-up`."""
        self._select(index)
        for name in commands:
            self.command(f"notebook:{name}")

    def insert(self, index, source):
        self.act(index - 1, "insert-cell-below")
        self.edit(index, source)

    def run_all(self):
        self.command("notebook:run-all-cells")

    def restart(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        self.wait_until_idle()

    def reload(self, wait=True):
        """As the browser's button does. What is not saved is lost. `wait`: until the kernel is idle."""
        self.page.evaluate(f"{PANEL}.context.model.dirty = false")
        self._lab.visit(self.page, self.path.name)
        self._open(kernel=True, wait=wait)

    def cells(self):
        """As they would be saved."""
        return self.page.evaluate(f"{PANEL}.context.model.toJSON().cells")

    def sources(self):
        return self.page.evaluate(f"{PANEL}.content.widgets.map(cell => cell.model.sharedModel.getSource())")

    def outputs(self, index):
        """As they would be saved."""
        return self.page.evaluate(f"{PANEL}.content.widgets[{index}].model.outputs.toJSON()")

    def text(self, index):
        """What a reader sees under the cell, once its outputs are drawn. Some draw no text."""
        deadline = time.monotonic() + 10
        while not (text := self.output_area(index).inner_text()):
            if not self.outputs(index) or time.monotonic() > deadline:
                break
            self.page.wait_for_timeout(50)
        return text

    def output_area(self, index):
        """A Playwright locator."""
        self.page.evaluate(f"{PANEL}.content.scrollToItem({index}).then(() => null, () => null)")
        name_area = "(cell, n) => { if (cell.outputArea) cell.outputArea.node.id = `outputs-${n}` }"
        self.page.evaluate(f"{PANEL}.content.widgets.forEach({name_area})")
        return self.page.locator(f"#outputs-{index}")

    def save(self):
        """Returns the saved notebook."""
        self.page.evaluate(f"{PANEL}.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reopen(self):
        """Save, then open a copy as its recipient would: untrusted, and with no kernel."""
        notebook = self.save()
        self._shut_kernel_down()
        # A change made outside JupyterLab voids the signature.
        notebook.metadata["shared"] = True
        self.path = self.path.with_stem(f"{self.path.stem}-shared")
        nbformat.write(notebook, self.path)
        self.page.evaluate(f"() => {{ {PANEL}.context.model.dirty = false; {PANEL}.dispose() }}")
        self._open(kernel=False)

    def theme(self, name):
        """`light` or `dark`. Later notebooks of the same server keep it."""
        theme = f"JupyterLab {name.title()}"
        self.command("apputils:change-theme", {"theme": theme})
        self.page.wait_for_function("theme => document.body.dataset.jpThemeName === theme", arg=theme)
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def screenshot(self, path, index=None):
        """Of the window, or of one cell's outputs."""
        (self.page if index is None else self.output_area(index)).screenshot(path=path)

    def command(self, name, arguments=None):
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)",
            [name, arguments or {}],
        )

    def _open(self, kernel, wait=True):
        preference = {} if kernel else {"kernelPreference": {"shouldStart": False, "canStart": False}}
        if self._lab.app == "lab":
            self.command("docmanager:open", {"path": self.path.name, **preference})
        self.page.wait_for_function(
            f"name => {PANEL}?.context?.path === name && {PANEL}.context.isReady && {PANEL}.isRevealed",
            arg=self.path.name,
        )
        if kernel and wait:
            self.wait_until_idle()

    def wait_until_idle(self):
        self.page.wait_for_function(f"{PANEL}.sessionContext.session?.kernel?.status === 'idle'")

    def _select(self, index):
        self.page.evaluate(f"{PANEL}.content.deselectAll(); {PANEL}.content.activeCellIndex = {index}")

    def _shut_kernel_down(self):
        for session in self._lab.api.get("/api/sessions").json():
            if session["path"] == self.path.name:
                self._lab.api.delete(f"/api/sessions/{session['id']}")
