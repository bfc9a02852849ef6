"""The llama.cpp server. Runs in a worker."""

import math
import os
from pathlib import Path

import xllamacpp

from nbprovider.events import Emit, Progress

# Holds the prompts of chats other than the current one. llama.cpp would allow itself 8 GiB.
_PROMPT_CACHE_MIB = 256
_ERRORS_ONLY = 1

_servers: list[object] = []


def host(emit: Emit, model: str, file: Path, key: str, context_window: int) -> str:
    """Start serving on a free loopback port, and return the address."""
    emit(Progress(f"Loading {model}"))
    params = xllamacpp.CommonParams()
    params.model.path, params.model_alias = str(file), {model}
    params.api_keys, params.ui, params.offline = [key], False, True
    # One slot gives each request the whole window. Without shifting, a prompt is never cut to fit.
    params.n_ctx, params.n_parallel, params.ctx_shift = context_window, 1, False
    params.cache_ram_mib, params.verbosity = _PROMPT_CACHE_MIB, _ERRORS_ONLY
    # JupyterHub and Binder show all of the host's cores, and say here how many may be used.
    if limit := os.environ.get("CPU_LIMIT"):
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = math.ceil(float(limit))
    server = xllamacpp.Server(params)
    _servers.append(server)
    return str(server.listening_address)
