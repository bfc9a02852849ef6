"""A real model, and real servers for it.

The model is too small to call a tool unprompted. `TOOL_EXAMPLES`, then `TOOL_QUESTION` at temperature 0,
makes it call `WEATHER_TOOL` with `{"city": "Paris"}` on both servers.
"""

import contextlib
import hashlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass

import httpx
import pytest

from nbprovider.providers.embedded.models import model_file
from tests.support.needs import ROOT, need

CACHE = ROOT / ".cache"
HF_HOME = CACHE / "huggingface"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_CONTEXT = 4096
OLLAMA_CONTEXT = 1024

WEATHER_TOOL = {
    "name": "get_weather",
    "description": "The weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
TOOL_QUESTION = "Weather in Paris?"
TOOL_EXAMPLES = [
    message
    for city in ("Rome", "Oslo", "Lima")
    for call in [json.dumps({"name": "get_weather", "arguments": {"city": city}})]
    for message in (
        {"role": "user", "content": f"Weather in {city}?"},
        {"role": "assistant", "content": f"<tool_call>{call}</tool_call>"},
    )
]

_INSTALL = """
import sys
from nbprovider.providers.embedded.install import install
from nbprovider.providers.embedded.models import model_file
install(lambda event: None, sys.argv[1], model_file(sys.argv[1]))
print(model_file(sys.argv[1]))
"""

_LLAMA_SERVER = """
import json, os, sys, xllamacpp
params = xllamacpp.CommonParams()
params.model.path, key, params.chat_template, params.n_ctx = json.loads(input())
params.api_keys, params.model_alias, params.ui, params.offline = [key], {"smol"}, False, True
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
params.verbosity, params.cache_ram_mib = 0, 256
server = xllamacpp.Server(params)
print(server.listening_address, flush=True)
sys.stdin.read()
os._exit(0)
"""

_JINJA_TEMPLATE = (
    "{% if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content or '' }}"
    "{% for call in turn.tool_calls or [] %}"
    '<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

# Ollama allows tools only if the template mentions them.
_GO_TEMPLATE = (
    "{{ if .Tools }}{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}"
    "{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}"
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}'
    "{{ end }}</tool_call>{{ end }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)


@dataclass(frozen=True)
class LlamaServer:
    url: str
    key: str
    model: str = "smol"


@dataclass(frozen=True)
class OllamaServer:
    root: str
    model: str = "smol"


@pytest.fixture(scope="session")
def smol_gguf():
    """The test model, converted by the product. `install` holds a file lock, so workers can race."""
    converter = (ROOT / "nbprovider/providers/embedded/convert.py").read_bytes()
    folder = CACHE / "test-models" / hashlib.sha256(converter).hexdigest()[:12]
    finished = subprocess.run(
        [sys.executable, "-c", _INSTALL, SMOL],
        env=os.environ | {"NBPROVIDER_HOME": str(folder), "HF_HOME": str(HF_HOME)},
        capture_output=True,
        text=True,
    )
    need("Unreachable" not in finished.stderr, f"{SMOL} cannot be downloaded")
    assert finished.returncode == 0, finished.stderr
    return folder / finished.stdout.strip()


@pytest.fixture
def smol_model(smol_gguf, home, monkeypatch):
    """The id `embedded/...` of the test model, which is already downloaded in this test's home."""
    monkeypatch.setenv("HF_HOME", str(HF_HOME))
    place(smol_gguf, SMOL)
    return f"embedded/{SMOL}"


def place(file, model):
    """Make `file` the download of `model` in the current home."""
    target = model_file(model)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.symlink_to(file)
    except OSError:
        shutil.copy(file, target)


@pytest.fixture(scope="session")
def llama_server(smol_gguf):
    """llama.cpp's server. `url` ends in /v1. It sets no limit on an answer, so send one."""
    key = secrets.token_urlsafe(24)
    command = [sys.executable, "-c", _LLAMA_SERVER]
    with _running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(
            json.dumps([str(smol_gguf), key, _JINJA_TEMPLATE, LLAMA_CONTEXT]), file=process.stdin, flush=True
        )
        address = process.stdout.readline().strip()
        assert address, "llama.cpp did not start"
        yield LlamaServer(f"{address}/v1", key)


@pytest.fixture(scope="session")
def ollama_server(request, tmp_path_factory):
    """Ollama with one model, whose Modelfile sets `num_ctx` to OLLAMA_CONTEXT and `num_predict` to 64."""
    ollama = shutil.which("ollama") or shutil.which("ollama", path=CACHE / "ollama" / "bin")
    need(ollama, "Ollama is neither on PATH nor in .cache/ollama/bin")
    folder = tmp_path_factory.mktemp("ollama")
    (folder / "Modelfile").write_text(
        f'FROM {request.getfixturevalue("smol_gguf")}\nTEMPLATE """{_GO_TEMPLATE}"""\n'
        f"PARAMETER num_thread 1\nPARAMETER num_predict 64\nPARAMETER num_ctx {OLLAMA_CONTEXT}\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = OllamaServer(f"http://127.0.0.1:{free.getsockname()[1]}")
    environment = os.environ | {
        "HOME": str(folder),
        "USERPROFILE": str(folder),
        "OLLAMA_HOST": server.root,
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    log = folder / "ollama.log"
    with (
        log.open("wb") as output,
        _running([ollama, "serve"], env=environment, stdout=output, stderr=output) as process,
    ):
        while not _answers(f"{server.root}/api/version"):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        create = [ollama, "create", server.model, "-f", folder / "Modelfile"]
        created = subprocess.run(create, env=environment, capture_output=True)
        assert created.returncode == 0, created.stderr
        yield server
    shutil.rmtree(folder / "models", ignore_errors=True)


@contextlib.contextmanager
def _running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def _answers(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False
