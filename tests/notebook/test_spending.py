"""The commands about money, in a real kernel."""

import pytest

from tests.costs.staging import document
from tests.support.kernel import Kernel


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    (path := tmp_path / "sales.ipynb").write_text("{}")
    monkeypatch.setenv("JPY_SESSION_NAME", str(path))


def test_a_later_kernel_sees_the_bill_and_blames_the_right_cell(connect, notebook):
    connect("anthropic")
    with Kernel() as first:
        first.run(f"%load_ext nbprovider\nimport nbprovider\ndoc = {document(3000)!r}")
        first.run("%%llm\nHello")
        for stamp in (1, 2):
            first.run(f"nbprovider.ask('Why?', system='@n @doc', let=dict(n={stamp}, doc=doc))")
        assert "a month" in first.run("%llm budget 50/month").text
    with Kernel() as later:
        later.run("%load_ext nbprovider")
        assert "No model has been called in this kernel" in later.run("%llm usage").text
        assert "sales.ipynb" in later.run("%llm usage --by notebook").text
        assert "Cap for this month" in later.run("%llm status").text
        why = later.run("%llm cache why --since 7d").text
        assert "sales.ipynb In[4]" in why and "@n changed in the system prompt" in why
        assert "of 3 calls" in later.run("%llm cache --since 7d").text


def test_a_comparison_is_no_cache_miss(connect):
    connect("anthropic")
    with Kernel() as kernel:
        kernel.run(f"%load_ext nbprovider\ndoc = {document(6000)!r}")
        kernel.run("%%llm -s @doc\nOne")
        for question in ("Two", "Three"):
            assert kernel.run(f"%%llm --vs anthropic/claude-haiku-4-5\n{question}").status == "ok"
        kernel.run("%%llm\nFour")
        assert "No cache faults in 6 calls" in kernel.run("%llm cache why").text
