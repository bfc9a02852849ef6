"""nbprovider beside its peers, on one loopback server.

    pip install chatlas            # optional; the vendors' SDKs come with the dev extra
    python benchmarks/peers.py [--scale 10] [--peer-python PATH]

Each figure is a cost, and the best of three fresh processes. Library figures are processor time.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from server import WIRES, answer_pieces, model_server, write_config

ROUNDS = 3
QUESTION = [{"role": "user", "content": "hello"}]


def ours(wire, url):
    from nbprovider import Client, TextDelta

    client = Client()

    async def pieces(model):
        async for event in client.stream("hello", model=f"{wire}/{model}"):
            if isinstance(event, TextDelta):
                yield event.text

    return pieces


def vendor_sdk(wire, url):
    """Raw events, which is the least that an SDK can be asked to do."""
    if wire == "anthropic_messages":
        import anthropic

        create = anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1")).messages.create
        arguments = {"messages": QUESTION, "max_tokens": 64}
    else:
        import openai

        client = openai.AsyncOpenAI(base_url=url)
        create = client.responses.create if wire == "responses" else client.chat.completions.create
        arguments = {"input": "hello"} if wire == "responses" else {"messages": QUESTION}

    async def pieces(model):
        async for event in await create(model=model, stream=True, **arguments):
            if wire == "chat_completions":
                yield (event.choices and event.choices[0].delta.content) or ""
            elif event.type.endswith(("block_delta", "text.delta")):
                yield event.delta if wire == "responses" else event.delta.text

    return pieces


async def library_costs(library, wire, url, scale):
    async def processor_seconds(tokens, requests=1, workers=1, wait=0):
        async def work(count):
            for _ in range(count):
                text = "".join([piece async for piece in pieces(f"m-{tokens}-0-{wait}")])
                assert text == expected, f"{library} misread the answer"

        expected, start = "".join(answer_pieces(tokens)), time.process_time()
        await asyncio.gather(*(work(requests // workers) for _ in range(workers)))
        return (time.process_time() - start) / requests

    start = time.process_time()
    pieces = {"nbprovider": ours, "vendor SDK": vendor_sdk}[library](wire, url)
    await processor_seconds(5)
    return {
        "cold start, ms": (time.process_time() - start) * 1e3,
        "per token, µs": await processor_seconds(3000 * scale, 3) / (3000 * scale) * 1e6,
        "lone request, ms": await processor_seconds(5, 60) * 1e3,
        "request at 128 at once, ms": await processor_seconds(20, 384 * scale, 128, wait=100) * 1e3,
    }


def kernel_costs(product, url, scale):
    from jupyter_client.manager import run_kernel

    load, ask = "%load_ext nbprovider", "%%llm chat_completions/MODEL\nhello"
    if product == "chatlas":
        load, ask = (
            "import chatlas",
            f"chatlas.ChatOpenAICompletions(model='MODEL', base_url='{url}').chat('hello');",
        )

    with run_kernel() as kernel:

        def run(code):
            """Milliseconds to the end and to the first word, and the bytes sent to the browser."""
            shown, start = [], time.perf_counter()

            def note(message):
                shown.append((time.perf_counter(), json.dumps(message["content"], ensure_ascii=False)))

            reply = kernel.execute_interactive(code, output_hook=note, timeout=600)
            assert reply["content"]["status"] == "ok", reply["content"]
            end = time.perf_counter()
            first = next((moment for moment, content in shown if "The" in content), end)
            return (
                (end - start) * 1e3,
                (first - start) * 1e3,
                sum(len(content.encode()) for _, content in shown),
            )

        run("None")
        loading, tokens = run(load)[0], 2000 * scale
        return {
            "load, ms": loading,
            "load and first answer, ms": loading + run(ask.replace("MODEL", "m-5-0-0"))[0],
            "first word, ms": min(run(ask.replace("MODEL", "m-50-5-0"))[1] for _ in range(3)),
            "long answer, ms": run(ask.replace("MODEL", f"m-{tokens}-0-0"))[0],
            "bytes sent per token": run(ask.replace("MODEL", f"m-{tokens}-2-0"))[2] / tokens,
        }


def best_costs(python, environment, *arguments):
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    command = [python, __file__, "--measure", json.dumps(arguments)]
    outputs = [subprocess.check_output(command, env=environment | {"PATH": path}) for _ in range(ROUNDS)]
    rounds = [json.loads(output.splitlines()[-1]) for output in outputs]
    return {name: min(costs[name] for costs in rounds) for name in rounds[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has the peers")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        name, heat, url, scale = options.measure
        costs = (
            kernel_costs(name, url, scale)
            if heat == "kernel"
            else asyncio.run(library_costs(*options.measure))
        )
        print(json.dumps(costs))
        return

    heats = dict.fromkeys(WIRES, "vendor SDK")
    if subprocess.run([options.peer_python, "-c", "import chatlas"], capture_output=True).returncode:
        print("chatlas is not installed, so the kernel is not compared.")
    else:
        heats["kernel"] = "chatlas"
    with model_server() as url, tempfile.TemporaryDirectory() as home:
        write_config(home, url)
        environment = os.environ | {
            "NBPROVIDER_HOME": home,
            "OPENAI_API_KEY": "none",
            "ANTHROPIC_API_KEY": "none",
        }
        for heat, peer in heats.items():
            mine = best_costs(sys.executable, environment, "nbprovider", heat, url, options.scale)
            theirs = best_costs(options.peer_python, environment, peer, heat, url, options.scale)
            print(f"\n{heat:30}{'nbprovider':>12}{peer:>12}{'ahead':>8}")
            for name, cost in mine.items():
                print(f"{name:30}{cost:12.2f}{theirs[name]:12.2f}{theirs[name] / cost:7.1f}x", flush=True)


if __name__ == "__main__":
    main()
