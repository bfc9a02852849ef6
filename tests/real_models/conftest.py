import pytest

from tests.support.local_models import llama_server, ollama_server, smol_gguf, smol_model  # noqa: F401


@pytest.fixture
def llama(llama_server, home):  # noqa: F811
    """Configures llama.cpp on a wire, and gives the model's id."""

    def on(wire="chat_completions"):
        (home / "config.toml").write_text(
            f'[[provider]]\nname = "llama"\ntype = "openai_compatible"\nbase_url = "{llama_server.url}"\n'
            f'api_key = "{llama_server.key}"\ntransport = "{wire}"\n'
        )
        return f"llama/{llama_server.model}"

    return on


@pytest.fixture
def ollama(ollama_server, monkeypatch):  # noqa: F811
    monkeypatch.setenv("OLLAMA_HOST", ollama_server.root)
    return f"ollama/{ollama_server.model}"
