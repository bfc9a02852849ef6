"""Only what could really be a secret is masked, and all of that is."""

import base64
import random
import string
import uuid

import pytest

import nbprovider
from nbprovider import redaction
from nbprovider.providers import secrets

TOKEN = "Zx81kq0PbW4nTt7e"


@pytest.mark.parametrize(
    "word",
    [
        *("anything", "Anything", "whatever", "placeholder", "NOTNEEDED", "lm-studio", "not-needed"),
        *("no_key_required", "sk-no-key-required", "your-api-key-here", "xxxxxxxx", "12345678"),
    ],
)
def test_a_placeholder_key_is_left_in_the_users_text(connect, monkeypatch, word):
    server = connect(api_key_env="", api_key=word)
    server.key = None
    monkeypatch.setenv("OPENAI_API_KEY", word)
    nbprovider.map("Classify: @row", [f"it is {word} to me"])
    assert f"it is {word} to me" in server.requests[0].prompt


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("x-author", "marketing"),
        ("x-author", "ada.lovelace1815"),
        ("x-portkey-provider", "deepseek"),
        ("x-portkey-config", "pc-claude-4f9a1c"),
        ("x-routing-key", "marketing"),
        ("authorization", "Bearer anything"),
        ("authorization", "Bearer ${GATEWAY_TOKEN}"),
    ],
)
def test_a_plain_header_is_neither_masked_nor_sealed(connect, name, value):
    server = connect(headers={name: value})
    server.key = None
    nbprovider.map("Classify: @row", [value])
    assert value in server.requests[0].prompt
    assert server.requests[0].headers[name] == value
    assert value in connect.path.read_text() and secrets.names() == []


def test_a_model_that_shares_a_headers_word_is_bought_once(connect):
    server = connect(name="gateway", headers={"x-portkey-provider": "deepseek"})
    for _ in range(2):
        nbprovider.map("Classify: @row", ["a"], model="gateway/deepseek-chat")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("name", "scheme", "secret"),
    [
        ("Authorization", "Bearer ", TOKEN),
        ("Proxy-Authorization", "Negotiate ", TOKEN),
        ("Helicone-Auth", "Bearer ", TOKEN),
        ("X-Team", "Basic ", "YWRhOmxvdmVsYWNl"),
        ("x-portkey-api-key", "", TOKEN),
        ("x-authtoken", "", TOKEN),
        ("Ocp-Apim-Subscription-Key", "", "0f3c9a7be1d24c55a6b8e90d12f4c7aa"),
        ("CF-Access-Client-Secret", "", "correct-horse-battery-staple"),
        ("Cookie", "", f'session="{TOKEN}"; theme=dark'),
        ("x-upstream", "", f"sk-proj-{TOKEN}"),
    ],
)
def test_a_key_in_a_header_is_sealed_sent_and_masked(connect, name, scheme, secret):
    server = connect(headers={name: scheme + secret, "x-author": "marketing"})
    server.key = None
    nbprovider.map("Classify: @row", [f"found {secret}"])
    assert "found [masked]" in server.requests[0].prompt
    assert server.requests[0].headers[name.lower()] == scheme + secret
    (stored,) = secrets.names()
    assert secrets.read(stored).value == secret
    text = connect.path.read_text()
    assert f'"{scheme}secret:{stored}"' in text and "marketing" in text
    assert secret[-12:] not in text


def test_a_key_in_a_read_only_files_header_works_and_is_masked(connect):
    server = connect(headers={"x-token": TOKEN})
    connect.path.chmod(0o444)
    nbprovider.map("Classify: @row", [f"found {TOKEN}"])
    assert "found [masked]" in server.requests[0].prompt
    assert (server.requests[0].headers["x-token"], secrets.names()) == (TOKEN, [])


def test_generated_keys_of_every_usual_kind_could_be_secrets():
    chance = random.Random(11)
    for _ in range(300):
        keys = [
            chance.randbytes(8).hex(),
            str(uuid.UUID(int=chance.getrandbits(128))),
            base64.b64encode(chance.randbytes(12)).decode(),
            base64.urlsafe_b64encode(chance.randbytes(24)).decode(),
            "".join(chance.choices(string.ascii_letters, k=16)),
            "".join(chance.choices(string.ascii_lowercase, k=20)),
            "".join(chance.choices(string.digits, k=12)),
        ]
        assert [key for key in keys if not redaction.could_be_secret(key)] == []
