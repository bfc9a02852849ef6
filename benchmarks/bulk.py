"""Times bulk runs, checkpoints included. Each run has a process and an empty store of its own.

    python benchmarks/bulk.py --rows 10000 100000 --peer-python ENV/bin/python

The peer is chatlas's `parallel_chat`, with its rate limit lifted, on the smallest number of rows.
"""

import argparse
import asyncio
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from server import model_server

AT_ONCE = 128


def ours(url, model):
    from nbprovider.bulk.mapping import map

    return lambda items: map("Classify: @row", items, model=f"bench/{model}", concurrency=AT_ONCE)


def chatlas(url, model):
    from chatlas import ChatOpenAICompletions, parallel_chat

    async def run(items):
        chat = ChatOpenAICompletions(model=model, base_url=url, api_key="unused")
        prompts = [f"Classify: {item}" for item in items]
        chats = await parallel_chat(chat, prompts, max_active=AT_ONCE, rpm=10**9, on_error="stop")
        return [answered.get_last_turn().text for answered in chats]

    runner = asyncio.Runner()
    return lambda items: runner.run(run(items))


def peak_megabytes():
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(name, url, model, rows):
    """Imports and one first row are left out of the figures."""
    run = {"nbprovider": ours, "chatlas": chatlas}[name](url, model)
    (expected,) = run(["a first row"])
    items = [f"ticket {number} about a late order" for number in range(int(rows))]
    memory, clock, cpu = peak_megabytes(), time.perf_counter(), time.process_time()
    answers = run(items)
    figures = [time.perf_counter() - clock, time.process_time() - cpu, peak_megabytes() - memory]
    if not expected or answers != [expected] * len(items):
        raise SystemExit(f"{name} gave wrong answers")
    return figures


def in_new_process(python, name, url, model, rows, stream=True):
    with tempfile.TemporaryDirectory() as home:
        block = (
            f'name = "bench"\ntype = "openai_compatible"\nbase_url = "{url}"\nstream = {json.dumps(stream)}'
        )
        Path(home, "config.toml").write_text(f"[[provider]]\n{block}\n")
        command = [python, __file__, "--measure", name, url, model, str(rows)]
        environment = os.environ | {
            "NBPROVIDER_HOME": home,
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        printed = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout
    seconds, cpu, memory = json.loads(printed.splitlines()[-1])
    print(
        f"{name:<12}{rows:>9,}{seconds:>10.2f}{cpu:>10.2f}{cpu / rows * 1e3:>12.2f}{memory:>10.0f}",
        flush=True,
    )
    return seconds, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000])
    parser.add_argument("--model", default="m-20-0-100", help="m-TOKENS-GAP_MS-WAIT_MS")
    parser.add_argument("--url", help="a running server's base URL, in place of benchmarks/server.py")
    parser.add_argument("--peer-python", help="an interpreter that has chatlas")
    parser.add_argument("--no-stream", action="store_true", help="ask for whole responses, as the peer does")
    parser.add_argument("--measure", nargs=4, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print("\n" + json.dumps(measure(*given.measure)))
        return

    print(f"{'':<12}{'rows':>9}{'seconds':>10}{'CPU s':>10}{'CPU ms/row':>12}{'MB added':>10}")
    with contextlib.nullcontext(given.url) if given.url else model_server() as url:
        sizes = sorted(given.rows)
        first, *_ = [
            in_new_process(sys.executable, "nbprovider", url, given.model, rows, not given.no_stream)
            for rows in sizes
        ]
        if given.peer_python:
            peer = in_new_process(given.peer_python, "chatlas", url, given.model, sizes[0])
            print(f"chatlas takes {peer[0] / first[0]:.1f}x the time and {peer[1] / first[1]:.1f}x the CPU.")


if __name__ == "__main__":
    main()
