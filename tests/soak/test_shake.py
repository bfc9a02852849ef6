"""One kernel, many cells, and everything that can go wrong with them. SHAKE_SEED and SHAKE_CELLS vary it."""

import os
import random
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import psutil
import pytest

from nbprovider import errors
from tests.fakes import Call, Drop, Fail, Raw, Say
from tests.notebook.render.scenes import ANSWER
from tests.support.kernel import Kernel
from tests.support.providers import EVERY_WIRE, eventually

SEED = int(os.environ.get("SHAKE_SEED", 1))
CELLS = int(os.environ.get("SHAKE_CELLS", 2000))
MOST_CELLS_AT_ONCE = 8
# Each run asks for its own token limit, by which a server knows whose request it holds.
FIRST_LIMIT = 8000
TAG = re.compile(r"\b(?:question|result|answer)\d+(?:v\d+)?\b")
SETUP = """
%load_ext nbprovider
import asyncio, sys, time, traceback
import ipykernel.kernelbase
from nbprovider.engine import policy
policy.FIRST_WAIT_SECONDS = policy.FIRST_SHORT_WAIT_SECONDS = 0.005

def stop_inside_the_magic(*_):
    # ipykernel can lose its reply to a Stop that lands in its own code.
    if any(frame.f_code.co_name == "llm" for frame, _ in traceback.walk_stack(sys._getframe())):
        raise KeyboardInterrupt
ipykernel.kernelbase.default_int_handler = stop_inside_the_magic

def blocking(n: int) -> str:
    print("working", flush=True)
    time.sleep(0.02)
    return f"result{n}"

async def awaiting(n: int) -> str:
    print("working", flush=True)
    await asyncio.sleep(0.02)
    return f"result{n}"
"""


class Turn(NamedTuple):
    cell: str | None
    # Empty if the cell's last run did not finish.
    tags: tuple[str, ...]


class History(NamedTuple):
    """Where the page is not known, a cell keeps the place of its first run."""

    turns: tuple[Turn, ...] = ()

    def place_of(self, cell):
        own = [n for n, turn in enumerate(self.turns) if cell and turn.cell == cell]
        return (own[0], own[0] + 1) if own else (len(self.turns), len(self.turns))

    def seen_by(self, cell):
        return [tag for turn in self.turns[: self.place_of(cell)[0]] for tag in turn.tags]

    def after(self, turn):
        start, end = self.place_of(turn.cell)
        return History((*self.turns[:start], turn, *self.turns[end:]))

    def without(self, cells):
        return History(tuple(turn for turn in self.turns if turn.cell not in cells))


@dataclass
class Cell:
    id: str | None
    number: int
    tool: str | None
    long: bool
    version: int = 0

    @property
    def tags(self):
        results = [f"result{self.number}"] if self.tool else []
        return f"question{self.number}", *results, f"answer{self.number}v{self.version}"

    def step(self, seen):
        if self.tool and self.tags[1] not in tags_in(seen):
            return Say("Let me look.", "Hm.", [Call(self.tool, {"n": self.number})])
        return Say(f"So:\n\n{ANSWER * 4 * self.long}It is {self.tags[-1]}", "Thinking it over.")


def tags_in(seen):
    return [tag for block in seen.blocks for tag in TAG.findall(str(block.content).replace(r"\n", " "))]


def faults(chance):
    """Each turns a sound step into a faulty one."""
    after, noise = chance.randrange(4), chance.randbytes(chance.randrange(1, 200))
    frame = chance.choice([noise, b"data: %b\n\n" % noise, b'data: {"choices": 7}\n\n', b"<html>Oops", b""])
    return {
        "429": lambda say: Fail(429, headers={"retry-after": "0"}),
        "500": lambda say: Fail(500),
        "400": lambda say: Fail(400, "Flagged."),
        "no response": lambda say: Drop(),
        "dropped": lambda say: replace(say, drop_after=after),
        "ended early": lambda say: replace(say, end_after=after),
        "error event": lambda say: replace(say, error_after=(after, "overloaded_error")),
        "garbage": lambda say: Raw([frame, noise]),
        "stalled": lambda say: replace(say, stall_after=after),
    }


class Shake:
    def __init__(self, kernel, servers):
        self.kernel, self.servers, self.chance = kernel, servers, random.Random(SEED)
        self.cells, self.deleted = [], []
        self.history = History()
        self.scripts, self.requests = {}, defaultdict(list)
        self.counts, self.stop_seconds = Counter(), []
        self.usual_seconds = 0.05
        for server in servers.values():
            server.default = self.serve

    def serve(self, seen):
        cell, planned = self.scripts[seen.limit]
        self.requests[seen.limit].append(seen)
        fault = planned.pop(0) if planned else None
        return fault(cell.step(seen)) if fault else cell.step(seen)

    def choose_cell(self, number):
        chance, cells = self.chance, self.cells
        action = chance.choice(["new", "new", "re-run", "re-run", "new answer", "edit", "no id"])
        if cells and (len(cells) >= MOST_CELLS_AT_ONCE or chance.random() < 0.05):
            self.deleted.append(cells.pop(chance.randrange(len(cells))).id)
            self.counts["deletion"] += 1
        action = action if cells and (action != "no id" or chance.random() < 0.2) else "new"
        self.counts[action] += 1
        tool = chance.choice([None, None, "blocking", "awaiting"])
        fresh = Cell(None if action == "no id" else f"cell-{number}", number, tool, chance.random() < 0.2)
        if action in ("new", "no id"):
            cells += [fresh] * (action == "new")
            return fresh
        place = chance.randrange(len(cells))
        if action == "edit":
            cells[place] = replace(fresh, id=cells[place].id)
        elif action == "new answer":
            cells[place] = replace(cells[place], version=number)
        return cells[place]

    def run_cell(self, number):
        chance, cell, limit = self.chance, self.choose_cell(number), FIRST_LIMIT + number
        kinds = faults(chance)
        kind = chance.choice(list(kinds)) if chance.random() < 0.35 else None
        sound_first = [None] * (bool(cell.tool) and chance.random() < 0.5)
        times = 1 if kind == "stalled" else chance.choice([1, 1, 2, 9])
        self.scripts[limit] = cell, sound_first + [kinds.get(kind)] * times
        stop, moment = chance.random() < (0.9 if kind == "stalled" else 0.3), chance.random()
        self.counts[kind or "sound"] += 1

        line = f"{chance.choice(list(self.servers))} --max-tokens {limit}"
        line += f" --tool {cell.tool}" if cell.tool else ""
        began = time.monotonic()
        self.kernel.start(f"%%llm {line}\n{cell.tags[0]}", cell.id, self.deleted)
        if stop:
            time.sleep(moment * self.usual_seconds * 1.5)
            self.kernel.interrupt()
            began = time.monotonic()
        run = self.kernel.finish()
        seconds = time.monotonic() - began
        outcome = run.error.partition(":")[0] or "answered"
        self.counts[outcome] += 1
        story = f"run {number}: {cell}, {line}, fault {kind}, Stop {stop}\n{run.text[-600:]}\n{run.error}"

        if outcome == "KeyboardInterrupt":
            assert stop, story
            self.stop_seconds.append(seconds)
            self.counts["Stop in a tool"] += "did not finish" in run.html
            self.counts["Stop with text shown"] += "So:" in run.text
        elif outcome != "answered":
            assert kind and issubclass(getattr(errors, outcome, object), errors.NbProviderError), story
        elif not stop and not kind:
            self.usual_seconds += (min(seconds, 0.3) - self.usual_seconds) / 10
        assert not [output for output in run.outputs if output.get("name") == "stderr"], story
        self.check_history(cell, self.requests.pop(limit, []), run, story)

    def check_history(self, cell, requests, run, story):
        self.history, self.deleted = self.history.without(self.deleted), []
        earlier = self.history.seen_by(cell.id)
        for tags in map(tags_in, requests):
            assert tags in ([*earlier, cell.tags[0]], [*earlier, *cell.tags[:-1]]), story
            self.counts["histories checked"] += 1
        # A Stop that comes after the whole answer leaves its turn in, and the footer with it.
        has_footer = "tokens in" in run.text and not re.search(r"Stopped\.|Failed before", run.text)
        if run.status == "ok" or has_footer:
            assert run.text.count(cell.tags[-1]) == 1, story
            self.history = self.history.after(Turn(cell.id, cell.tags))
        elif requests or any(turn.cell == cell.id for turn in self.history.turns):
            self.history = self.history.after(Turn(cell.id, ()))
        elif cell.id:
            # Stop may or may not have come before the cell got its place.
            self.cells.remove(cell)
        for server in self.servers.values():
            assert server.rejections == [], story

    def reset(self):
        """Turns with no cell id leave the history in no other way."""
        assert self.kernel.run("%llm reset").status == "ok"
        self.history = History()

    def resources(self):
        """With every wire just used, so that each keeps its one idle connection."""
        self.scripts[FIRST_LIMIT] = Cell(None, 0, None, False), []
        for name in self.servers:
            assert self.kernel.run(f"%%llm {name} --once --max-tokens {FIRST_LIMIT}\nhi").status == "ok"
        assert eventually(lambda: all(server.open_connections == 1 for server in self.servers.values()))
        process = psutil.Process(self.kernel.pid)
        tasks = "from nbprovider.runtime import loop; print(len(asyncio.all_tasks(loop.background_loop())))"
        return {
            "sockets": len(process.net_connections("all")),
            "open files": len(process.open_files()),
            "threads": process.num_threads(),
            "tasks": int(self.kernel.run(tasks).text),
        }, process.memory_info().rss >> 20


@pytest.mark.timeout(3600)
def test_shake(connect, tmp_path):
    servers = {block["type"]: connect(**block, timeout=3) for block in EVERY_WIRE.values()}
    with Kernel(cwd=tmp_path) as kernel:
        assert kernel.run(SETUP).status == "ok"
        shake, began, measured = Shake(kernel, servers), time.monotonic(), []
        for number in range(1, CELLS + 1):
            shake.run_cell(number)
            if number % 200 == 0:
                shake.reset()
            if number in (CELLS // 10, CELLS):
                measured.append(shake.resources())
                print(f"\nAfter {number:,} cells: {measured[-1][0]}, {measured[-1][1]} MiB")
    stops = sorted(shake.stop_seconds)
    print(f"Seed {SEED}, {time.monotonic() - began:.0f} s: {dict(shake.counts.most_common())}")
    print(f"Stop took {stops[len(stops) // 2] * 1000:.0f} ms at the median, {stops[-1] * 1000:.0f} at worst")
    (early, _), (late, _) = measured
    assert all(late[name] <= early[name] for name in early)
    assert shake.counts["Stop in a tool"] and shake.counts["Stop with text shown"]
