"""Stop, at each point where Python could deliver it."""

import asyncio
import functools
import gc
import itertools
import signal
import subprocess
import sys
import time

import httpx2
import pytest

from nbprovider.runtime import bridge, loop
from nbprovider.runtime.connections import close_all
from nbprovider.runtime.fetch import fetch
from nbprovider.runtime.http import HttpRequest
from tests.fakes import Fail, Say
from tests.support.needs import ROOT
from tests.support.providers import KEY, eventually


def stopped_at(point, work):
    """Whether `work` lasted until its `point`th call or return, and so was stopped."""
    points, sent = itertools.count(), []

    def stop_there(frame, event, argument):
        if event in ("call", "c_return") and next(points) == point:
            sent.append(point)
            signal.raise_signal(signal.SIGINT)

    # Python ignores an exception in a finaliser.
    gc.disable()
    try:
        sys.setprofile(stop_there)
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
        gc.enable()
    return bool(sent)


async def other_tasks():
    await asyncio.sleep(0.001)
    return asyncio.all_tasks() - {asyncio.current_task()}


def stop_a_job():
    async def job(emit):
        emit("started")
        await asyncio.Event().wait()

    for point in range(200):
        loop.shutdown()
        assert stopped_at(point, lambda: bridge.follow(job, lambda batch: [abs(0) for _ in range(60)]))
        assert not bridge.run(other_tasks), point


def stop_an_async_tool():
    async def cell():
        def ask():
            bridge.run(lambda: bridge.on_caller(lambda: asyncio.sleep(0)))

        ask()
        for point in itertools.takewhile(lambda point: stopped_at(point, ask), itertools.count()):
            assert not await other_tasks(), point

    asyncio.run(cell())


def test_a_stop_that_lands_in_a_finaliser_still_stops(capfd):
    class Finalised:
        def __del__(self):
            raise KeyboardInterrupt

    async def job(emit):
        emit("started")
        await asyncio.sleep(5)

    with pytest.raises(KeyboardInterrupt):
        bridge.follow(job, lambda batch: Finalised())
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("scene", [stop_a_job, stop_an_async_tool])
def test_nothing_is_left_running_or_locked(scene):
    """In a process of its own, since a failure can be a deadlock, and an async tool patches asyncio."""
    code = f"""
import signal, threading
from tests.runtime.test_stop import {scene.__name__} as scene
signal.signal(signal.SIGINT, lambda *_: signal.default_int_handler(*_))
scene()
print(threading.active_count())"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "2\n"), done.stderr
    assert "never retrieved" not in done.stderr and "'wait' was never awaited" not in done.stderr


# httpx itself can keep a socket that is cancelled just as it connects; its fork does not.
@pytest.mark.parametrize(("reused", "library"), [(False, None), (True, None), (False, httpx2)])
@pytest.mark.parametrize("step", [Say("one two"), Say("one two", drop_after=1), Fail(400)])
def test_a_request_cancelled_at_any_await_leaves_no_socket(connect, reused, library, step):
    server = connect(validate=False)
    server.default = step
    body = b'{"model": "small", "stream": true, "messages": [{"role": "user", "content": "hi"}]}'
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    client = library and library.AsyncClient(trust_env=False)
    request = HttpRequest("POST", f"{server.url}/chat/completions", headers, body, client)

    async def cancelled_at(point):
        if reused:
            await fetch(HttpRequest("GET", f"{server.url}/models", headers), "peer")
        task = asyncio.create_task(fetch(request, "peer"))
        for _ in range(point):
            await asyncio.sleep(0)
            # The server answers meanwhile, so that every turn of the loop takes a step.
            time.sleep(0.002)
        cancelled = task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await close_all()
        return cancelled

    for point in itertools.count():
        cancelled = bridge.run(functools.partial(cancelled_at, point))
        assert eventually(lambda: server.open_connections == 0), point
        if not cancelled:
            break
