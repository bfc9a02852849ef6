"""Turns a hub model into one GGUF file in the cache. Runs in a worker."""

import re
import shutil
from pathlib import Path

import filelock

from nbprovider.errors import ConfigError
from nbprovider.events import Emit, Progress
from nbprovider.providers.embedded.convert import DESCRIPTION_FILES, USE_GGUF, Llama
from nbprovider.providers.embedded.hub import Repository
from nbprovider.providers.embedded.models import GGUF, PROVIDER, DownloadRefused, split_hub_name

_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q4_0", "q8_0")
_NOT_A_WHOLE_MODEL = re.compile(r"mmproj|-\d{5}-of-\d{5}\.gguf")
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")


def install(emit: Emit, model: str, target: Path) -> None:
    """`target` appears whole or not at all. What was downloaded is kept until it does."""
    downloads = target.with_suffix(".partial")
    lock = filelock.FileLock(target.with_suffix(".lock"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            emit(Progress(f"Waiting for another kernel to download {model}"))
            lock.acquire()
        if not target.exists():
            _build(emit, model, downloads).replace(target)
            shutil.rmtree(downloads)
    except OSError as error:
        raise ConfigError(
            f"Cannot store {model} in {target.parent}: {error.strerror or error}.",
            "Make room there, or set NBPROVIDER_HOME to another folder.",
        ) from None
    finally:
        lock.release()


def _build(emit: Emit, model: str, downloads: Path) -> Path:
    name, chosen = split_hub_name(model)
    repository = Repository(name, downloads)
    ready = [file for file in repository.files if file.endswith(GGUF)]
    if ready or chosen:
        return repository.download([_choose(name, ready, chosen)], emit)[0]

    weights = [file for file in repository.files if _WEIGHTS.fullmatch(file)]
    if not weights:
        raise ConfigError(f"{name} has neither a {GGUF} file nor safetensors weights.", USE_GGUF)
    repository.download([file for file in DESCRIPTION_FILES if file in repository.files])
    llama = Llama(name, repository.folder)
    shards = repository.download(weights, emit)
    converted = repository.folder / f"converted{GGUF}"
    llama.convert(shards, converted, emit)
    return converted


def _choose(name: str, files: list[str], chosen: str) -> str:
    whole = [file for file in files if not _NOT_A_WHOLE_MODEL.search(file)]
    if chosen:
        matches = [file for file in whole if file == chosen]
    else:
        matches = [file for kind in _PREFERRED_QUANTIZATIONS for file in whole if kind in file.lower()]
    if matches or (len(whole) == 1 and not chosen):
        return (matches or whole)[0]
    if not whole:
        raise DownloadRefused(
            f"{name} has no model in a single {GGUF} file.",
            "For a model in several parts, download them into one folder and give the first one's path.",
        )
    raise DownloadRefused(
        f"{name} has no whole model called {chosen}." if chosen else f"{name} has several models.",
        f"Name one as {PROVIDER}/{name}/FILE: {', '.join(whole[:12])}.",
    )
