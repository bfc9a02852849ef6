from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nbprovider.commands.table import COMMANDS
from nbprovider.notebook.completion import complete
from tests.support.kernel import Kernel

SESSION = SimpleNamespace(
    shell=SimpleNamespace(user_ns={"sales": 1, "_hidden": 2, "st": st, 3: 4}, user_ns_hidden={}),
    kept=SimpleNamespace(by_id={"id": SimpleNamespace(chat="review")}),
)


def offered(text):
    return complete(SESSION, text).texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%llm lo", ["login", "logout"]),
        ("x = 1\ncalls = %llm usa", ["usage"]),
        ("%llm login gat", ["gateway"]),
        ("%llm login chatgpt --d", ["--device"]),
        ("%llm use qu", ["quick"]),
        ("%llm fallback quick gateway/", ["gateway/mine"]),
        ("%llm fast ", ["on", "off"]),
        ("%llm setup ", ["--text"]),
        ("%llm cache w", ["whatif", "why"]),
        ("%llm mcp ", ["add", "remove", "list"]),
        ("%llm cache probe qu", ["quick"]),
        ("%llm use quick ", ["--no-save"]),
        ("%llm login --text gat", ["gateway"]),
        ("%llm endpoint gateway URL resp", ["responses"]),
        ("%llm reset r", ["review"]),
        ("%llm set gateway tr", ["transport="]),
        ("%llm set gateway model_transports.a=r", ["model_transports.a=responses"]),
        ("%llm fix --eff", ["--effort"]),
        ("%%llm openai/gpt-", ["openai/gpt-6-luna"]),
        ("%%llm --once --effort high gat", ["gateway", "gateway/mine"]),
        ("%%llm gateway gat", []),
        ("%%llm -f m", ["markdown", "math"]),
        ("%%llm --cache=l", ["--cache=long"]),
        ("%%llm --vs qu", ["quick"]),
        ("%%llm --each s", ["sales"]),
        ("# note\n%%llm --let size=3\nWhy is (@s", ["@size", "@sales"]),
        ("%%llm\nWrite to ann@s", []),
        ("%%llm\n%llm lo", []),
        ("print('%llm')\n@s", []),
    ],
)
def test_what_tab_offers(connect, monkeypatch, text, expected):
    monkeypatch.setattr("nbprovider.commands.models.discovered", {})
    connect.block(name="gateway", type="openai_compatible", model="mine")
    connect.configure(aliases={"quick": "gateway/mine"})
    assert offered(text) == expected


WORDS = st.sampled_from([*sorted(COMMANDS), "--vs", "-t", "--x=", "=", "@", '"', "\n", " ", "-", ""])


@settings(derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["%llm", "%%llm"]), st.lists(WORDS | st.text(max_size=3), max_size=4))
def test_it_never_raises_even_with_broken_settings(home, magic, words):
    (home / "config.toml").write_text("[[provider")
    assert all(offered(" ".join([magic, *words])))
    assert offered("%llm use anthr")[0] == "anthropic"


def test_a_kernel_completes_discovered_ids_without_the_network(connect):
    server = connect()
    server.models = ["gpt-4.1-mini"]
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider\nsales = 1")
        assert kernel.complete("%%llm gateway/") == ["gateway/small"]
        assert server.connections == 0
        kernel.run("%llm models gateway")
        assert kernel.complete("%%llm gateway/gpt-4.") == ["gateway/gpt-4.1-mini"]
        assert kernel.complete("%%llm\nPlot @sa") == ["@sales"]
        assert kernel.complete("%llm login chatgpt --t") == ["--text"]
    assert len(server.other_requests) == 1
