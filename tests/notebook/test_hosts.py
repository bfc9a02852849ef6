"""The habits of hosted notebooks, in a real kernel. Colab's and Kaggle's own modules are stand-ins."""

import json
import re
import time

import pytest

from tests.fakes import Call, Say
from tests.support.kernel import Kernel
from tests.support.providers import KEY

# `vault` maps a name to its secret, or to the name of the error that asking for it raises.
STORES = """
import sys, types
vault, asked = {}, []
def get(name, absent):
    asked.append(name)
    value = vault.get(name, absent)
    if value.endswith(("Error", "Exception")):
        raise type(value, (Exception,), {})(name)
    return value
client = types.SimpleNamespace(get_secret=lambda name: get(name, "BackendError"))
sys.modules["kaggle_secrets"] = types.SimpleNamespace(UserSecretsClient=lambda: client)
sys.modules["google.colab"] = types.ModuleType("google.colab")
userdata = types.SimpleNamespace(get=lambda name: get(name, "SecretNotFoundError"))
sys.modules["google.colab.userdata"] = userdata
%load_ext nbprovider
"""
HOSTS = {"Colab": {}, "Kaggle": {"KAGGLE_KERNEL_RUN_TYPE": "Interactive"}}


def asked(kernel):
    return json.loads(kernel.run("import json; print(json.dumps(asked)); asked.clear()").text)


def last_prompt(server):
    return server.requests[-1].prompt


@pytest.mark.parametrize("host", HOSTS)
def test_only_the_provider_in_use_has_its_secret_asked_for(connect, home, host):
    server = connect("groq", api_key_env="")
    connect("openai", api_key_env="")
    with Kernel(HOSTS[host]) as kernel:
        kernel.run(f"{STORES}\nvault['GROQ_API_KEY'] = {KEY!r} + '\\n'")
        assert kernel.run("%llm status\n%llm setup").status == "ok"
        assert asked(kernel) == []

        assert kernel.run("%%llm\nHi").status == "ok"
        kernel.run("print(vault)")
        assert kernel.run("%%llm --cells 1\nAgain").status == "ok"
        assert asked(kernel) == ["GROQ_API_KEY"]
        assert "GROQ_API_KEY" in last_prompt(server) and KEY not in last_prompt(server)
        assert f"the {host} secret GROQ_API_KEY" in kernel.run("%llm status").text
        assert "GROQ_API_KEY" not in kernel.run("%env").text
    assert not any(KEY.encode() in file.read_bytes() for file in home.glob("*.*") if file.is_file())


def test_a_secret_can_be_mended_without_a_restart(connect):
    connect("groq", api_key_env="")
    connect("openai", api_key_env="TEAM_KEY")
    connect("openrouter")
    connect(api_key_env="").key = None
    with Kernel() as kernel:
        kernel.run(f"{STORES}\nvault['TEAM_KEY'] = 'NotebookAccessError'")
        assert kernel.run("%%llm openrouter\nHi").status == kernel.run("%%llm gateway\nHi").status == "ok"
        assert asked(kernel) == []
        assert "no access to the Colab secret TEAM_KEY" in kernel.run("%%llm openai\nHi").error
        assert "Add GROQ_API_KEY to this notebook's secrets in Colab" in kernel.run("%%llm\nHi").error
        assert asked(kernel) == ["TEAM_KEY", "GROQ_API_KEY"]

        time.sleep(2)
        kernel.run("vault['GROQ_API_KEY'] = 'a-revoked-key-0123'")
        assert "AuthenticationFailed" in kernel.run("%%llm\nHi").error
        kernel.run(f"vault['GROQ_API_KEY'] = {KEY!r}")
        assert kernel.run("%%llm\nHi").status == "ok"


def test_with_no_provider_the_way_to_the_secrets_is_told():
    with Kernel() as kernel:
        kernel.run(STORES)
        assert "`%llm use openai`, and its key is read from your secrets" in kernel.run("%%llm\nHi").error
        assert asked(kernel) == []


def test_loading_in_a_captured_cell_after_a_failure(connect):
    server = connect()
    with Kernel() as kernel:
        kernel.run("def half(n):\n    return n / 0\nhalf(4)")
        assert kernel.run("%%capture\n%load_ext nbprovider").status == "ok"
        kernel.run("%llm fix")
        assert "Cell, line 3\n    half(4)\nCell, line 2, in half" in last_prompt(server)

        shown = kernel.run(
            "import sys\nprint(2 + 2)\nprint(3 + 3, file=sys.stderr)\n!echo $((4 + 4))\ndisplay(5 + 5)"
        )
        kernel.run("%%capture\nprint(6 + 6)")
        kernel.run("%%llm --cells 2\nWhy?")
        outputs = last_prompt(server).split("<output>")[1:]
        assert [text.split("</output>")[0].split() for text in outputs] == [["4", "6", "8", "10"]]
        assert sorted(shown.text.split()) == ["10", "4", "6", "8"]


def test_completion_leaves_python_alone_and_goes_with_the_extension():
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider\nsales_total = 1")
        assert kernel.complete("%llm status\nsales_t") == ["sales_total"]
        assert kernel.complete("%%llm --cache=l") == ["--cache=long"]
        kernel.run("%unload_ext nbprovider")
        assert "--cache=long" not in kernel.complete("%%llm --cache=l")


def test_a_cell_edited_in_colab_is_listed_once(connect):
    server = connect()
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider")
        for source in ("size = 1", "size = 2"):
            kernel.run(source, metadata={"colab": {"cell_id": "a"}})
        kernel.run("%%llm --cells 5\nWhy?")
    assert re.findall(r"size = \d", last_prompt(server)) == ["size = 2"]


def test_where_no_cell_can_be_added_the_models_steps_are_shown_as_one(connect):
    server = connect()
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider")
        for metadata in ({}, {"colab": {"cell_id": "a"}}):
            server.queue(*(Say(calls=[Call("python", {"code": code})]) for code in ("a = 1", "b = a")))
            run = kernel.run("%%llm --tool python --yes\nGo", metadata=metadata)
            assert ("a = 1\n\nb = a" in run.text) == bool(metadata)
