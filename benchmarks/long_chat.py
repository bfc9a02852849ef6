"""A 200-turn chat that names a 45,000-token document in every turn, in a 128,000-token window.

Run `python -m benchmarks.long_chat`. Tokens and caching are a fake's; prices are the list's.
"""

import os
import random
import tempfile
import time
from pathlib import Path

import nbprovider
from tests.fakes import FakeServer, Say

TURNS, WINDOW, DOCUMENT, ANSWER, SUMMARY = 200, 128_000, 45_000, 600, 2_000
MODEL = "claude-sonnet-5-5"


def prose(tokens):
    return " ".join(random.choices(["red", "sky", "old", "map", "sea", "two"], k=tokens))


def main(home, server):
    os.environ.update(NBPROVIDER_HOME=home, ANTHROPIC_API_KEY=server.key)
    Path(home, "config.toml").write_text(
        f'[[provider]]\nname = "anthropic"\ntype = "anthropic"\nbase_url = "{server.url}"\n'
        f'model = "{MODEL}"\ncontext_window = {WINDOW}\n'
    )
    server.context_length = WINDOW
    server.default = lambda seen: Say(prose(SUMMARY if seen.prompt.startswith("<conversation>") else ANSWER))
    chat, began = nbprovider.Chat(let={"doc": prose(DOCUMENT)}), time.process_time()
    for turn in range(TURNS):
        chat.ask(f"Question {turn}: what does @doc say?")
    calls = nbprovider.usage()
    columns = ["input_tokens", "cached_input_tokens", "output_tokens", "cost"]
    print(calls.groupby("purpose").agg({"model": "count"} | dict.fromkeys(columns, "sum")).to_string())
    print(f"${calls.cost.sum():.2f} on {MODEL}; the largest request had {calls.input_tokens.max():,} tokens")
    print(f"{len(server.rejections)} refused; {time.process_time() - began:.1f} s of CPU, with the fake's")


if __name__ == "__main__":
    random.seed(0)
    with tempfile.TemporaryDirectory() as home, FakeServer("anthropic", validate=False) as server:
        main(home, server)
