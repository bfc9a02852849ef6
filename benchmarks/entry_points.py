"""Every command and Python entry point, on a small state and a large one. Times are milliseconds.

python benchmarks/entry_points.py
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jupyter_client.manager import run_kernel
from server import WIRES, model_server, write_config

MODEL = "chat_completions/m-5-0-0"
CELLS = [
    *(f"%llm {command}" for command in ("help", "status", "setup", f"use {MODEL}", "fast off", "effort")),
    *(
        f"%llm {command}"
        for command in (f"alias quick {MODEL}", "fallback off", "history", "usage", "budget")
    ),
    *(f"%llm {command}" for command in ("cache", "cache why", "cache whatif", "mcp list", "replay off")),
    "%%llm --once\nhello",
    "%%llm\nhello",
    "%%llm --dry-run\nhello",
    "%%llm --once --cells 5\nhello",
    "%%llm --once --tool double\nhello",
    "%%llm --once\n@text",
    "%%llm --once --vs responses/m-500-0-0 --vs anthropic_messages/m-500-0-0\nhello",
    "%llm fix",
]


def milliseconds(work, repeats=3):
    """The first run, which pays for imports, and the best of the others."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1e3)
    return times[0], min(times[1:])


def in_a_kernel():
    with run_kernel() as kernel:

        def run(code, expected="ok"):
            reply = kernel.execute_interactive(code, output_hook=lambda _: None, stop_on_error=False)
            assert reply["content"]["status"] == expected, (code, reply["content"].get("evalue"))

        run("%load_ext nbprovider\ntext = 'word'\ndef double(n: int) -> int: return 2 * n")
        run("1 / 0", "error")
        run(f"%llm use {MODEL}")
        small = [milliseconds(lambda cell=cell: run(cell)) for cell in CELLS]
        run('text = "word " * 200_000')
        for turn in range(200):
            run("%%llm chat_completions/m-300-0-0\n" + f"question {turn} " * 50)
        print(f"{'In a kernel':42}{'first':>8}{'warm':>8}   with 200 turns and a 1 MB variable")
        for cell, (first, warm) in zip(CELLS, small, strict=True):
            large = milliseconds(lambda cell=cell: run(cell))[1]
            print(f"{' '.join(cell.split())[:40]:42}{first:8.1f}{warm:8.1f}{large:10.1f}", flush=True)


def in_python(folder):
    import nbprovider

    def show(name, work):
        print(f"{name:42}{milliseconds(work, 5)[1]:8.1f}", flush=True)

    print("\nIn Python, with the round trip to the server")
    show("ask", lambda: nbprovider.ask("hello"))
    show("Client.complete, in asyncio.run", lambda: asyncio.run(nbprovider.Client().complete("hello")))
    for wire in WIRES:
        chat = nbprovider.Chat(model=f"{wire}/m-300-0-0", system="Be brief.")
        for turn in range(1, 2001 if wire == WIRES[0] else 201):
            chat.ask(f"question {turn} " * 50)
            if turn in (200, 2000):
                show(
                    f"turn {turn}, {wire}",
                    lambda chat=chat, wire=wire: chat.ask("more", model=f"{wire}/m-5-0-0"),
                )

    def hundred_turns():
        chat = nbprovider.Chat(model="chat_completions/m-300-0-0")
        return [chat.ask(f"question {turn}") for turn in range(100)]

    nbprovider.replay(folder / "answers")
    hundred_turns()
    show("replaying 100 turns", hundred_turns)


def replayed_in_a_kernel(folder):
    for _ in ("recorded", "replayed"):
        with run_kernel(cwd=folder) as kernel:
            kernel.execute_interactive("%load_ext nbprovider\n%llm replay cells", output_hook=lambda _: None)
            start = time.perf_counter()
            for turn in range(100):
                cell = f"%%llm chat_completions/m-300-0-0\nquestion {turn}"
                assert (
                    kernel.execute_interactive(cell, output_hook=lambda _: None)["content"]["status"] == "ok"
                )
            seconds = time.perf_counter() - start
    print(f"{'replaying 100 cells in a new kernel':42}{seconds * 1e3:8.1f}")


def in_a_terminal():
    print("\nIn a terminal, with Python's own start")
    program = Path(sys.executable).with_name("nbprovider")
    for words in (["--help"], ["status"], ["use", MODEL]):
        best = milliseconds(
            lambda words=words: subprocess.run([program, *words], capture_output=True, check=True)
        )
        print(f"{'nbprovider ' + words[0]:42}{best[1]:8.1f}")


if __name__ == "__main__":
    with model_server() as url, tempfile.TemporaryDirectory() as home:
        os.environ |= {"NBPROVIDER_HOME": home, "IPYTHONDIR": home}
        write_config(home, url)
        in_a_kernel()
        in_python(Path(home))
        replayed_in_a_kernel(home)
        in_a_terminal()
