"""The embedded provider, with a real model and a loopback stand-in for Hugging Face."""

import asyncio
import concurrent.futures
import contextlib
import functools
import hashlib
import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from nbprovider.errors import ConfigError, ProviderNotConfigured, Unreachable
from nbprovider.events import Notice, Progress
from nbprovider.providers.embedded.models import DEFAULT_MODEL, FALLBACK_MODEL, downloaded_models, model_file
from nbprovider.providers.embedded.server import serve
from nbprovider.redaction import mask
from nbprovider.runtime import bridge, loop
from tests.support.local_models import SMOL, place

STALL_AT = 16 * 2**20
SERVE_AND_WAIT = """
import sys
from nbprovider.providers.embedded.server import serve
from nbprovider.runtime import bridge
bridge.run(lambda: serve(sys.argv[1], lambda event: None))
print("ready", flush=True)
sys.stdin.read()
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append((self.command, path, self.headers["range"]))
        name, _, rest = path.removeprefix("/api/models").removeprefix("/").partition("/resolve/")
        if hub.status or name not in hub.repositories:
            return self.send_error(hub.status or 404)
        files = hub.repositories[name]
        if rest:
            body = files[rest.partition("/")[2]]
        else:
            listing = {"id": name, "sha": "a" * 40, "siblings": [{"rfilename": file} for file in files]}
            body = json.dumps(listing).encode()
        start = int((self.headers["range"] or "bytes=0-")[6:-1]) if hub.ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("content-length", str(len(body) - start))
        self.send_header("etag", hub.etag or sha256(body))
        self.send_header("x-repo-commit", "a" * 40)
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(OSError):
                self.wfile.write(memoryview(body)[start:STALL_AT])
                if len(body) > STALL_AT:
                    hub.flowing.wait()
                    self.wfile.write(memoryview(body)[max(start, STALL_AT) :])
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@functools.lru_cache(maxsize=1)
def sha256(body):
    return hashlib.sha256(body).hexdigest()


@pytest.fixture(autouse=True)
def hub(monkeypatch, home):
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.repositories, server.requests, server.flowing = {}, [], threading.Event()
    server.status, server.etag, server.ranges = None, None, True
    server.flowing.set()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HOME", str(home / "huggingface"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    yield server
    loop.shutdown()
    server.flowing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def weights(smol_gguf):
    return smol_gguf.read_bytes()


def start(model, events=None, **options):
    return bridge.run(lambda: serve(model, ([] if events is None else events).append, **options))


def post(served, *texts, key=None, max_tokens=12):
    messages = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]
    return httpx.post(
        f"{served.base_url}/chat/completions",
        json={"messages": messages, "temperature": 0, "max_tokens": max_tokens},
        headers={"authorization": f"Bearer {key or served.key}"},
        timeout=120,
    )


def workers(parent=None):
    found = []
    for child in psutil.Process(parent).children():
        with contextlib.suppress(psutil.Error):
            found += [child] * ("nbprovider.providers.embedded.worker" in child.cmdline())
    return found


def eventually(condition):
    while not condition():
        time.sleep(0.02)


def downloads(hub):
    return [span for method, path, span in hub.requests if method == "GET" and path.endswith(".gguf")]


def test_a_chat_is_answered_in_silence_and_its_prefix_is_cached(smol_model, hub, capfd):
    served = start(SMOL)
    first = post(served, "What is the capital of France?").json()
    answer = first["choices"][0]["message"]["content"]
    post(served, "Another chat comes between.")
    second = post(served, "What is the capital of France?", answer, "And of Italy?").json()

    assert "Paris" in answer
    assert "Rome" in second["choices"][0]["message"]["content"]
    assert first["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    third = post(served, "What is the capital of France?", answer, "And of Spain?").json()
    assert third["usage"]["prompt_tokens_details"]["cached_tokens"] >= first["usage"]["prompt_tokens"]
    assert served.model == first["model"] == SMOL
    assert post(served, "Hi", key="wrong").status_code == 401
    assert served.key not in repr(served) + mask(served.key)
    assert (hub.requests, capfd.readouterr()) == ([], ("", ""))


def test_a_prompt_longer_than_the_window_is_refused(smol_gguf):
    served = start(str(smol_gguf), context_window=256)
    for texts in (["word " * 300], ["word " * 30] * 11):
        error = post(served, *texts).json()["error"]
        assert (error["type"], error["n_ctx"]) == ("exceed_context_size_error", 256)


def test_many_callers_share_one_download_and_one_server(hub, weights):
    hub.repositories[DEFAULT_MODEL] = {"m-q2_k.gguf": b"", "m-q4_k_m.gguf": weights}
    events = [[] for _ in range(128)]

    async def together():
        return await asyncio.gather(*(serve("", seen.append) for seen in events))

    (served,) = set(bridge.run(together))
    assert (served.model, downloads(hub), len(workers())) == (DEFAULT_MODEL, [None], 1)
    assert events[0] == events[-1]
    assert events[0][0] == Progress(f"Downloading {DEFAULT_MODEL} (145 MB)", 0, len(weights))
    assert events[0][-2].done == len(weights)
    assert events[0][-1] == Progress(f"Loading {DEFAULT_MODEL}")
    assert downloaded_models() == [DEFAULT_MODEL]
    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        assert set(threads.map(lambda _: post(served, "Hi", max_tokens=1).status_code, range(16))) == {200}


def test_the_fallback_is_announced_and_then_needs_no_network(hub, weights):
    hub.repositories[FALLBACK_MODEL] = {"only.gguf": weights}
    for _ in range(2):
        hub.requests.clear()
        events = []
        assert start("", events).model == start("", events).model == FALLBACK_MODEL
        (notice,) = [event for event in events if isinstance(event, Notice)]
        assert events[0] is notice
        assert DEFAULT_MODEL in notice.text
        loop.shutdown()
    assert (hub.requests, workers()) == ([], [])


def test_an_outage_does_not_download_the_weaker_model(hub):
    hub.status = 503
    with pytest.raises(Unreachable, match=f"cannot download {DEFAULT_MODEL}"):
        start("")
    assert not any(FALLBACK_MODEL in path for _, path, _ in hub.requests)


@pytest.mark.parametrize("ranges", [True, False])
def test_stop_ends_a_download_and_the_next_call_resumes_it(hub, weights, ranges):
    hub.repositories["a/b"], hub.ranges = {"m.gguf": weights}, ranges
    hub.flowing.clear()
    events = []
    running = bridge.spawn(serve("a/b/m.gguf", events.append))
    eventually(lambda: events and events[-1].done == STALL_AT)
    running.cancel()
    eventually(lambda: not workers())
    assert downloaded_models() == []

    hub.flowing.set()
    start("a/b/m.gguf")
    assert downloads(hub) == [None, f"bytes={STALL_AT}-"]
    assert model_file("a/b/m.gguf").read_bytes() == weights


def test_a_damaged_download_is_discarded(hub, home):
    hub.repositories["a/b"], hub.etag = {"m.gguf": b"damaged"}, "0" * 64
    with pytest.raises(Unreachable, match="damaged"):
        start("a/b")
    assert list(home.rglob("*.gguf")) == []


def test_two_kernels_download_once_and_leave_no_server_behind(hub, weights):
    hub.repositories["a/b"] = {"m.gguf": weights}
    command = [sys.executable, "-W", "error", "-c", SERVE_AND_WAIT, "a/b"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as exits, subprocess.Popen(command, **pipes) as crashes:
        assert exits.stdout.readline().strip() == crashes.stdout.readline().strip() == b"ready"
        (closed,), (orphan,) = workers(exits.pid), workers(crashes.pid)
        crashes.kill()
        assert (exits.communicate(), exits.returncode) == ((b"", b""), 0)
    assert not closed.is_running()
    with contextlib.suppress(psutil.NoSuchProcess):
        eventually(lambda: orphan.status() == psutil.STATUS_ZOMBIE)
    assert downloads(hub) == [None]


def test_a_model_is_freed_for_the_next_unless_it_is_in_use(smol_gguf):
    for name in ("a/one", "a/two", "a/three"):
        place(smol_gguf, name)

    async def side_by_side():
        return [await serve(name, lambda _: None) for name in ("a/one", "a/two")]

    assert [post(served, "Hi", max_tokens=1).status_code for served in bridge.run(side_by_side)] == [200, 200]
    start("a/three")
    assert len(workers()) == 1


def test_a_server_that_died_is_started_again(smol_model):
    first = start(SMOL)
    workers()[0].kill()
    eventually(lambda: start(SMOL) != first)
    assert post(start(SMOL), "Hi", max_tokens=1).status_code == 200


def test_a_file_that_was_replaced_is_loaded_again(weights, tmp_path):
    (file := tmp_path / "model.gguf").write_bytes(weights)
    first = start(str(file))
    assert start(str(file)) == first
    (newer := tmp_path / "newer.gguf").write_bytes(weights)
    newer.replace(file)
    assert start(str(file)).key != first.key


def test_a_truncated_file_is_named_with_the_remedy(weights, tmp_path, capfd):
    file = tmp_path / "cut.gguf"
    file.write_bytes(weights[: len(weights) // 2])
    with pytest.raises(ConfigError, match=r"(?s)cut\.gguf.*corrupted or incomplete.*download it again"):
        start(str(file))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("absent.gguf", "no model file"),
        ("models/absent.gguf", "no model file"),
        ("../up/absent.gguf", "no model file"),
        ("nul\0.gguf", "no model file"),
        ("smol", "not the name"),
        pytest.param("a/" + "b" * 5000, "not the name", id="long"),
        ("no/such", "has no model no/such"),
        ("a/several", "Name one as embedded/a/several/FILE: x.gguf, y.gguf"),
        ("a/several/z.gguf", "no whole model called z.gguf"),
        ("a/other", "its architecture is gpt2"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_before_its_weights_download(hub, model, message):
    hub.repositories["a/several"] = {"x.gguf": b"", "y.gguf": b""}
    hub.repositories["a/other"] = {"config.json": b'{"model_type": "gpt2"}', "model.safetensors": b""}
    with pytest.raises(ConfigError, match=message):
        start(model)
    assert not any(path.endswith((".gguf", ".safetensors")) for _, path, _ in hub.requests)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ProviderNotConfigured, match=r'pip install "\.\[embedded\]"'):
        start("")
