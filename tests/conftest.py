import os
import sys

import hypothesis
import pytest

pytest_plugins = ["tests.support.local_models", "tests.support.providers", "tests.support.transports"]

hypothesis.settings.register_profile("quick", deadline=None, database=None, max_examples=100)
hypothesis.settings.register_profile("soak", deadline=None, database=None, max_examples=5000)
hypothesis.settings.load_profile("quick")

# Variables that would let a test reach the developer's accounts or proxies.
FOREIGN_PREFIXES = ("AWS_", "ANTHROPIC_", "OPENAI_", "OLLAMA_", "OPENCODE_", "AZURE_", "NBPROVIDER_LIVE")
FOREIGN_SUFFIXES = ("_API_KEY", "_API_TOKEN", "_BASE_URL", "_API_BASE", "_CA_BUNDLE")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty NBPROVIDER_HOME, with no keyring, no keys and no AWS settings."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(FOREIGN_PREFIXES) or name.endswith(FOREIGN_SUFFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NBPROVIDER_HOME", str(folder))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(folder / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(folder / "aws-credentials"))
    for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "HF_HOME"):
        monkeypatch.setenv(name, str(folder / name.lower()))
    return folder


@pytest.fixture(autouse=True)
def fresh_process_state():
    """What lasts for a kernel's life must not last from one test to the next."""
    yield
    if ledger := sys.modules.get("nbprovider.costs.ledger"):
        ledger.ledger.clear()
    if on_disk := sys.modules.get("nbprovider.costs.ledger_file"):
        on_disk.ledger_file.forget_unwritten()
        on_disk.saved_caps.__init__()
    if budget := sys.modules.get("nbprovider.costs.budget"):
        budget.budget.set(None)
        budget.budget.batches.clear()
    if replay := sys.modules.get("nbprovider.store.replay"):
        replay.set_replay(None)
    if boto3 := sys.modules.get("boto3"):
        boto3.DEFAULT_SESSION = None
    if redaction := sys.modules.get("nbprovider.redaction"):
        redaction._secrets = ()
    if concessions := sys.modules.get("nbprovider.engine.concessions"):
        concessions._learned.clear()
        concessions._cleared.clear()
    if window := sys.modules.get("nbprovider.engine.window"):
        window._stated.clear()
        window._densities.clear()
        window._ceilings.clear()
    if summaries := sys.modules.get("nbprovider.store.summaries"):
        summaries._in_memory.clear()
    if chat_wire := sys.modules.get("nbprovider.wire.chat_completions"):
        chat_wire._naming_stops.clear()


def pytest_addoption(parser):
    parser.addoption("--seeds", default="0:50", metavar="FIRST:END", help="those of tests/combinations")
