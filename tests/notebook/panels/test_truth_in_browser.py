"""A panel shows what is true now, keeps keys out of widget state, and works when narrow or with no mouse."""

import json
import tomllib

import pytest
from playwright.sync_api import expect

from tests.fakes import FakeServer
from tests.fakes.issuer import FakeIssuer
from tests.notebook.panels.test_in_browser import (  # noqa: F401
    LOAD,
    configure,
    enter,
    lab,
    press,
    saved_text,
    show_panel,
)
from tests.support.lab import TIMEOUT
from tests.support.providers import KEY, eventually

# ruff: noqa: F811

expect.set_options(timeout=TIMEOUT * 1000)
SETUP = [LOAD, "%llm setup"]
HOLD = "import os, time\nopen('holding', 'w').close()\nwhile os.path.exists('holding'): time.sleep(0.02)"


@pytest.fixture
def openai(configure):
    with FakeServer("openai") as server:
        server.models = ["gpt-6-luna", "gpt-6-sol", "mini", "x-large"]
        block = {"name": "openai", "base_url": server.url, "model": "gpt-6-luna"}
        server.settings = configure(block, {"name": "groq"})
        yield server


def saved(server):
    return tomllib.loads(server.settings.read_text())


def stored(settings):
    path = settings.with_name("secrets.json")
    return path.read_text() if path.exists() else ""


def hold_kernel(notebook, index):
    holding = notebook.path.parent / "holding"
    notebook.run(index, wait=False)
    assert eventually(holding.exists)
    return holding.unlink


def test_two_notebooks_agree_and_no_edit_undoes_one_unseen(lab, openai):
    with lab.open([*SETUP, HOLD]) as first, lab.open(SETUP) as second:
        one, other = show_panel(first), show_panel(second)
        enter(one, "API key", "wrong-key-0123")
        first.wait_for(1, "(401)")
        press(one, "Test")
        expect(one.get_by_text("(401)")).to_have_count(2)
        second.wait_for(1, "(401)")
        second.page.wait_for_timeout(1200)  # Sooner, nobody could have seen the key that this replaces.
        enter(other, "API key", KEY)
        first.wait_for(1, "4 models listed")
        assert "(401)" not in first.text(1)

        other.get_by_label("Fast mode").check()
        expect(one.get_by_label("Fast mode")).to_be_checked()

        release = hold_kernel(first, 2)
        enter(one, "Fallback", "openai/mini")
        enter(other, "Fallback", "groq")
        second.wait_for(1, "The chain would stop at")
        release()
        first.wait_for(1, "was changed elsewhere")
        (entry,) = saved(openai)["fallback"]["chain"]
        assert entry.startswith("groq/")
        expect(one.get_by_label("Fallback")).to_have_value(entry)
        assert "The chain would stop at" in first.text(1)

        release = hold_kernel(first, 2)
        press(one, "Remove key")
        enter(other, "API key", "newer-key-0123")
        second.wait_for(1, "(401)")
        release()
        first.wait_for(1, "Its credential was changed elsewhere")
        assert "newer-key-0123" in stored(openai.settings)

        press(other, "Remove key")
        expect(one.locator(".nbp-line").first).to_have_text("needs a key")
        assert "models listed" not in first.text(1)


def test_no_key_is_saved_in_the_notebook_while_a_cell_runs(lab, openai):
    unshaped = "0123456789abcdef" * 2
    with lab.open([*SETUP, HOLD]) as notebook:
        panel = show_panel(notebook)
        release = hold_kernel(notebook, 2)
        for label in ("Model", "Fallback"):
            for key in (KEY, unshaped, f"https://ada:{unshaped}@llm.example.com"):
                panel.get_by_label(label, exact=True).fill(key)
                panel.get_by_label(label, exact=True).blur()
        enter(panel, "API key", KEY)
        expect(panel.get_by_label("API key")).to_have_attribute("placeholder", "Waiting for the kernel…")
        text = saved_text(notebook)
        assert (KEY in text, unshaped in text, KEY in stored(openai.settings)) == (False, False, False)
        release()
        notebook.wait_for(1, "4 models listed")
        expect(panel.get_by_label("API key")).to_be_focused()

        notebook.edit(2, "import ipywidgets.embed\nprint(ipywidgets.embed.embed_data(None))")
        notebook.run(2)
        assert "PasswordModel" in json.dumps(notebook.outputs(2))
        assert KEY not in saved_text(notebook)

        notebook.page.evaluate("delete document.documentElement.dataset.nbprovider")
        expect(panel.get_by_label("API key")).to_be_hidden()


def test_the_keyboard_alone_adds_a_fallback_and_a_restart_leaves_a_summary(lab, openai):
    with lab.open([*SETUP, "1"]) as notebook:
        panel, keys = show_panel(notebook), notebook.page.keyboard

        def tab_to(control):
            for _ in range(12):
                keys.press("Tab")
                if control.evaluate("element => element === document.activeElement"):
                    return
            pytest.fail(f"Tab does not reach {control}")

        tab_to(panel.get_by_label("API key"))
        keys.type(f"{KEY}\n")
        notebook.wait_for(1, "4 models listed")
        tab_to(panel.get_by_role("listbox"))
        keys.press("ArrowDown")
        notebook.wait_for(1, "openai/gpt-6-sol is not Active")
        keys.press("x")
        notebook.wait_for(1, "openai/x-large is not Active")
        tab_to(panel.get_by_label("Effort"))
        keys.press("m")
        assert eventually(lambda: saved(openai)["provider"][0].get("effort", "").startswith("m"))
        tab_to(panel.get_by_role("button", name="Add as fallback"))
        keys.press("Enter")
        expect(panel.get_by_label("Fallback")).to_have_value("openai/x-large")
        assert "Active model: openai/gpt-6-luna" in notebook.text(1)
        assert saved(openai)["provider"][0]["model"] == "gpt-6-luna"
        assert notebook.sources() == [*SETUP, "1"]

        second = panel.locator(".nbp-side button").nth(1)
        panel.locator(".nbp-side button").first.focus()
        keys.press("ArrowDown")
        keys.press("Enter")
        expect(panel.locator(".nbp-title")).to_have_text(second.inner_text().strip())

        notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        notebook.wait_for(1, "what it last showed")
        expect(panel.locator(".nbp")).to_be_hidden()
        assert "Active model: openai/gpt-6-luna" in notebook.text(1)


@pytest.mark.parametrize("width", [480, 720])
def test_a_narrow_panel_keeps_every_control_in_view(lab, configure, width):
    with FakeServer("compatible") as server, lab.open(SETUP) as notebook:
        configure({"name": "gateway", "type": "openai_compatible", "base_url": server.url, "model": "m"})
        notebook.page.set_viewport_size({"width": width, "height": 1200})
        panel = show_panel(notebook)
        for name, title in (
            ("gateway", "gateway"),
            ("Amazon", "Amazon Bedrock"),
            ("Custom", "Custom endpoint"),
        ):
            menu = panel.get_by_label("Provider")
            menu.select_option(label=menu.locator("option", has_text=name).first.text_content())
            expect(panel.locator(".nbp-title")).to_have_text(title)
            frame = panel.locator(".nbp").bounding_box()
            for control in panel.locator(":is(input:not([type=checkbox]), select, button):visible").all():
                box = control.bounding_box()
                assert (
                    frame["x"] <= box["x"] <= box["x"] + box["width"] <= frame["x"] + frame["width"] <= width
                )
                assert box["width"] >= 120 or control.evaluate("element => element.tagName") == "BUTTON"


def test_a_key_goes_with_its_address_only_when_asked(lab, configure):
    with FakeServer("compatible") as server, FakeServer("compatible") as new, lab.open(SETUP) as notebook:
        settings = configure({"name": "gateway", "type": "openai_compatible", "base_url": server.url})
        panel = show_panel(notebook)
        enter(panel, "API key", KEY)
        notebook.wait_for(1, "2 models listed")
        for text, message in (("", "so both are kept"), (new.url, "would be removed")):
            panel.get_by_label("Base URL").fill(text)
            panel.get_by_label("Base URL").press("Tab")
            notebook.wait_for(1, message)
            assert (KEY in stored(settings), server.url in settings.read_text()) == (True, True)
        press(panel, "Move it and remove the key")
        notebook.wait_for(1, "(401)")
        assert (KEY in stored(settings), new.url in settings.read_text()) == (False, True)


def test_a_refused_sign_in_is_not_ready_and_the_region_follows_the_profile(lab, configure, monkeypatch):
    with FakeIssuer() as issuer, FakeServer("chatgpt", issuer.accepts) as server, lab.open(SETUP) as notebook:
        configure({"name": "chatgpt", "base_url": server.url, "login_url": issuer.url})
        monkeypatch.setenv("NBPROVIDER_HOME", lab.env["NBPROVIDER_HOME"])
        issuer.sign_in()
        panel = show_panel(notebook)
        notebook.wait_for(1, "models listed")
        issuer.revoke_access_tokens()
        issuer.script("/oauth/token", 401, {"error": {"code": "refresh_token_expired"}})
        press(panel, "Test")
        expect(panel.locator(".nbp-line").first).to_have_text("needs sign-in")
        notebook.wait_for(1, "could not be renewed")
        assert "Signed in as" not in notebook.text(1)

        with open(lab.env["AWS_CONFIG_FILE"], "w") as profiles:  # noqa: PTH123
            profiles.write("[profile work]\nregion = eu-west-2\n")
        press(panel, "Amazon Bedrock")
        enter(panel, "Profile", "work")
        expect(panel.get_by_label("Region")).to_have_attribute("placeholder", "eu-west-2")


def test_faults_that_other_settings_panels_have_had(lab, openai):
    with lab.open([*SETUP, "%%llm\nHi"]) as notebook:
        panel = show_panel(notebook)
        panel.get_by_label("API key").fill(KEY)
        panel.get_by_label("Fallback").click()
        notebook.wait_for(1, "4 models listed")
        # Neither an empty field nor a visit to another provider forgets the key.
        press(panel, "Save key")
        press(panel, "Groq")
        notebook.wait_for(1, "GROQ_API_KEY")
        press(panel, "OpenAI")
        notebook.wait_for(1, "4 models listed")

        panel.get_by_label("Effort").select_option("low")
        assert eventually(lambda: saved(openai)["provider"][0].get("effort") == "low")
        notebook.run(2)
        assert (openai.requests[-1].json["reasoning"]["effort"], openai.rejections) == ("low", [])

        # A list that has the focus leaves Shift+Enter to the notebook.
        notebook.output_area(1).get_by_label("Effort").focus()
        notebook.page.keyboard.press("Shift+Enter")
        expect(notebook.page.locator(".jp-InputPrompt", has_text="[4]")).to_be_visible()


def test_the_panel_shows_the_caps_as_they_stand(lab, openai):
    with lab.open([*SETUP, "%llm budget 50/month"]) as notebook:
        panel = show_panel(notebook)
        expect(panel.get_by_label("Fallback")).to_be_visible()
        notebook.run(2)
        expect(panel).to_contain_text("Cap for this month: $0.00 spent of $50.00")
