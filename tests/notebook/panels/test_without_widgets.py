import os
import re
import subprocess
import sys

from nbprovider.providers import secrets
from tests.fakes.issuer import FakeIssuer, callback_port, port_is_free
from tests.support.kernel import Kernel
from tests.support.needs import need
from tests.support.providers import KEY

IPYTHON = [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", "--ext=nbprovider"]


def test_the_text_routes_in_a_kernel(connect):
    server = connect(api_key_env="")
    with FakeIssuer() as issuer, Kernel() as kernel:
        connect.block(name="chatgpt", base_url=server.url, login_url=issuer.url)
        kernel.run("%load_ext nbprovider")
        for line in ("login gateway --text", "login chatgpt --text --device", "setup --text"):
            assert "nobody can answer" in kernel.run(f"%llm {line}").error
        assert "hunter2" not in kernel.run("%llm login gateway hunter2").error

        run = kernel.run("%llm setup --text", stdin=["gateway", KEY, "large"])
        assert "Active model: `gateway/large`" in run.text
        assert KEY not in str(run.messages)
        assert kernel.run("%%llm\nHi").status == "ok"

        with callback_port() as port:
            kernel.start("%llm login chatgpt --text", stdin=[])
            kernel.wait_for("Press Enter")
            assert not port_is_free(port)
            kernel.interrupt()
            assert "KeyboardInterrupt" in kernel.finish().error
            assert port_is_free(port)
        assert secrets.names() == ["gateway.api_key"]

        kernel.start("%llm login chatgpt --text --device", stdin=[])
        issuer.approve_device(re.search(r"Code: (\S+)", kernel.wait_for("Code: ").text)[1])
        run = kernel.finish()
        assert "Signed in as a…@example.com" in run.text
        assert "The Active model is as it was" in run.text


def test_a_front_end_with_no_widgets_gets_text(connect):
    server = connect("openai")
    server.models = [f"gpt-{number}" for number in range(30)]
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider")
        assert "%llm login openai --text" in kernel.run("%llm login openai").text
        assert "Fast mode is off" in kernel.run("%llm fast").text
        assert "openai/gpt-29" in kernel.run("%llm models openai").text
        assert "Active model: `openai/gpt-6-luna`" in kernel.run("%llm setup").text


def test_terminal_ipython_asks_for_the_key_unseen():
    need(os.name == "posix", "a pseudo-terminal")
    import pexpect

    with pexpect.spawn(IPYTHON[0], IPYTHON[1:], encoding="utf-8", timeout=60) as terminal:
        terminal.expect_exact("In [1]")
        terminal.sendline("%llm login groq")
        terminal.expect("API key for groq .*: ")
        terminal.sendline(KEY)
        terminal.expect_exact("Active model: `groq/")
        assert KEY not in terminal.before
    assert secrets.read("groq.api_key").value == KEY


def test_a_piped_scripts_next_line_is_not_taken_for_a_key():
    done = subprocess.run(IPYTHON, input="%llm login groq\nnext_line=1\n", capture_output=True, text=True)
    assert "nobody can answer" in done.stdout
    assert secrets.names() == []
