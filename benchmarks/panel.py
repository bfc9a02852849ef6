"""Times `%llm setup` with every provider unreachable. Run `python -m benchmarks.panel`; it needs Chromium.

It fails if the panel, once loaded, misses its target in JupyterLab.
"""

import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

import tomlkit

from nbprovider.providers.catalog import CUSTOM, PROFILES
from tests.support.kernel import Kernel
from tests.support.lab import PANEL, Lab

TARGET_MS = 150
RUNS = 11
# From the command that runs the cell to the end of the first frame that has the list and the controls.
_TIME_IN_BROWSER = f"""() => new Promise(resolve => {{
    const area = {PANEL}.content.widgets[1].outputArea.node;
    const old = area.querySelector('.nbp');
    const observer = new MutationObserver(() => {{
        const panel = area.querySelector('.nbp');
        const whole = panel?.querySelector('.nbp-chips span') && panel.textContent.includes('Make Active');
        if (whole && panel !== old) {{
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        }}
    }});
    observer.observe(area, {{childList: true, subtree: true}});
    {PANEL}.content.activeCellIndex = 1;
    const start = performance.now();
    jupyterapp.commands.execute('notebook:run-cell');
}})"""


def write_config(home, url):
    blocks = [
        {"name": "gateway" if name == CUSTOM else name, "type": name, "base_url": url, "api_key_env": "A_KEY"}
        for name in PROFILES
    ]
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(tomlkit.dumps({"provider": blocks}))


def time_kernel(env):
    times = []
    with Kernel(env) as kernel:
        kernel.run("%load_ext nbprovider")
        for _ in range(RUNS + 1):
            start = time.perf_counter()
            run = kernel.run("%llm setup")
            times.append((time.perf_counter() - start) * 1000)
            assert run.status == "ok", run.error
            time.sleep(0.5)
    return times


def time_browser(lab):
    times = []
    with lab.open(["%load_ext nbprovider", "%llm setup"]) as notebook:
        notebook.run(0)
        for _ in range(RUNS + 1):
            times.append(notebook.page.evaluate(_TIME_IN_BROWSER))
            time.sleep(1)
    return times


def main():
    # It takes connections and never answers, which is the slowest way to be unreachable.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as silent:
        lab = Lab(Path(folder), {"A_KEY": "sk-test-0123456789"})
        write_config(Path(lab.env["NBPROVIDER_HOME"]), f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        results = {"the cell ends, in a bare kernel": time_kernel(lab.env)}
        with lab:
            results["the panel is drawn, in JupyterLab"] = in_browser = time_browser(lab)
    for name, (first, *later) in results.items():
        spread = f"{min(later):.0f} to {max(later):.0f}"
        print(f"{name}: first {first:.0f} ms, then a median of {statistics.median(later):.0f} ms ({spread})")
    return statistics.median(in_browser[1:]) > TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
