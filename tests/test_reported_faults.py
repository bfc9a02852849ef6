"""Faults that users of similar products met, where no test of a single layer covers the whole case."""

import numpy as np
import pandas as pd
import pytest

from nbprovider.context.values import describe
from nbprovider.providers.auth.login import Login
from nbprovider.providers.provider import Provider
from tests.fakes import Say
from tests.runtime.test_connections import company  # noqa: F401 - a fixture
from tests.support.kernel import Kernel
from tests.support.providers import KEY


def test_column_17_of_a_million_rows_is_summarised_the_same_each_time():
    frame = pd.DataFrame({f"c{n}": np.arange(n, 1_000_000 + n, dtype="int32") for n in range(31)})
    text = describe(frame, "df").text
    assert all(f"c{n}" in text and f"min {n}, max {999_999 + n}," in text for n in range(31))
    assert len(text) < 6_000 and text == describe(frame, "df").text


@pytest.mark.own_transport
def test_a_sign_in_goes_through_the_proxy_and_trusts_the_company_authority(request, tmp_path, monkeypatch):
    tunnels = request.getfixturevalue("company")

    def outcome():
        provider = Provider("chatgpt", "chatgpt", login_url="https://llm.company.test")
        login = Login(provider.backend.login(provider, "chatgpt", device=True), lambda state: None)
        login.start()
        assert login.wait(30)
        return login.state.message

    assert "not trusted" in outcome()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    # The server behind the proxy is no issuer, so its refusal is the proof that it was reached.
    assert "(401" in outcome()
    assert tunnels == [b"llm.company.test:443"] * 2


def test_the_footer_follows_the_tier_served_not_the_one_asked_for(connect):
    server = connect("openai", model="gpt-6-luna")
    usage = {"input": 100_000, "output": 10_000}
    server.queue(*(Say("ok", usage=usage, tier=tier) for tier in ("priority", "default")))
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider")
        served, demoted = (kernel.run("%%llm --fast --once\nhi").text for _ in range(2))
    assert "priority tier" in served and "$0.03" in served
    assert "default tier" in demoted and "$0.015" in demoted and "priority" not in demoted


def test_a_login_with_no_keyring_works_and_says_where_the_key_went(connect, home):
    connect(api_key_env="NOT_SET")
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider")
        said = kernel.run("%llm login gateway --text", stdin=[KEY]).text
        assert kernel.run("%%llm\nhi").status == "ok"
    assert "secrets.json" in said and KEY in (home / "secrets.json").read_text()
