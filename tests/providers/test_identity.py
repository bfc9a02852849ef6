"""What decides which model answers, besides its address and its id."""

import os

import pytest

from nbprovider.providers.access import model_identity
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve


def identity(model_id):
    config = load_config()
    return model_identity(config, resolve(config, model_id))


@pytest.fixture
def with_headers(home):
    def identify(headers):
        (home / "config.toml").write_text(f'[[provider]]\nname = "openai"\nheaders = {{ {headers} }}\n')
        return identity("openai")

    return identify


@pytest.mark.parametrize(
    "model_id", ["openrouter", "chatgpt", "embedded", "embedded/org/model", "embedded/org/model/q4.gguf"]
)
@pytest.mark.own_transport
def test_most_models_have_none(model_id):
    assert identity(model_id) == ""


def test_a_path_is_the_file_that_it_leads_to_now(tmp_path, monkeypatch):
    seen = []
    for project in ("a", "b"):
        (tmp_path / project).mkdir()
        monkeypatch.chdir(tmp_path / project)
        (file := tmp_path / project / "model.gguf").write_bytes(b"weights")
        os.utime(file, (1, 1))
        seen.append(identity("embedded/./model.gguf"))
    assert identity(f"embedded/{file}") == seen[1]
    os.utime(file, (2, 2))
    seen.append(identity("embedded/./model.gguf"))
    file.unlink()
    seen.append(identity("embedded/./model.gguf"))
    assert len({"", *seen}) == 5


def test_headers_that_route_count_and_are_not_shown(with_headers):
    first = with_headers('x-portkey-provider = "deepseek", x-team = "blue"')
    assert first and "deepseek" not in first
    assert with_headers('X-Team = "blue", x-portkey-provider = "deepseek"') == first
    assert with_headers('x-portkey-provider = "together", x-team = "blue"') != first


@pytest.mark.parametrize(
    "key", ['x-api-key = "Zx81kq0PbW4nTt7e"', 'x-team = "secret:team"', 'Authorization = "Bearer anything"']
)
@pytest.mark.own_transport
def test_a_key_does_not_count(with_headers, key):
    assert with_headers(key) == ""
    assert with_headers(f'{key}, x-route = "eu"') == with_headers('x-route = "eu"')
