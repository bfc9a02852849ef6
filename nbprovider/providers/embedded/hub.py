"""Downloads from Hugging Face. Runs in a worker.

The hub's client supplies the address, token and proxy settings. The transfer is ours because its
own starts again from nothing after Stop.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from nbprovider.errors import ConfigError, Unreachable
from nbprovider.events import Emit, Progress
from nbprovider.providers.embedded.models import NAMING, PROVIDER, DownloadRefused

_ANSWER_SECONDS = 10
_REPORT_BYTES = 4 * 2**20
_REFUSALS = (401, 403, 404, 451)
_SHA256 = re.compile(r"[0-9a-f]{64}")


class Repository:
    """One revision, so that a resumed download continues the same files."""

    def __init__(self, name: str, downloads: Path) -> None:
        self.name = name
        with self._explained():
            info = huggingface_hub.model_info(name, timeout=_ANSWER_SECONDS)
        self._revision = info.sha
        self.files = [sibling.rfilename for sibling in info.siblings or ()]
        self.folder = downloads / _digest(str(info.sha))

    def download(self, files: list[str], emit: Emit = lambda _: None) -> list[Path]:
        self.folder.mkdir(parents=True, exist_ok=True)
        urls = [huggingface_hub.hf_hub_url(self.name, file, revision=self._revision) for file in files]
        paths = [self.folder / Path(file).name for file in files]
        with self._explained():
            facts = [huggingface_hub.get_hf_file_metadata(url, timeout=_ANSWER_SECONDS) for url in urls]
            total = sum(fact.size or 0 for fact in facts)
            label = f"Downloading {self.name} ({_readable(total)})"
            finished = 0
            for url, path, fact in zip(urls, paths, facts, strict=True):
                for done in _transfer(url, path, fact.size):
                    emit(Progress(label, finished + done, total))
                _verify(path, fact.size, fact.etag or "")
                finished += fact.size or 0
        return paths

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except HFValidationError:
            raise ConfigError(f"{self.name} is not the name of a repository.", NAMING) from None
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise  # The disk, not the network.
            status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
            if status in _REFUSALS:
                raise DownloadRefused(
                    f"Hugging Face has no model {self.name}, or refuses it to you (HTTP {status}).",
                    "Check the name. For a gated or private model, sign in with `hf auth login`.",
                ) from None
            raise Unreachable(
                PROVIDER,
                status,
                f"cannot download {self.name} ({str(error) or type(error).__name__})",
                "Check your network and run it again. The download goes on from where it stopped.",
            ) from None


def _transfer(url: str, path: Path, size: int | None) -> Iterator[int]:
    """Complete the file, yielding its length now and then."""
    with path.open("ab") as file:
        yield (done := file.tell())
        if size is not None and done >= size:
            return
        headers = build_hf_headers() | {"accept-encoding": "identity"}
        if done:
            headers["range"] = f"bytes={done}-"
        with huggingface_hub.get_session().stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
        ) as response:
            hf_raise_for_status(response)
            if response.status_code != 206:
                done = file.truncate(0)
            for chunk in response.iter_bytes(_REPORT_BYTES):
                done += file.write(chunk)
                yield done


def _verify(path: Path, size: int | None, etag: str) -> None:
    intact = size in (None, path.stat().st_size)
    if intact and _SHA256.fullmatch(etag):
        with path.open("rb") as file:
            intact = hashlib.file_digest(file, "sha256").hexdigest() == etag
    if not intact:
        path.unlink()
        raise ValueError(f"{path.name} arrived damaged and was discarded")


def _digest(revision: str) -> str:
    """The server chooses the revision's text, so it cannot be a folder's name as it is."""
    return hashlib.sha256(revision.encode()).hexdigest()[:12]


def _readable(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
