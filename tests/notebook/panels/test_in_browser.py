"""The panels in a real JupyterLab, with widget state saved in the notebook."""

import json
import shutil
from pathlib import Path

import pytest
import tomlkit

from tests.fakes import Fail, FakeServer, Say
from tests.fakes.issuer import FakeIssuer, callback_port, port_is_free
from tests.support.lab import Lab
from tests.support.providers import KEY, eventually

LOAD = "%load_ext nbprovider"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.settings("@jupyter-widgets/jupyterlab-manager:plugin", {"saveState": True})
        yield lab


@pytest.fixture
def configure(lab):
    home = Path(lab.env["NBPROVIDER_HOME"])
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()

    def configure(*blocks):
        (home / "config.toml").write_text(tomlkit.dumps({"provider": blocks}))
        return home / "config.toml"

    return configure


def show_panel(notebook, index=1):
    notebook.run(0)
    notebook.run(index)
    return notebook.output_area(index)


def press(panel, label):
    panel.get_by_role("button", name=label, exact=True).click()


def enter(panel, label, text):
    panel.get_by_label(label).fill(text)
    panel.get_by_label(label).press("Enter")


def open_sign_in_page(notebook, panel):
    with notebook.page.expect_popup() as popup:
        panel.get_by_role("link", name="Open the sign-in page").click()
    return popup.value


def saved_text(notebook):
    saved = notebook.save()
    assert "PasswordModel" in json.dumps(saved.metadata.widgets)
    return json.dumps(saved)


def test_from_a_new_endpoint_to_an_answer_with_no_secret_saved(lab, configure):
    cells = [LOAD, "%llm setup", "%%llm\nHi", "%llm use gateway/small"]
    with (
        FakeServer("compatible") as server,
        FakeServer("compatible", None) as old,
        lab.open(cells) as notebook,
    ):
        settings = configure({"name": "old", "type": "openai_compatible", "base_url": old.url, "model": "m"})
        panel = show_panel(notebook)
        press(panel, "+ Custom endpoint")
        panel.get_by_label("Name").fill("gateway")
        enter(panel, "Base URL", "llm.example.com")
        notebook.wait_for(1, "must be an address")
        panel.get_by_label("Base URL").fill(server.url)
        press(panel, "Add endpoint")
        notebook.wait_for(1, "(401)")

        panel.get_by_label("API key").fill(f" {KEY} ")
        assert KEY not in saved_text(notebook)
        press(panel, "Save key")
        notebook.wait_for(1, "2 models listed")
        panel.get_by_label("Model", exact=True).fill("lar")
        panel.get_by_role("option", name="small").wait_for(state="detached")
        panel.get_by_role("option", name="large", exact=True).click()
        panel.get_by_label("Model wire").select_option("Anthropic Messages API")
        assert panel.get_by_label("Fast mode").is_disabled()
        assert "Active model: old/m" in notebook.text(1)
        press(panel, "Make Active")
        notebook.wait_for(1, "Active model: gateway/large")

        server.queue(
            Say(pieces=["<b>Hello", "</b> there"], stall_after=1), Fail(400, "No thanks"), Say("Answer")
        )
        press(panel, "Test")
        notebook.wait_for(1, "<b>Hello")
        server.release()
        notebook.wait_for(1, "cost unknown")
        press(panel, "Test")
        notebook.wait_for(1, "No thanks")
        enter(panel, "Fallback", "old")
        notebook.run(2)
        assert "Answer" in notebook.text(2)
        assert [(seen.wire, seen.model) for seen in server.requests] == [("anthropic_messages", "large")] * 3

        notebook.run(3)
        notebook.output_area(1)
        notebook.wait_for(1, "Active model: gateway/small")
        assert tomlkit.loads(settings.read_text())["fallback"]["chain"] == ["old/m"]
        assert "--text" not in notebook.text(1)
        assert KEY not in saved_text(notebook)
        notebook.reopen()
        notebook.wait_for(1, "Active model: gateway/small")
        assert "%llm setup --text" in notebook.text(1)
        assert "display:" not in notebook.text(1)
        assert old.requests == []


def test_chatgpt_by_browser_and_by_code_then_fast_mode(lab, configure):
    cells = [LOAD, "%llm login chatgpt", "%llm fast", "%%llm\nHi"]
    with FakeIssuer() as issuer, FakeServer("chatgpt", issuer.accepts) as server, lab.open(cells) as notebook:
        settings = configure({"name": "chatgpt", "base_url": server.url, "login_url": issuer.url})
        panel = show_panel(notebook)
        with callback_port() as port:
            press(panel, "Sign in with browser")
            notebook.wait_for(1, "Open the sign-in page")
            assert not port_is_free(port)
            press(panel, "Cancel")
            notebook.wait_for(1, "was cancelled")
            assert port_is_free(port)
            assert not settings.with_name("secrets.json").exists()

            for button, outcome in (("Deny", "denied"), ("Approve", "Signed in as a…@example.com")):
                press(panel, "Sign in with browser")
                press(open_sign_in_page(notebook, panel), button)
                notebook.wait_for(1, outcome)
        press(panel, "Sign out")
        notebook.wait_for(1, "needs sign-in")

        issuer.email = "grace@example.com"
        press(panel, "Sign in with a code")
        page = open_sign_in_page(notebook, panel)
        page.get_by_label("Code").fill(panel.locator(".nbp-code").inner_text())
        press(page, "Approve")
        notebook.wait_for(1, "Signed in as g…@example.com")

        notebook.run(3)
        notebook.run(2)
        notebook.output_area(2).get_by_label("Fast mode").check()
        notebook.page.wait_for_function("document.body.textContent.includes('Fast mode is on')")
        notebook.run(3)
        assert [seen.json.get("service_tier") for seen in server.requests] == [None, "priority"]
        assert server.rejections == []
        saved = saved_text(notebook)
        assert not any(secret in saved for secret in (*issuer.issued, issuer.account_id))

        press(notebook.output_area(2), "Done")
        notebook.wait_for(2, "Fast mode is on for chatgpt")


def test_openrouter_by_pasted_code_a_typed_model_bedrock_and_the_filter(lab, configure):
    cells = [LOAD, "%llm setup", "%llm models openrouter"]
    with (
        FakeIssuer() as issuer,
        FakeServer("openrouter", issuer.accepts) as server,
        lab.open(cells) as notebook,
    ):
        settings = configure({"name": "openrouter", "base_url": server.url, "login_url": issuer.url})
        server.models = [f"maker/model-{number}" for number in range(30)]
        panel = show_panel(notebook)
        press(panel, "Sign in with a code")
        enter(panel, "Paste", issuer.approve(panel.locator("a.nbp-open").get_attribute("href")))
        notebook.wait_for(1, "30 models listed")
        panel.get_by_label("Effort").select_option("high")
        panel.get_by_label("Model", exact=True).fill("maker/unlisted")
        panel.get_by_label("Model", exact=True).press("Enter")
        notebook.wait_for(1, "openrouter/maker/unlisted is not Active")
        press(panel, "Make Active")
        notebook.wait_for(1, "Active model: openrouter/maker/unlisted")
        assert 'effort = "high"' in settings.read_text()
        saved = saved_text(notebook)
        assert not any(secret in saved for secret in issuer.issued)

        server.queue(Say(pieces=["Half", " an answer"], stall_after=1))
        press(panel, "Test")
        notebook.wait_for(1, "Half")
        press(panel, "Stop")
        notebook.wait_for(1, "Stopped.")

        press(panel, "Embedded model")
        notebook.wait_for(1, "Download and test")
        assert not list(settings.parent.rglob("models"))
        press(panel, "Amazon Bedrock")
        press(panel, "Test AWS connection")
        notebook.wait_for(1, "found no AWS credentials")

        notebook.run(2)
        notebook.output_area(2).get_by_label("Filter").fill("MODEL-29")
        notebook.output_area(2).locator(".nbp-table").get_by_text("model-28").wait_for(state="detached")
        assert "openrouter/maker/model-29" in notebook.text(2)

        settings.write_text("[[provider")
        notebook.run(0)
        notebook.output_area(1)
        notebook.wait_for(1, "is not valid TOML")


def test_slips_of_the_hand_lose_and_leak_nothing(lab, configure):
    misplaced = "AIzaSy" + "a1B2" * 8
    with (
        FakeIssuer() as issuer,
        FakeServer("openrouter") as server,
        lab.open([LOAD, "%llm setup"]) as notebook,
    ):
        settings = configure({"name": "openrouter", "base_url": server.url, "login_url": issuer.url})
        store = settings.with_name("secrets.json")
        server.models = ["small", "large"]
        panel = show_panel(notebook)
        enter(panel, "API key", KEY)
        notebook.wait_for(1, "2 models listed")
        panel.get_by_label("API key").fill("stray-text")
        panel.get_by_label("Fallback").click()
        hint = panel.locator(".nbp-secret").evaluate("box => getComputedStyle(box, '::after').content")
        assert "Not saved yet" in hint
        assert KEY in store.read_text()

        model = panel.get_by_label("Model", exact=True)
        model.fill(misplaced)
        assert "looks like a key" in model.evaluate("field => field.validationMessage")
        model.press("Enter")
        saved = saved_text(notebook) + settings.read_text()
        assert (misplaced in saved, "stray-text" in saved) == (False, False)
        model.fill("sma")
        model.press("Enter")
        notebook.wait_for(1, "openrouter/small is not Active")

        enter(panel, "Fallback", "nowhere")
        notebook.wait_for(1, "names no provider")
        assert panel.get_by_label("Fallback").input_value() == "nowhere"
        enter(panel, "Fallback", "")
        panel.get_by_text("names no provider").wait_for(state="detached")

        enter(panel, "API key", "second-key")
        assert eventually(lambda: "second-key" in store.read_text())
        panel.get_by_label("API key").fill("third-key")
        press(panel, "Save key")
        assert eventually(lambda: "third-key" in store.read_text())

        press(panel, "Sign in with a code")
        notebook.wait_for(1, "Open the sign-in page")
        press(panel, "+ Custom endpoint")
        notebook.wait_for(1, "was cancelled")
